"""One module that calls every operator, through TorchScript, the compilers and LibTorch."""

import sys
from pathlib import Path

import pytest
import torch
from support import ROOT, output_of, run_python
from support.programs import assert_agree, predictor, save

import torch_paddle as tp
from deployment.routes import Call


class ThroughTheDispatcher(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(25.0).reshape(5, 5).cos())

    def forward(self, x, seeds):
        keys = torch.ops.torch_paddle.key(seeds, 3)
        y = torch.ops.torch_paddle.multi_dot([x, self.weight, self.weight])
        kept = torch.ops.torch_paddle.bernoulli(x, None, keys)
        pair = torch.ops.torch_paddle.stack([y * kept, y], -1)
        wide = torch.ops.torch_paddle.cast(
            torch.ops.torch_paddle.unsqueeze(pair, [0]), torch.float64
        )
        tokens = torch.ops.torch_paddle.multinomial(x, 2, False, keys)
        masks = [
            torch.ops.torch_paddle.less_than(x, 0.5),
            torch.ops.torch_paddle.less_equal(x, x[0]),
            torch.ops.torch_paddle.greater_than(x, x[0]),
            torch.ops.torch_paddle.greater_equal(x, 0.1),
            torch.ops.torch_paddle.equal(x, x[0]),
            torch.ops.torch_paddle.not_equal(kept, 1),
        ]
        return (
            torch.ops.torch_paddle.squeeze(wide, [0]),
            tokens,
            torch.ops.torch_paddle.stack(masks),
            torch.ops.torch_paddle.matrix_rank(x, 0.5),
            torch.ops.torch_paddle.unique(tokens, False, False, True)[3],
            torch.ops.torch_paddle.multinomial(torch.ones(1000, device=x.device), 20),
        )


class ThroughPython(ThroughTheDispatcher):
    def forward(self, x, seeds):
        keys = tp.key(seeds, 3)
        y = tp.multi_dot([x, self.weight, self.weight])
        kept = tp.bernoulli(x, key=keys)
        wide = tp.cast(tp.unsqueeze(tp.stack([y * kept, y], -1), 0), "float64")
        tokens = tp.multinomial(x, 2, key=keys)
        masks = [tp.less_than(x, 0.5), tp.less_equal(x, x[0]), tp.greater_than(x, x[0])]
        masks += [tp.greater_equal(x, 0.1), tp.equal(x, x[0]), tp.not_equal(kept, 1)]
        return (
            tp.squeeze(wide, 0),
            tokens,
            tp.stack(masks),
            tp.matrix_rank(x, 0.5),
            tp.unique(tokens, return_counts=True)[1],
            tp.multinomial(torch.ones(1000, device=x.device), 20),
        )


def example(batch, device="cpu"):
    return torch.rand(batch, 5, device=device), torch.arange(batch, device=device)


def assert_behaves(converted, trains=True, device="cpu"):
    """Gives the eager results at several sizes, and draws afresh where there is no key."""
    draws = set()
    for batch in [3, 7, 8]:
        x, seeds = example(batch, device)
        x.requires_grad_(trains)
        *results, drawn = converted(x, seeds)
        *expected, _ = ThroughTheDispatcher().to(device)(x, seeds)
        if trains:
            for outputs in (results, expected):
                outputs += torch.autograd.grad(outputs[0].square().sum(), x)
        torch.testing.assert_close(results, expected)
        draws.add(tuple(drawn.tolist()))
    assert len(draws) == 3


