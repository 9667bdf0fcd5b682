import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import settings
from safetensors.torch import load_file, save_file

from advsieve.cache.code import code_digest
from advsieve.models.resnet20 import ResNet20
from advsieve.models.target import Target

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def no_digest_outlives_a_patch(request):
    """A command walks its code once. Tests run many commands in one process, and patch the code between."""
    walks = code_digest.cache_info().misses
    yield
    if "monkeypatch" in request.fixturenames and code_digest.cache_info().misses != walks:
        code_digest.cache_clear()


@pytest.fixture(scope="session")
def reference_data():
    folder = Path(
        os.environ.get("ADVSIEVE_REFERENCE_DATA", Path(__file__).parents[1] / "advsieve-work" / "data")
    )
    if not (folder / "weights").is_dir():
        pytest.skip("needs the reference data: run `make data`, or set ADVSIEVE_REFERENCE_DATA")
    return folder


@pytest.fixture(scope="session")
def data_root(reference_data, tmp_path_factory):
    """A copy of the reference data may keep MNIST and CIFAR-10 packed, with a script that writes them out."""
    if not (reference_data / "unpack.py").is_file():
        return reference_data
    folder = tmp_path_factory.mktemp("data")
    subprocess.run([sys.executable, reference_data / "unpack.py", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def real_split(data_root):
    def read(name, split):
        with np.load(data_root / name / f"{split}.npz") as arrays:
            images = torch.from_numpy(arrays["x"]).permute(0, 3, 1, 2).contiguous()
            return images, torch.from_numpy(arrays["y"]).long()

    return read


@pytest.fixture(scope="session")
def cifar_target(reference_data):
    network = ResNet20()
    network.load_state_dict(load_file(reference_data / "weights" / "cifar10-resnet20.safetensors"))
    return Target(network, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)).eval()


@pytest.fixture(scope="session")
def second_checkpoint(tmp_path_factory):
    """Random weights for timm's tiny `test_resnet`, so that no test needs the hub."""
    import timm

    path = tmp_path_factory.mktemp("second") / "test_resnet.safetensors"
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), path)
    return path


@pytest.fixture(scope="session")
def tiny_hub_model(tmp_path_factory):
    """Return a function that saves an untrained model of `transformers`, with its processor, to a folder."""
    import transformers

    def save(labels, kind="ViTForImageClassification", processor=None):
        folder, names = tmp_path_factory.mktemp("hub") / "tiny-vit", dict(enumerate(labels))
        shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
        config = transformers.ViTConfig(
            image_size=32, patch_size=8, id2label=names, initializer_range=0.1, **shape
        )
        torch.manual_seed(0)
        getattr(transformers, kind)(config).save_pretrained(folder)
        processor = processor or transformers.ViTImageProcessor(size={"height": 32, "width": 32})
        processor.save_pretrained(folder)
        return folder

    return save


@pytest.fixture
def host(tmp_path_factory):
    """A web server on the loopback interface, with its `url`, for the files in its `folder`."""
    folder = tmp_path_factory.mktemp("host")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
