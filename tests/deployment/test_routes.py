"""Each registered schema on each route: it gives the eager result, or the reason why not."""

import re

import pytest
import torch
from support import BUILT_WITH_CUDA, ROOT
from support.calls import draws, example, label
from torch.testing._internal.optests import OpCheckError

import torch_paddle as tp
from deployment import routes
from torch_paddle._ops.table import OPERATORS, SAMPLERS

pytestmark = pytest.mark.usefixtures("no_vmap_loop")


@pytest.fixture(autouse=True)
def _gloo_on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def registered():
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if name.startswith("torch_paddle::"):
            packet, _, overload = name.removeprefix("torch_paddle::").partition(".")
            yield getattr(getattr(torch.ops.torch_paddle, packet), overload or "default")


# The refusals that are not in the table, because torch or a check in C++ makes them.
OTHER_REFUSALS = {
    **{
        (name, "meta"): "data-dependent shape"
        for name in ["unique", "multiclass_nms3", "_nms_select"]
    },
    # The exporter needs a tensor among the results.
    ("paddle_generator", "onnx"): "Failed to decompose",
    ("_multi_dot_order", "onnx"): "Failed to decompose",
    ("batch_norm", "onnx"): "cannot update the running statistics",
    **{(f"penalize_{each}", "autograd"): "it has no gradient" for each in ["", ".Tensor"]},
    **{(f"_penalize{each}", "other devices"): "alias annotations" for each in ["", ".Tensor"]},
    # The exporter wraps a call that works in place, so that no translation is asked for.
    **{
        (f"{name}{each}", "onnx"): "auto_functionalized"
        for name in ["penalize_", "_penalize"]
        for each in ["", ".Tensor"]
    },
}
if torch.__version__ < "2.13":
    OTHER_REFUSALS |= {
        ("batch_norm", "dtensor"): "needs torch 2.13",
        # These are torch's words. The Python function names the version.
        ("paddle_generator", "compile"): "returned non-Tensor",
        ("paddle_generator", "export"): "not a known type",
        ("paddle_generator", "onnx"): "not a known type",
    }
TOGETHER = {"export": routes.exported, "onnx": routes.in_onnx}


def refusal(op, route):
    in_table = OPERATORS[op].refusals.get(route) if op in OPERATORS else None
    return in_table or OTHER_REFUSALS.get((label(op), route))


def goes_with_the_others(op, route):
    gives_tensors = "Tensor" in str(op._schema).partition("->")[2]
    return route in TOGETHER and gives_tensors and not refusal(op, route)


# Lazy tensors, which stand for the other devices, run on TorchScript.
MARKS = {"cuda": pytest.mark.cuda} | dict.fromkeys(
    ["torchscript", "other devices"], pytest.mark.torchscript
)


@pytest.mark.parametrize(
    ("op", "route"),
    [
        pytest.param(op, route, id=f"{label(op)}-{route}", marks=MARKS.get(route, ()))
        for route in routes.ROUTES
        for op in registered()
        if not goes_with_the_others(op, route)
    ],
)
@pytest.mark.filterwarnings("ignore:torch_paddle has no kernel")
def test_a_route_works_or_is_refused(op, route):
    assert op in OPERATORS, "it needs a row in torch_paddle/_ops/table.py"
    if reason := refusal(op, route):
        with pytest.raises(RuntimeError, match=re.escape(reason)):
            routes.ROUTES[route](op, example(op))
    else:
        routes.ROUTES[route](op, example(op))


def test_a_graph_makes_a_paddle_generator_or_names_the_torch_that_can():
    call = routes.Call(tp.paddle_generator, (5,))
    graphs = [lambda: torch.compile(call, backend="eager", fullgraph=True)]
    graphs += [lambda: torch.export.export(call, ()).module()]
    for graph in graphs:
        if torch.__version__ >= "2.13":
            assert torch.equal(graph()().get_state(), call().get_state())
        else:
            with pytest.raises(RuntimeError, match=r"only from torch 2\.13"):
                graph()()


@pytest.mark.parametrize("route", TOGETHER)
def test_one_graph_holds_every_operator(route):
    TOGETHER[route](*((op, example(op)) for op in registered() if goes_with_the_others(op, route)))


@pytest.mark.parametrize("op", list(registered()), ids=label)
def test_each_device_that_is_built_has_a_kernel(op):
    for device in ["CPU", "CUDA"] if BUILT_WITH_CUDA else ["CPU"]:
        assert routes.has_kernel(op, device) or routes.is_composite(op)


def planted_kernel(x):
    """It is right in plain calls on the CPU, and nowhere else."""
    if not x.is_cpu:
        raise RuntimeError("only on the CPU")
    return torch.from_numpy((x @ x).detach().float().numpy())


@pytest.mark.parametrize(
    "route",
    [
        pytest.param(route, marks=MARKS.get(route, ()))
        for route in routes.ROUTES
        if route not in ("torchscript", "replay")  # These need nothing of an operator that is pure.
    ],
)
def test_a_route_fails_a_planted_operator(route):
    with torch.library._scoped_library("planted", "DEF") as library:
        library.define("cast(Tensor x) -> Tensor")
        for key in ["CPU", "CUDA", "CompositeExplicitAutograd"]:
            library.impl("cast", planted_kernel, key)
        library.impl("cast", torch.library.fallthrough_kernel, "Autograd")
        op, x = torch.ops.planted.cast.default, torch.rand(3, 3)
        assert torch.equal(op(x), x @ x)
        with pytest.raises((AssertionError, RuntimeError, OpCheckError)):
            routes.ROUTES[route](op, (x,))


def test_the_table_says_which_operators_draw():
    keyed = {
        op
        for op in registered()
        if "Tensor? key" in str(op._schema) and not routes.is_composite(op)
    }
    assert keyed == {op for op in SAMPLERS if draws(op)}
    for checked, unchecked in (row.forms for row in OPERATORS.values() if len(row.forms) > 1):
        assert str(unchecked._schema).replace("_unchecked", "") == str(checked._schema)
        assert torch.Tag.cudagraph_unsafe in set(checked.tags) - set(unchecked.tags)


def test_public_operators_reach_python_and_cpp():
    folder = ROOT / "ops" / "include" / "torch_paddle"
    headers = re.findall(r'#include "(.*)"', (folder / "torch_paddle.h").read_text())
    declarations = "".join((folder / header).read_text() for header in headers)
    for name in {row.name for row in OPERATORS.values() if not row.name.startswith("_")}:
        assert name in tp.__all__ + tp.nn.functional.__all__
        assert re.search(rf"C10_EXPORT [^(]*\b{name}\(", declarations), name