@pytest.mark.torchscript
def test_torchscript_loads_in_a_new_process(tmp_path):
    scripted = torch.jit.script(ThroughTheDispatcher())
    scripted.save(tmp_path / "script.pt")
    torch.jit.freeze(scripted.eval()).save(tmp_path / "frozen.pt")
    torch.jit.trace(ThroughPython(), example(4), check_trace=False).save(tmp_path / "trace.pt")
    torch.export.save(export(ThroughPython()), tmp_path / "exported.pt2")
    printed = run_python(
        "import glob, torch, deployment.test_deployment as t\n"
        f"for path in glob.glob('{tmp_path}/*'):\n"
        "    is_export = path.endswith('2')\n"
        "    model = torch.export.load(path).module() if is_export else torch.jit.load(path)\n"
        "    t.assert_behaves(model)\n"
        "    print('ok', end=' ')"
    )
    assert printed == "ok ok ok ok"


@pytest.mark.parametrize("module", [ThroughTheDispatcher, ThroughPython])
def test_inductor_compiles_once_for_all_sizes(module, device):
    torch._dynamo.reset()
    compiled = torch.compile(module().to(device), fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        assert_behaves(compiled, device=device)


def export(module):
    batch = {0: torch.export.Dim.DYNAMIC}
    return torch.export.export(module, example(4), dynamic_shapes=(batch, batch))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_an_export_of_unique_holds_no_dtype_that_aotinductor_misreads(dtype):
    call, x = Call(tp.unique, (torch.ones(1), True, True, True, None, dtype)), torch.arange(9) % 4
    program = torch.export.export(call, (x,))
    torch.testing.assert_close(program.module()(x), call(x))
    (node,) = program.graph.find_nodes(
        op="call_function", target=torch.ops.torch_paddle.unique.default
    )
    assert (dtype in node.args) == (torch.__version__ >= "2.14")


def test_an_aotinductor_package(tmp_path):
    path = torch._inductor.aoti_compile_and_package(
        export(ThroughPython()), package_path=str(tmp_path / "model.pt2")
    )
    assert_behaves(torch._inductor.aoti_load_package(path), trains=False)


class Sampler(torch.nn.Module):
    def forward(self, x):
        return torch.ops.torch_paddle.multinomial(x, 6, True, torch.ops.torch_paddle.key(1, 2))


@pytest.mark.torchscript
def test_the_libtorch_example(paddle, tmp_path):
    tools = Path(sys.executable).parent
    output_of(
        tools / "cmake",
        f"-S{ROOT / 'examples' / 'libtorch'}",
        f"-B{tmp_path}",
        f"-DCMAKE_PREFIX_PATH={tp.cmake_prefix_path};{torch.__path__[0]}",
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed",
    )
    output_of(tools / "cmake", "--build", tmp_path, "--parallel", "2")
    assert output_of(tmp_path / "call_operators").splitlines() == [
        f"token: {tp.sample(torch.arange(1, 11).log(), 0.8, 5, 0.9, key=tp.key(1, 2))}",
        "samples: [7, 7, 6, 3, 7, 6]",
        "rank: 1",
        *["loss: 385", "loss: 96.25", "loss: 24.0625"],
    ]
    torch.jit.script(Sampler()).save(tmp_path / "model.pt")
    assert output_of(tmp_path / "run_model", tmp_path / "model.pt").split()[:6] == list("776376")
    net = paddle.nn.Sequential(
        paddle.nn.Linear(10, 4), paddle.nn.Hardswish(), paddle.nn.Linear(4, 4)
    )
    folder = save(net, tmp_path / "imported", [x := torch.arange(1.0, 11)])
    torch.jit.script(tp.jit.load(folder)).save(tmp_path / "model.pt")
    printed = output_of(tmp_path / "run_model", tmp_path / "model.pt").split()[:4]
    assert_agree(torch.tensor([float(each) for each in printed]), predictor(folder)(x), 1e-3)


@pytest.mark.download
def test_the_generation_example_repeats_itself():
    printed = run_python(
        "import sys, generate; sys.argv[1:] = ['--steps=4', '--batch=4']\n"
        "generate.main(); generate.main()",
        cwd=ROOT / "examples",
    ).splitlines()
    assert printed[2].strip("'\"").startswith("The river rose because ")
    assert printed[2:6] == printed[8:]
