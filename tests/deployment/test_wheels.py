"""Installs what `make wheels` built into fresh environments, and uses it away from the checkout."""

import email
import os
import re
import shutil
import sys
import sysconfig
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, output_of
from support.checkout import copy_checkout
from support.programs import assert_agree, predictor, trained

import torch_paddle as tp

# make names the versions that the binary wheel has a library for, and others to try it on.
VERSIONS = os.environ.get("TORCH_VERSIONS", "").split()
OTHER_VERSIONS = os.environ.get("OTHER_TORCH_VERSIONS", "").split()
PURE = ROOT / "dist" / f"torch_paddle-{tp.__version__}-py3-none-any.whl"
BINARY = PURE.with_name(PURE.name.replace("any", "manylinux_2_28_x86_64"))

pytestmark = [pytest.mark.wheels, pytest.mark.skipif(not VERSIONS, reason="run make test-wheels")]


class Environment:
    """An empty virtual environment, and beside it the checkout without the package."""

    def __init__(self, folder):
        output_of(sys.executable, "-m", "venv", folder / "venv")
        self.folder, self._python = copy_checkout(folder / "work"), folder / "venv/bin/python"
        shutil.rmtree(self.folder / "torch_paddle")
        self.site = Path(self.python("-c", "import site; print(*site.getsitepackages()[:1])"))

    def python(self, *arguments):
        return output_of(self._python, *arguments, cwd=self.folder).strip()

    def install(self, *arguments):
        return self.python("-m", "pip", "install", *arguments)

    def pytest(self, *arguments):
        print(self.python("-m", "pytest", "-q", "-m", "not cuda", *arguments))


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path)  # Each torch takes 5 GB.


def test_the_three_files():
    source = PURE.with_name(f"torch_paddle-{tp.__version__}.tar.gz")
    assert set(PURE.parent.iterdir()) == {source, PURE, BINARY}
    assert PURE.stat().st_size < 10**6
    assert BINARY.stat().st_size < 20 * 10**6


@pytest.mark.parametrize(("path", "versions"), [(PURE, []), (BINARY, VERSIONS)], ids=["any", "x86"])
def test_a_wheel_has_its_libraries_and_takes_any_torch(path, versions):
    with zipfile.ZipFile(path) as wheel:
        metadata = wheel.read(f"torch_paddle-{tp.__version__}.dist-info/METADATA")
        libraries = {name for name in wheel.namelist() if re.search(r"\.so\b", name)}
    requirements = email.message_from_bytes(metadata).get_all("Requires-Dist")
    assert [each for each in requirements if re.match(r"torch\b", each)] == ["torch"]
    assert libraries == {
        f"torch_paddle/prebuilt/torch-{version.rpartition('.')[0]}/lib/libtorch_paddle.so"
        for version in versions
    }


@pytest.mark.usefixtures("paddle")
@pytest.mark.parametrize("version", VERSIONS + OTHER_VERSIONS)
def test_the_binary_wheel_beside_a_users_torch(version, environment):
    environment.install("--no-compile", f"torch=={version}")
    environment.python("-c", "import torch")  # A user's torch has been compiled.
    image = torch.rand(1, 3, 64, 96)
    np.save(environment.folder / "image.npy", image)

    start = time.monotonic()
    assert "Uninstalling" not in environment.install(BINARY)
    printed = environment.python(
        "-c",
        "import numpy, torch, torch_paddle as tp\n"
        f"detector = tp.jit.load({str(trained('detector'))!r})\n"
        "models = detector, tp.jit.optimize_for_inference(detector)\n"
        "image = torch.from_numpy(numpy.load('image.npy'))\n"
        "numpy.save('found', torch.stack([model(image).detach() for model in models]))\n"
        "print(torch.__version__.partition('+')[0], tp._ops.library.is_loaded)",
    )
    print(f"Installing and the first jit.load took {time.monotonic() - start:.0f} s.")
    has_library = any(version.startswith(each.rpartition(".")[0] + ".") for each in VERSIONS)
    assert printed == f"{version} {has_library}"
    for found in torch.from_numpy(np.load(environment.folder / "found.npy")):
        assert_agree(found, predictor(trained("detector"))(image), 1e-3)

    if has_library:
        environment.install("--no-compile", "-c", "requirements-dev.txt", "pytest", "hypothesis")
        environment.pytest("tests/sampling/test_golden.py", "tests/deployment/test_binary.py")
        # These are the calls that take another path, or are refused, on an older torch.
        environment.pytest(
            *["tests/deployment/test_routes.py", "tests/deployment/test_deployment.py", "-k"],
            "((batch_norm or squeeze) and dtensor) or makes_a_paddle_generator or misreads",
        )


def test_the_importer_from_the_wheel_without_a_library(environment):
    environment.install("--no-deps", PURE)
    # It borrows torch, Paddle and pytest. A .pth file's folder has no .pth files of its own run, so
    # the checkout stays out of reach.
    (environment.site / "tests.pth").write_text(sysconfig.get_path("purelib"))
    printed = environment.python(
        "-c", "import torch_paddle as tp; print(tp.__file__, tp._ops.library.is_loaded)"
    )
    assert printed == f"{environment.site}/torch_paddle/__init__.py False"
    loaders = environment.folder.glob("tests/porting/test_load*")
    environment.pytest("tests/importing", *loaders, "-k", os.environ.get("IMPORTER_TESTS", ""))
