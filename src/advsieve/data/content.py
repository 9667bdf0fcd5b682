"""Telling by a file's content whether it is an image, may be one, or plainly is none."""

import mmap
import os
import re
import warnings

from advsieve.data.decoding import Place, UnreadableImageError, open_bytes, opened

SUFFIXES = (
    *(".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".qoi", ".tga", ".tif", ".tiff", ".webp"),
)
SYSTEM_FILES = {
    "._": b"\x00\x05\x16\x07",
    ".DS_Store": b"\x00\x00\x00\x01Bud1",
    "Thumbs.db": b"\xd0\xcf\x11\xe0",
    "desktop.ini": b"\xff\xfe",
}
"""How the name and the content start. The name alone proves nothing: an upload can have any."""
# Bytes that text does not have, and the kinds of text that draw or carry a picture.
NOT_PLAIN_TEXT = re.compile(rb"[\x00-\x08\x0e-\x19]|<(\w+:)?svg|%PDF-|%!PS|data:image/|\AP[1-7]\s")


def has_image_suffix(path: Place) -> bool:
    """Say whether the name claims an image."""
    return str(path).lower().endswith(SUFFIXES)


def has_image_header(path: Place) -> bool:
    """Say whether the file starts as an image that can be decoded does."""
    try:
        with warnings.catch_warnings(action="ignore"), opened(path):
            return True
    except UnreadableImageError:
        return False


def is_image(path: Place) -> bool:
    """Say whether the file is an image by its name or by its content. It may still be damaged."""
    return has_image_suffix(path) or has_image_header(path)


def is_system_file(path: Place) -> bool:
    """Say whether macOS or Windows left the file there."""
    name = os.path.basename(path)  # noqa: PTH119
    signature = next((content for start, content in SYSTEM_FILES.items() if name.startswith(start)), None)
    if signature is None:
        return False
    with open_bytes(path) as file:
        return file.read(len(signature)) == signature


def is_plain_text(path: Place) -> bool:
    with open_bytes(path) as file:
        if not file.read(1):
            return True
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return not NOT_PLAIN_TEXT.search(content)


def may_be_image(path: Place) -> bool:
    """Rule out only system files and plain text. An archive, a video or a camera's raw file may hold one."""
    try:
        return not is_system_file(path) and (is_image(path) or not is_plain_text(path))
    except (OSError, ValueError):  # What cannot be looked at cannot be ruled out.
        return True
