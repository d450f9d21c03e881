"""Each private name of torch that the package uses exists, and is used through one module."""

import ast
import re

import pytest
import torch
from support import ROOT, run_python
from torch.nn.attention.bias import causal_upper_left
from torch.utils.data import DataLoader

from torch_paddle import _torch_private


@pytest.mark.parametrize("name", _torch_private.NAMES)
def test_a_name_exists(name):
    assert getattr(_torch_private, name) is not None


OWNERS = {
    "schema": lambda: torch.ops.aten.add.Tensor,
    "call_kernel": lambda: torch.ops.aten.add.Tensor,
    "is_view": lambda: torch.ones(1),
    "generator_address": torch.Generator,
    "materialize_bias": lambda: causal_upper_left(2, 2),
    "worker_count": lambda: iter(DataLoader([1])),
    "workers": lambda: iter(DataLoader([1], num_workers=1, multiprocessing_context="fork")),
    "guards_code": lambda: torch.export.export(torch.nn.ReLU(), (torch.ones(1),)),
    "parameter_table": torch.nn.ReLU,
    "buffer_table": torch.nn.ReLU,
    "version": lambda: torch.ones(1),
    "forward_hooks": torch.nn.ReLU,
    "forward_pre_hooks": torch.nn.ReLU,
}
READERS = [n for n, f in vars(_torch_private).items() if getattr(f, "__name__", "") == "read"]


@pytest.mark.parametrize("name", READERS)
def test_an_attribute_exists_or_is_reported(name):
    read = getattr(_torch_private, name)
    assert read(OWNERS[name]()) is not None
    with pytest.raises(NotImplementedError, match=r"needs torch's private object\._\w+, which"):
        read(object())


def test_the_names_that_are_only_compared():
    for name in [*_torch_private.FALSELY_RANDOM, _torch_private.PROFILER_RANGE]:
        name_space, _, operator = name.partition("::")
        assert hasattr(getattr(torch.ops, name_space), operator)
    assert hasattr(torch.nn.ReLU().state_dict(), _torch_private.STATE_DICT_MARK)
    assert _torch_private.OptimizedModule.__module__.startswith(_torch_private.COMPILER)


# These belong to Paddle, the standard library or our own operators.
NOT_TORCHS = {
    "_is_initialized",
    "_padding_idx",
    "_forward_pre_hooks",
    "_popen",
    "_replace",
    "_RANKS",
}


def private_uses(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "ops")):
                pass
            case ast.Attribute(attr=name) if re.match(r"_[^_]", name) and name not in NOT_TORCHS:
                yield name
            case ast.Import(names=names):
                yield from (n.name for n in names if re.match(r"torch\b.*\._", n.name))
            case ast.ImportFrom(module=module, names=names):
                paths = (f"{module}.{n.name}" for n in names)
                yield from (path for path in paths if re.match(r"torch\b.*\._", path))


def test_no_other_module_uses_one():
    assert list(private_uses(ast.parse("from torch._C import a; torch._b; x._schema"))) == [
        *["torch._C.a", "_b", "_schema"]
    ]
    for path in (ROOT / "torch_paddle").rglob("*.py"):
        if path.name != "_torch_private.py":
            assert list(private_uses(ast.parse(path.read_text()))) == [], path


def test_a_missing_name_fails_only_its_feature():
    printed = run_python(
        "import pytest, torch, torch._functorch.pyfunctorch as f\n"
        "import torch.utils._python_dispatch as d\n"
        "del f.VmapInterpreter, d.TorchDispatchMode, torch.nn.modules.instancenorm._InstanceNorm\n"
        "import torch_paddle as tp\n"
        "x = torch.ones(2, 3)\n"
        "tp.sample(x), tp.load_state_dict(torch.nn.PReLU(), {'_weight': x[0, :1]})\n"
        "for call in [lambda: torch.vmap(tp.sample)(x), tp.replay(1).__enter__]:\n"
        "    print(pytest.raises(NotImplementedError, call).value)"
    ).splitlines()
    assert re.match(r".*a sampler under vmap needs torch's private .*VmapInterpreter", printed[0])
    assert re.match(r".*replay needs torch's private .*TorchDispatchMode", printed[1])
