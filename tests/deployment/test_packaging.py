"""Builds an sdist, then a wheel from it, and uses that wheel away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from support import ROOT, run_python

import torch_paddle

TORCH_MINOR = ".".join(torch.__version__.split(".")[:2])


@pytest.mark.packaging
def test_a_wheel_built_from_the_sdist_without_a_cuda_toolkit(tmp_path):
    log = subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT],
        # NVCC stands for what the search for nvcc finds. -O0 halves the time to build.
        env=os.environ | {"CMAKE_ARGS": "-DNVCC= -DCMAKE_CXX_FLAGS_RELEASE=-O0"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert log.returncode == 0, log.stdout
    assert "CPU-only build" in log.stdout
    (wheel,) = tmp_path.glob("torch_paddle-*-py3-none-linux_*.whl")
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    (metadata,) = site.glob("*.dist-info/METADATA")
    assert f"Requires-Dist: torch=={TORCH_MINOR}.*" in metadata.read_text()
    assert (site / "torch_paddle/include/torch_paddle/torch_paddle.h").exists()
    assert (site / "torch_paddle/lib/cmake/torch_paddle/torch_paddleConfig.cmake").exists()
    printed = run_python(
        "import torch, torch_paddle as tp\n"
        "print(tp.__file__, tp.multinomial(torch.arange(1.0, 11), 6, True, key=tp.key(1, 2)))",
        cwd=site,
    )
    assert printed == f"{site}/torch_paddle/__init__.py tensor([7, 7, 6, 3, 7, 6])"


@pytest.mark.parametrize(
    ("built_for", "named"),
    [
        ({"torch": "2.1", "cuda": ""}, "torch 2.1,"),
        ({"torch": TORCH_MINOR, "cuda": "9"}, f"torch {TORCH_MINOR} with CUDA 9,"),
    ],
)
def test_another_torch_is_refused_with_advice(built_for, named, tmp_path):
    package = shutil.copytree(Path(torch_paddle.__file__).parent, tmp_path / "torch_paddle")
    (package / "lib" / "build_info.json").write_text(json.dumps(built_for))
    message = run_python(
        "try:\n    import torch_paddle\nexcept ImportError as error:\n    print(error)", tmp_path
    )
    assert f"built for {named} but torch {torch.__version__} is installed" in message
    assert "--no-build-isolation" in message
