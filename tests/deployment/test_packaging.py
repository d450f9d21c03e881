"""Installs the package as a user would, and uses it away from the checkout."""

import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import ROOT, output_of, run_python
from support.checkout import copy_checkout

import torch_paddle

TORCH_MINOR = ".".join(torch.__version__.split(".")[:2])


def contents_of(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def repository(tmp_path):
    """The files that git would commit, committed."""
    copy = copy_checkout(tmp_path / "repository")
    identity = ["-c", "user.name=torch_paddle", "-c", "user.email="]
    for command in [["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]]:
        output_of("git", *command, cwd=copy)
    return copy


def test_the_version_is_the_installed_one():
    assert torch_paddle.__version__ == importlib.metadata.version("torch_paddle")
    assert f"## {torch_paddle.__version__}" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.packaging
def test_the_sdist_holds_all_that_the_build_reads(repository, tmp_path):
    """The repository is built below, which spares a second build."""
    output_of(sys.executable, "-m", "build", "--sdist", "-n", "-o", tmp_path, repository)
    (archive,) = tmp_path.glob("*.tar.gz")
    output_of("tar", "-xf", archive, "--one-top-level=sdist", "--strip-components=1", cwd=tmp_path)
    committed = set(map(Path, output_of("git", "ls-files", cwd=repository).splitlines()))
    left_out = {path.parts[0] for path in committed - contents_of(tmp_path / "sdist")}
    for_developers = {"benchmarks", "docs", "examples", "tests", "tools", "Makefile"}
    for_developers |= {"CONTRIBUTING.md", *(path.name for path in ROOT.glob("requirements-*.txt"))}
    assert {name for name in left_out if not name.startswith(".")} == for_developers


@pytest.mark.packaging
def test_an_install_from_a_git_url_without_a_cuda_toolkit(repository, tmp_path):
    site = tmp_path / "site"
    log = output_of(
        *[sys.executable, "-m", "pip", "install", "-v", "--no-build-isolation", "--no-deps"],
        *["--no-cache-dir", "--target", site, f"git+{repository.as_uri()}"],
        # NVCC stands for what the search for nvcc finds. -O0 halves the time to build.
        env=os.environ | {"CMAKE_ARGS": "-DNVCC= -DCMAKE_CXX_FLAGS_RELEASE=-O0"},
        stderr=subprocess.STDOUT,
    )
    assert "CPU-only build" in log
    assert "Tag: py3-none-linux_" in next(site.glob("*.dist-info/WHEEL")).read_text()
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
