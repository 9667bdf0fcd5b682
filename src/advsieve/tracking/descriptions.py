"""The Markdown that the dashboard shows at the top of a run's page."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

DESCRIPTION_TAG, COMMAND_TAG, PROCESS_TAG = "mlflow.note.content", "advsieve.command", "advsieve.process"
LONGEST = 8000
"""MLflow's limit on a tag."""
RUNNING = "**Running.**"
LINES_OF_TRACEBACK = 12
# An underscore within a word is plain text already. A colon may start an emoji's name or a link.
MARKUP = re.compile(r"[\\`*\[\]<>|&$~#@¨]|:(?! )|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])")


def text(words: str) -> str:
    """Keep `words` from being read as markup. MLflow's Markdown cannot escape `<` or `&` with a backslash."""
    return MARKUP.sub(lambda found: f"&#{ord(found[0])};", " ".join(words.split()))


def code(lines: str) -> str:
    return textwrap.indent("\n".join(lines.splitlines()), "    ")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Each cell ends in a wide space, as MLflow sets columns with none between them."""
    first, *rest = ("".join(f"|{text(cell)}&emsp;" for cell in line) + "|" for line in (header, *rows))
    return "\n".join([first, "|--" * len(header) + "|", *rest])


def figure(run: str, name: str, shows: str) -> str:
    """Show the artifact `name` of the run with this id."""
    return f"![{shows}](get-artifact?run_uuid={run}&path={name})"


def joined(blocks: Iterable[str], room: int = LONGEST) -> str:
    """Return the `blocks` in order, less those that `room` has no place for."""
    kept, left_out = "", "\n\nThe rest is too long for this page. `advsieve report` shows it."
    is_whole = True
    for block in filter(None, blocks):
        if len(kept) + len(block) + len(left_out) + 2 <= room:
            kept += f"\n\n{block}"
        else:
            is_whole = False
    return (kept if is_whole else kept + left_out).strip()


def last_stage(tags: Mapping[str, str]) -> str:
    return f"The last stage that it began: {tags['stage']}." if "stage" in tags else ""


def ending(outcome: str, tags: Mapping[str, str], traceback: str = "") -> str:
    """Say why a run with these `tags` ended as it did, where, and how to go on. A summary stays."""
    blocks = [f"**{outcome}.** {text(tags['error'][:1000])}", text(last_stage(tags))]
    blocks += [each for each in tags.get(DESCRIPTION_TAG, "").split("\n\n") if not each.startswith(RUNNING)]
    remedy = "To resume," if outcome == "Killed" else "Once the cause is mended,"
    if command := tags.get(COMMAND_TAG):
        blocks += [f"{remedy} run this. It goes on from the work that is cached.", code(command)]
    else:
        blocks.append(f"{remedy} repeat the same call or command. It goes on from the work that is cached.")
    if traceback:
        # The page wraps long lines, so the marks under them would point at nothing.
        lines = [line for line in traceback.splitlines() if line.strip(" ^~")]
        blocks += ["It was raised here:", code("\n".join(lines[-LINES_OF_TRACEBACK:]))]
    return joined(blocks)
