"""The package where no library fits: it imports silently, and each native call says why not."""

import functools
import io
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import LIBRARY, TESTS, output_of, require, run_python

import torch_paddle as tp

TORCH_MINOR = ".".join(torch.__version__.split(".")[:2])
PIP_COMMAND = "pip install --force-reinstall --no-deps --no-build-isolation ."
# These are plain Python, and pause_replay has nothing to do outside replay.
NOT_NATIVE = {"load", "load_state_dict", "pause_replay"}


@pytest.fixture
def package(tmp_path):
    """A copy without a library. A process that starts in its parent folder imports it."""
    built = shutil.ignore_patterns("lib", "include", "prebuilt")
    return shutil.copytree(Path(tp.__file__).parent, tmp_path / "torch_paddle", ignore=built)


def add_library(prefix, library=LIBRARY, **build_info):
    (prefix / "lib").mkdir(parents=True)
    (prefix / "lib" / LIBRARY.name).symlink_to(library)
    (prefix / "lib" / "build_info.json").write_text(json.dumps({"cuda": ""} | build_info))


def native_calls():
    x, words, functional = torch.ones(2, 2), torch.arange(2), tp.nn.functional
    comparisons = ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]
    arguments = {
        **dict.fromkeys(comparisons, (x, 1)),
        **dict.fromkeys(["bernoulli", "kept_mask", "matrix_rank", "multinomial"], (x,)),
        **dict.fromkeys(["sample", "squeeze", "unique", "dropout"], (x,)),
        **dict.fromkeys(["key", "paddle_generator"], (1,)),
        **dict.fromkeys(["log_prob", "penalize_"], (x, words)),
        **dict.fromkeys(["multi_dot", "stack"], ([x, x],)),
        **dict.fromkeys(["top_logprobs", "top_p_sampling", "unsqueeze"], (x, 1)),
        "cast": (x, "int32"),
        "fold_in": (words, 1),
        "multiclass_nms3": (torch.ones(1, 2, 4), x[None], None, 0.1, -1, -1),
        "batch_norm": (x, *[x[0]] * 4),
        "interpolate": (x[None, None], [3, 3]),
    }
    public = {name: getattr(owner, name) for owner in (tp, functional) for name in owner.__all__}
    names = {name for name, value in public.items() if callable(value)} - NOT_NATIVE - {"replay"}
    return [
        *((name, functools.partial(public[name], *arguments[name])) for name in sorted(names)),
        ("replay", tp.replay(1).__enter__),
        ("sample", lambda: tp.sample(x, check=False)),
        ("sample", lambda: torch.ops.torch_paddle.sample(x)),
        ("dropout", lambda: tp.nn.Dropout()(x)),
        ("batch_norm", lambda: tp.nn.BatchNorm1D(2)(x)),
    ]


def check_native_calls(reason):
    for name, call in native_calls():
        with pytest.raises(ImportError) as raised:
            call()
        message = str(raised.value)
        assert message.startswith(f"{name} needs torch_paddle's native library"), message
        assert f"which is missing: {reason}" in message, message
        assert message.endswith(PIP_COMMAND)


def check_checkpoints():
    weight = torch.arange(6.0).reshape(2, 3)
    state = tp.load(io.BytesIO(pickle.dumps({"weight": weight.numpy()})))
    layer = torch.nn.Linear(2, 3, bias=False)
    tp.load_state_dict(layer, state)
    assert torch.equal(layer.weight, weight.T)


def check_parity():
    paddle, x = require("paddle"), torch.randn(4, 3)
    theirs = paddle.nn.Sequential(paddle.nn.Linear(3, 2), paddle.nn.Dropout())
    ours = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Dropout())
    tp.load_state_dict(ours, theirs)
    for sides in [(True, True), (True, False), (False, True)]:
        theirs.train() if sides[0] else theirs.eval()
        with pytest.raises(ImportError, match=r"cannot compare layers that draw.*native library"):
            tp.testing.assert_model_parity(theirs, ours.train(sides[1]), x)
    tp.testing.assert_model_parity(theirs, ours.eval(), x)
    ours[0].bias.data += 1
    with pytest.raises(AssertionError):
        tp.testing.assert_model_parity(theirs, ours, x)


def run_beside(package, calls, before=""):
    code = f"{before}\nfrom deployment.test_without_library import *\n{calls}"
    return run_python(code, package.parent, PYTHONPATH=str(TESTS))


def test_the_import_is_silent_even_without_fork(package):
    printed = output_of(
        *[sys.executable, "-W", "always", "-c"],
        "import os, torch; del os.register_at_fork, os.fork; import torch_paddle",
        cwd=package.parent,
        stderr=subprocess.STDOUT,
    )
    assert printed == ""


def test_native_calls_raise_and_the_rest_works(package):
    reason = "the package was installed without it"
    run_beside(package, f"check_native_calls({reason!r}); check_checkpoints(); check_parity()")


def test_a_library_for_another_torch_is_not_loaded(package):
    nightly = f"{TORCH_MINOR}.0.dev20260101+cpu"
    add_library(package, torch=torch.__version__, cuda="9")
    add_library(package / "prebuilt" / "a", torch=f"{TORCH_MINOR[:-1]}.0")
    add_library(package / "prebuilt" / "b", torch=nightly)
    reason = (
        f"it was built for torch {TORCH_MINOR} with CUDA 9, {TORCH_MINOR[:-1]}, {nightly}, "
        f"but torch {torch.__version__} is installed"
    )
    run_beside(
        package,
        f"check_native_calls({reason!r})\n"
        "assert 'libtorch_paddle' not in open('/proc/self/maps').read()",
    )


def test_a_prerelease_gets_no_library_of_the_release(package):
    add_library(package, torch=f"{TORCH_MINOR}.0")
    version = f"{TORCH_MINOR}.0a0+git0123456"
    run_beside(
        package,
        f"check_native_calls('it was built for torch {TORCH_MINOR}, but torch {version} is')",
        before=f"import torch; torch.__version__ = type(torch.__version__)({version!r})",
    )


def test_a_library_that_fails_to_load_is_missing(package):
    add_library(package, Path(__file__), torch=torch.__version__)
    reason = f"it failed to load ({Path(__file__).resolve()}: invalid ELF header)"
    run_beside(package, f"check_native_calls({reason!r})")


def test_the_import_chooses_the_library_of_its_torch(package):
    add_library(package / "prebuilt" / "a", Path(__file__), torch="2.1.0")
    add_library(package / "prebuilt" / "b", torch=f"{TORCH_MINOR}.7+cpu")
    printed = run_beside(package, "print(tp.cmake_prefix_path, tp.key(1, 2).tolist())")
    assert printed == f"{package / 'prebuilt' / 'b'} [1, 2]"


def test_what_the_library_or_the_package_needs_is_named(package):
    printed = run_python(
        "import pytest, sys, torch\n"
        "version = type(torch.__version__)\n"
        "torch.__version__ = version('2.6.0')\n"
        "print(pytest.raises(ImportError, __import__, 'torch_paddle').value)\n"
        "torch.__version__ = version('2.10.0')\n"
        "import torch_paddle as tp\n"
        "sys.platform = 'darwin'\n"
        "print(pytest.raises(ImportError, tp.key, 1).value)",
        package.parent,
    )
    assert printed.startswith("torch_paddle needs torch 2.7 or later, but 2.6.0 is installed\n")
    assert "It needs Linux and torch 2.11 or later." in printed
