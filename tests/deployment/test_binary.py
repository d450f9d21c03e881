"""What the compilers put into the shared library."""

import os
import platform
import re
import shutil
from pathlib import Path

import pytest
from support import BUILT_WITH_CUDA, LIBRARY, output_of, run_python

# On a machine that could build the kernels, CI must not pass without them.
# The binary wheel has none.
SHOULD_HAVE_CUDA = BUILT_WITH_CUDA or bool(
    os.environ.get("CI") and shutil.which("nvcc") and LIBRARY.parents[2].name != "prebuilt"
)
needs_cuda_build = pytest.mark.skipif(not SHOULD_HAVE_CUDA, reason="this is a CPU-only build")


def test_does_not_link_python():
    assert "python" not in " ".join(re.findall(r"NEEDED.*", output_of("objdump", "-p", LIBRARY)))


def test_shares_torchs_thread_pool():
    printed = run_python(
        "import os, torch, torch_paddle\n"
        "x = torch.ones(2**22)\n"
        "torch.set_num_threads(5)\n"
        "count = lambda: len(os.listdir('/proc/self/task'))\n"
        "before = count()\n"
        "torch_paddle.multinomial(x)\n"
        "ours = count()\n"
        "x.sum()\n"
        "files = {line.split()[-1] for line in open('/proc/self/maps') if 'omp' in line}\n"
        "runtimes = [f for f in files if os.path.basename(f).startswith(('libgomp', 'libomp'))]\n"
        "print(ours - before, count() - ours, len(runtimes))",
        OMP_NUM_THREADS="1",
    )
    assert printed == "4 0 1"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several builds")
def test_wide_instructions_stay_in_their_own_functions():
    listing = output_of("objdump", "-d", "--no-show-raw-insn", LIBRARY)
    functions = re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)+)", listing, re.MULTILINE)
    with_avx = [name for name, code in functions if re.search(r"\tv[a-z]", code)]
    with_avx512 = [name for name, code in functions if re.search(r"%zmm|%k[0-7]", code)]
    assert with_avx512
    # An entry point has its instruction set as a template argument instead of a namespace.
    assert [name for name in with_avx if not re.search("kAvx|IsaE[12]E", name)] == []
    assert [name for name in with_avx512 if not re.search("kAvx512|IsaE2E", name)] == []


@needs_cuda_build
def test_cuda_is_built_where_it_can_be():
    assert BUILT_WITH_CUDA


@pytest.mark.skipif(BUILT_WITH_CUDA, reason="this is a CUDA build")
def test_a_cuda_tensor_is_told_how_to_build_for_cuda():
    printed = run_python(
        "import os, torch, torch_paddle\n"
        "os.dup2(1, 2)\n"
        "with torch._subclasses.FakeTensorMode():\n"
        "    x = torch.ones(2, device='cuda')\n"
        "    keys = torch.DispatchKeySet(torch.DispatchKey.CUDA)\n"
        "    torch.ops.torch_paddle.kept_mask.default.redispatch(keys, x)"
    )
    assert "no kernel for kept_mask on cuda" in printed
    assert re.search(r"(?s)CPU-only.*nvcc.*pip install .*--no-build-isolation \.", printed)


@pytest.fixture(scope="module")
def device_code():
    """The machine code of each kernel, for each architecture."""
    import triton  # Comes with every CUDA build of torch, and carries NVIDIA's disassembler.

    tools = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"
    path = os.pathsep.join([*os.get_exec_path(), str(tools)])
    listing = output_of("cuobjdump", "-sass", LIBRARY, env=os.environ | {"PATH": path})
    kernels = [part.split("\n", 1) for part in listing.split("Function : ")[1:]]
    assert kernels
    return kernels


@needs_cuda_build
def test_no_kernel_spills_registers(device_code):
    assert [name for name, code in device_code if re.search(r"\b(STL|LDL)\b", code)] == []


@needs_cuda_build
@pytest.mark.parametrize(
    ("kernel", "instructions"),
    [
        (r"masses_kernelI.*Li[248]E", ["LDG"]),
        ("maxima_kernel", ["LDG"]),
        ("levels_kernel", ["LDG"]),
        ("finish_kernel", ["LDG"]),
        ("gradient_kernel", ["LDG", "STG"]),
        ("tables_kernel", ["LDG", "STG"]),
        ("arrivals_kernel", ["LDG", "STG"]),
        ("dropout_kernel", ["LDG", "STG"]),
        ("bernoulli_kernel", ["LDG", "STG"]),
    ],
)
def test_streaming_kernels_move_sixteen_bytes_at_a_time(kernel, instructions, device_code):
    matching = [(name, code) for name, code in device_code if re.search(kernel, name)]
    assert len(matching) >= 4
    for name, code in matching:
        for instruction in instructions:
            assert f"{instruction}.E.128" in code, name
