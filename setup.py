"""Drives the CMake build. Everything else about the package is in pyproject.toml."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parent.resolve()
# The library builds only on Linux. Without it the package is plain Python, and takes any torch.
IS_NATIVE = sys.platform == "linux" and os.environ.get("TORCH_PADDLE_NATIVE") != "0"
REQUIREMENTS = ["numpy", "protobuf>=4.22"]

if IS_NATIVE:
    import torch


def build_environment() -> dict[str, str]:
    environment = dict(os.environ)
    # A virtual environment's own cmake and ninja count even if it is not activated.
    environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if environment.get("TORCH_CUDA_ARCH_LIST") == "native":
        del environment["TORCH_CUDA_ARCH_LIST"]
    if not environment.get("TORCH_CUDA_ARCH_LIST") and torch.cuda.is_available():
        present = {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}
        names = (f"{major}.{minor}" for major, minor in sorted(present))
        environment["TORCH_CUDA_ARCH_LIST"] = ";".join(names) + "+PTX"
    return environment


def cmake(*args: object) -> None:
    subprocess.run(["cmake", *map(str, args)], check=True, env=build_environment())


def build_library(build_dir: Path, package_dir: Path) -> None:
    torch_prefix = Path(torch.utils.cmake_prefix_path).parents[1]
    # In older versions of torch, the public get_arch_list is empty without a GPU.
    targets = torch.version.cuda and torch._C._cuda_getArchFlags()
    cmake(
        f"-S{ROOT}",
        f"-B{build_dir}",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={torch_prefix}",
        f"-DTORCH_FULL_VERSION={torch.__version__}",
        f"-DTORCH_CUDA_VERSION={torch.version.cuda or ''}",
        *([f"-DTORCH_CUDA_TARGETS={targets}"] if targets else []),
        *shlex.split(os.environ.get("CMAKE_ARGS", "")),
    )
    cmake("--build", build_dir, "--target", "torch_paddle")
    cmake("--install", build_dir, "--prefix", package_dir)


class CMakeBuild(build_ext):
    def run(self) -> None:
        if self.inplace or self.editable_mode:
            build_library(ROOT / "build" / f"torch-{torch.__version__}", ROOT / "torch_paddle")
        else:
            with tempfile.TemporaryDirectory() as build_dir:
                build_library(Path(build_dir), Path(self.build_lib).resolve() / "torch_paddle")


class AnyPythonWheel(bdist_wheel):
    """The library does not link Python, so one wheel serves every Python version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


if IS_NATIVE:
    minor_version = ".".join(torch.__version__.split(".")[:2])
    setup(
        install_requires=[*REQUIREMENTS, f"torch=={minor_version}.*"],
        ext_modules=[Extension("torch_paddle.lib.libtorch_paddle", sources=[])],
        cmdclass={"build_ext": CMakeBuild, "bdist_wheel": AnyPythonWheel},
    )
else:
    setup(install_requires=[*REQUIREMENTS, "torch"])
