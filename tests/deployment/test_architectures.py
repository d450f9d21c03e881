"""The GPUs that a build serves. None is needed here."""

import inspect
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import torch
from support import BUILT_WITH_CUDA, LIBRARY, ROOT, output_of
from torch.utils import cpp_extension

CMAKE = shutil.which("cmake", path=sysconfig.get_path("scripts")) or "cmake"
TORCHS_FLAGS = cpp_extension._get_cuda_arch_flags
TORCHS_NAMES = re.findall(r"""\(['"]([A-Z][\w+]+)['"], ['"]\d""", inspect.getsource(TORCHS_FLAGS))


@pytest.fixture
def cmake(tmp_path):
    """Calls a function of cuda.cmake."""

    def call(verb, text):
        script = tmp_path / "call.cmake"
        script.write_text(
            "cmake_minimum_required(VERSION 3.25)\n"
            f'include("{ROOT}/cmake/cuda.cmake")\n'
            f'torch_paddle_{verb}_architectures("{text}" result)\n'
            'message(NOTICE "${result}")\n'
        )
        return output_of(CMAKE, "-P", script, stderr=subprocess.STDOUT).splitlines()[-1]

    return call


@pytest.mark.parametrize(
    "text", [*TORCHS_NAMES, "8.0;9.0a+PTX", "Ampere 8.0 Ampere+Tegra+PTX", "10.0 12.0+PTX"]
)
def test_a_list_means_what_it_means_to_torch(text, cmake, monkeypatch):
    assert "Ampere+Tegra" in TORCHS_NAMES
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", text)
    entries = [entry.partition("-") for entry in cmake("parse", text).split(";")]
    ours = [f"sm_{n}" for n, *_ in entries] + [f"compute_{n}" for n, _, real in entries if not real]
    assert sorted(ours) == sorted(flag.rpartition("code=")[2] for flag in TORCHS_FLAGS())


def test_native_is_left_to_cmake(cmake):
    assert cmake("parse", "native") == "native"


def test_an_unknown_name_is_refused(cmake):
    with pytest.raises(AssertionError, match="TORCH_CUDA_ARCH_LIST has 'Hoper'"):
        cmake("parse", "8.0 Hoper")


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("${TORCH_CUDA_TARGETS}", "7.5;8.0;9.0+PTX"),
        ("sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120", "7.5;8.0;9.0+PTX"),
        ("sm_100 sm_90a sm_86 sm_75 sm_70", "7.0;8.6;9.0+PTX"),
        ("sm_87", "8.7+PTX"),
        ("sm_110 sm_120", "11.0+PTX"),
    ],
)
def test_the_default_has_few_targets(targets, expected, cmake):
    assert cmake("cover", targets) == expected


@pytest.mark.skipif(not BUILT_WITH_CUDA, reason="this is a CPU-only build")
def test_a_build_without_a_gpu_serves_every_card_that_torch_does():
    if torch.cuda.is_available() or os.environ.get("TORCH_CUDA_ARCH_LIST"):
        pytest.skip("this build is for chosen cards")
    import triton  # It comes with every CUDA build of torch, and carries cuobjdump.

    tool = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "cuobjdump"

    def versions(text):
        return {int(number) for number in re.findall(r"sm_(\d+)", text)}

    cubins, ptx = (versions(output_of(tool, f"--list-{kind}", LIBRARY)) for kind in ["elf", "ptx"])
    # make builds for one card, unless this is empty, as in CI.
    cards = versions(os.environ.get("CUDA_TARGETS", "sm_90") or torch._C._cuda_getArchFlags())
    served = {card for card in cards for v in cubins if v <= card and v // 10 == card // 10}
    served |= {card for card in cards for v in ptx if v <= card}
    assert served == cards != set()
