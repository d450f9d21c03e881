"""load_state_dict, judged by what the loaded module computes beside Paddle's."""

import copy
import functools

import pytest
import torch
from torch import nn

import torch_paddle as tp

# Nothing here draws, and without a seed these tests also run where there is no native library.
assert_parity = functools.partial(tp.testing.assert_parity, seed=None)

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore:enable_nested")
SEQUENCE, IMAGE = [(2, 5, 4)], [(2, 4, 3, 3)]
FIRST = {"batch_first": True}

LAYERS = {
    "square linear": (lambda n: n.Linear(4, 4), lambda: nn.Linear(4, 4), SEQUENCE),
    "bilinear": (lambda n: n.Bilinear(2, 3, 4), lambda: nn.Bilinear(2, 3, 4), [(5, 2), (5, 3)]),
    "convolution": (lambda n: n.Conv2D(4, 4, 2), lambda: nn.Conv2d(4, 4, 2), IMAGE),
    "transposed": (
        lambda n: n.Conv2DTranspose(4, 4, 2),
        lambda: nn.ConvTranspose2d(4, 4, 2),
        IMAGE,
    ),
    "batch norm": (lambda n: n.BatchNorm2D(4), lambda: nn.BatchNorm2d(4), IMAGE),
    "old batch norm": (lambda n: n.BatchNorm(4), lambda: nn.BatchNorm2d(4), IMAGE),
    "layer norm": (lambda n: n.LayerNorm([5, 4]), lambda: nn.LayerNorm([5, 4]), SEQUENCE),
    "group norm": (lambda n: n.GroupNorm(2, 4), lambda: nn.GroupNorm(2, 4), IMAGE),
    "instance norm": (
        lambda n: n.InstanceNorm2D(4),
        lambda: nn.InstanceNorm2d(4, affine=True),
        IMAGE,
    ),
    "prelu": (lambda n: n.PReLU(4), lambda: nn.PReLU(4), IMAGE),
    "lstm": (
        lambda n: n.LSTM(4, 3, 2, "bidirect"),
        lambda: nn.LSTM(4, 3, 2, bidirectional=True, **FIRST),
        SEQUENCE,
    ),
    "projected": (
        lambda n: n.LSTM(4, 3, 2, proj_size=2),
        lambda: nn.LSTM(4, 3, 2, proj_size=2, **FIRST),
        SEQUENCE,
    ),
    "gru": (lambda n: n.GRU(4, 3, 2), lambda: nn.GRU(4, 3, 2, **FIRST), SEQUENCE),
    "transformer": (
        lambda n: n.Transformer(4, 2, 1, 1, 4),
        lambda: nn.Transformer(4, 2, 1, 1, 4, **FIRST),
        SEQUENCE * 2,
    ),
}


def randomised(paddle, layer):
    """Fresh biases and statistics are all alike, and would hide a swap."""
    for name, tensor in layer.state_dict().items():
        if not tensor.stop_gradient or name.endswith(("_mean", "_variance")):
            tensor.set_value(paddle.rand(tensor.shape) + (0.5 if "_variance" in name else -0.5))
    layer.eval()
    return layer


@pytest.mark.parametrize("match", ["name", "order"])
@pytest.mark.parametrize("kind", LAYERS)
def test_layers(paddle, kind, match):
    in_paddle, in_torch, shapes = LAYERS[kind]
    theirs, ours = randomised(paddle, in_paddle(paddle.nn)), in_torch().eval()
    tp.load_state_dict(ours, theirs, match=match)
    assert_parity(theirs, ours, *map(torch.randn, shapes))


@pytest.mark.parametrize("match", ["name", "order"])
@pytest.mark.parametrize("width", [4, 6])
def test_attention(paddle, width, match):
    theirs = randomised(paddle, paddle.nn.MultiHeadAttention(4, 2, kdim=width, vdim=width))
    ours = nn.MultiheadAttention(4, 2, kdim=width, vdim=width, **FIRST)
    tp.load_state_dict(ours, theirs, match=match)
    assert_parity(
        theirs, lambda *x: ours(*x)[0], torch.randn(2, 3, 4), *torch.randn(2, 2, 5, width)
    )


def test_every_kind_of_source_and_any_dtype(paddle, tmp_path, device):
    theirs = paddle.nn.Linear(2, 3)
    paddle.save(theirs.state_dict(), path := str(tmp_path / "linear.pdparams"))
    arrays = paddle.load(path, return_numpy=True)
    for source in [theirs, theirs.state_dict(), path, tmp_path / path, tp.load(path), arrays]:
        ours = nn.Linear(2, 3, dtype=torch.float64, device=device)
        weight = ours.weight
        tp.load_state_dict(ours, source)
        assert ours.weight is weight
        assert (weight.dtype, weight.T.tolist()) == (torch.float64, theirs.weight.tolist())


@pytest.mark.parametrize("match", ["name", "order"])
@pytest.mark.parametrize("words", [3, 5])
def test_tied_weights(words, match):
    ours = nn.ModuleDict({"embed": nn.Embedding(words, 3), "head": nn.Linear(3, words, bias=False)})
    ours.head.weight = ours.embed.weight
    for head in [None, torch.clone, torch.t]:
        table = torch.randn(words, 3)
        state = {"embed.weight": table} | ({"head.weight": head(table)} if head else {})
        tp.load_state_dict(ours, state, match=match)
        assert torch.equal(ours.head.weight, table)
    with pytest.raises(ValueError, match=r"different values: Paddle's embed.weight .* head.weight"):
        tp.load_state_dict(ours, state | {"head.weight": table.t() + 1}, match=match)


def test_a_layer_that_is_used_twice(paddle):
    theirs, ours = (
        paddle.nn.Sequential(*[paddle.nn.Linear(3, 3)] * 2),
        nn.Sequential(*[nn.Linear(3, 3)] * 2),
    )
    tp.load_state_dict(ours, theirs)
    tp.testing.assert_model_parity(theirs, ours, torch.randn(2, 3))


@pytest.mark.parametrize(
    "rename",
    [
        {"net": "", "net.1": "norm", "net.10": "fc", "aux": None},
        {"net.1.": "norm.", "net.10.": "fc.", "aux.": None, "net.1._mean": "norm.running_mean"},
        lambda n: None if "aux" in n else n.replace("net.10", "fc").replace("net.1", "norm"),
    ],
)
def test_rename(rename):
    ours = nn.ModuleDict(
        {"fc": nn.Linear(2, 1, bias=False), "norm": nn.BatchNorm1d(1, affine=False)}
    )
    state = {
        "net.1._mean": [3.0],
        "net.1._variance": [4.0],
        "net.10.weight": [[1.0], [2.0]],
        "aux.w": 0,
    }
    tp.load_state_dict(ours, {name: torch.tensor(v) for name, v in state.items()}, rename=rename)
    assert [t.tolist() for t in ours.state_dict().values()] == [[[1, 2]], [3], [4], 0]


def test_one_error_lists_everything_and_nothing_changes():
    ours = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3, affine=False))
    ours.register_buffer("steps", torch.tensor(0))
    before = copy.deepcopy(ours.state_dict())
    shapes = {"0.weight": (3, 2), "0.bias": (3,), "1._mean": (3,), "old.weight": (7,), "steps": ()}
    state = {name: torch.randn(shape) for name, shape in shapes.items()}
    with pytest.raises(ValueError, match="matching by name failed") as error:
        tp.load_state_dict(ours, state, rename={"old": "new"})
    assert str(error.value).split("\n  ")[1:] == [
        "only in Paddle: old.weight (renamed new.weight) [7]",
        "only in torch: 1.running_var [3], which takes 1._variance [3]",
        "torch.float32 for torch.int64: Paddle's steps [] for steps []",
        "another shape: Paddle's 0.weight [3, 2] for 0.weight [3, 2], which takes 0.weight [2, 3]",
    ]
    torch.testing.assert_close(ours.state_dict(), before, rtol=0, atol=0)


def test_integers_are_not_taken_for_floating_point_weights():
    with pytest.raises(ValueError, match=r"torch\.int8 for torch\.float32"):
        tp.load_state_dict(nn.PReLU(), {"_weight": torch.ones(1, dtype=torch.int8)})


@pytest.mark.torchscript
def test_a_scripted_layer_is_refused_rather_than_left_untransposed(paddle):
    with pytest.raises(TypeError, match="load before scripting"):
        tp.load_state_dict(torch.jit.script(nn.Linear(3, 3)), paddle.nn.Linear(3, 3))


def test_a_slip_in_the_order_is_noticed():
    state = {name: torch.ones(3) for name in ["_mean", "_variance", "weight", "bias"]}
    with pytest.raises(ValueError, match=r"another role: Paddle's _mean \[3\] for weight"):
        tp.load_state_dict(nn.BatchNorm1d(3), state, match="order")
    with pytest.raises(ValueError, match="only in Paddle: weight"):
        tp.load_state_dict(nn.BatchNorm1d(3, affine=False), state, match="order")


@pytest.mark.parametrize(
    ("module", "source", "options", "error", "message"),
    [
        ({}, nn.ReLU(), {}, TypeError, "module must be a torch.nn.Module"),
        (nn.ReLU(), [], {}, TypeError, "source must be"),
        (nn.ReLU(), {}, {"match": "shape"}, ValueError, "'name' or 'order'"),
        (nn.ReLU(), {}, {"rename": ["a"]}, TypeError, "rename must be"),
        (
            nn.ReLU(),
            {"model": {}, "epoch": 1},
            {},
            ValueError,
            r"\['model', 'epoch'\].*model's part",
        ),
        (nn.LazyLinear(2), {}, {}, ValueError, "weight has no memory yet"),
        (nn.Linear(2, 2, device="meta"), {}, {}, ValueError, "weight has no memory yet"),
    ],
)
def test_bad_arguments(module, source, options, error, message):
    with pytest.raises(error, match=message):
        tp.load_state_dict(module, source, **options)


@pytest.mark.parametrize("wrap", [nn.utils.spectral_norm, nn.utils.parametrizations.orthogonal])
def test_a_reparametrised_linear_is_refused(wrap):
    module = nn.Sequential(wrap(nn.Linear(3, 3)))
    with pytest.raises(ValueError, match="the weight of 0 is reparametrised"):
        tp.load_state_dict(module, module.state_dict())


def test_a_compiled_module_loads_by_its_own_names():
    module, weight = nn.Linear(2, 2, bias=False), torch.rand(2, 2)
    tp.load_state_dict(torch.compile(module), {"weight": weight.numpy()})
    assert torch.equal(module.weight, weight.T)
    tp.load_state_dict(nn.Sequential(torch.compile(module)), {"0.weight": weight.T.numpy()})
    assert torch.equal(module.weight, weight)


@pytest.mark.parametrize("match", ["name", "order"])
def test_fine_tuning_under_a_new_head(paddle, match):
    theirs = paddle.nn.Sequential(("body", paddle.nn.Linear(3, 3)), ("fc", paddle.nn.Linear(3, 9)))
    ours = nn.ModuleDict({"body": nn.Linear(3, 3), "fc": nn.Linear(3, 2)})
    head = ours.fc.weight.clone()
    result = tp.load_state_dict(ours, theirs, match=match, rename={"fc": None}, strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["fc.weight", "fc.bias"], [])
    assert ours.body.weight.T.tolist() == theirs.body.weight.tolist()
    assert torch.equal(ours.fc.weight, head)
    with pytest.raises(ValueError, match="another shape"):
        tp.load_state_dict(ours, theirs, match=match, strict=False)
    del ours["fc"]
    if match == "name":
        assert tp.load_state_dict(ours, theirs, strict=False) == ([], ["fc.weight", "fc.bias"])
    else:
        with pytest.raises(ValueError, match="cannot tell which tensors to pass over"):
            tp.load_state_dict(ours, theirs, match=match, strict=False)


@pytest.mark.parametrize(
    ("fitting", "beyond", "source", "target"),
    [
        (torch.inf, 1e5, torch.float32, torch.float16),
        (-65280, -1e5, torch.bfloat16, torch.float16),
        (1e38, 1e39, torch.float64, torch.float32),
        (448, 500, torch.float32, torch.float8_e4m3fn),
        (-128, 300, torch.int64, torch.int8),
        (127, -1, torch.int8, torch.uint8),
        (1, 2, torch.int64, torch.bool),
    ],
)
def test_a_value_that_would_overflow_is_named(fitting, beyond, source, target):
    module = nn.Module()
    module.register_buffer("count", torch.zeros(1).to(target))
    tp.load_state_dict(module, {"count": torch.tensor([fitting], dtype=source)})
    assert module.count.item() == pytest.approx(fitting)
    with pytest.raises(ValueError, match=f"beyond the range of {target}: Paddle's count"):
        tp.load_state_dict(module, {"count": torch.tensor([beyond], dtype=source)})


def test_a_torch_models_weights_are_refused(tmp_path):
    module = nn.Linear(3, 3)
    torch.save(module.state_dict(), tmp_path / "saved")
    for source in [
        module.state_dict(),
        torch.load(tmp_path / "saved"),
        dict(module.named_parameters()),
    ]:
        with pytest.raises(ValueError, match="source is a torch model's"):
            tp.load_state_dict(module, source)


def test_square_matrices_of_unknown_origin_are_refused(paddle, tmp_path):
    ours, theirs = nn.Linear(3, 3), paddle.nn.Linear(3, 3)
    with pytest.raises(ValueError, match="may be a torch model's"):
        tp.load_state_dict(ours, dict(nn.Linear(3, 3).state_dict()))
    paddle.save(theirs.state_dict(), file := str(tmp_path / "layer.pdparams"))
    widened = {name: value.double() for name, value in tp.load(file).items()}
    for source, transpose in [(dict(tp.load(file)), None), (widened, {"weight": True})]:
        ours.reset_parameters()
        tp.load_state_dict(ours, source, transpose=transpose)
        assert ours.weight.t().tolist() == theirs.weight.tolist()


def test_an_oblong_matrix_shows_the_layout_of_square_ones():
    ours = nn.Sequential(nn.Linear(3, 3, bias=False), nn.Linear(3, 2, bias=False))
    source = {"0.weight": torch.randn(3, 3), "1.weight": torch.randn(3, 2)}
    tp.load_state_dict(ours, source)
    assert torch.equal(ours[0].weight.t(), source["0.weight"])


class Dense(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(3, 3))

    def forward(self, x):
        return nn.functional.linear(x, self.weight)


def test_a_square_matrix_is_laid_out_as_the_source_or_the_caller_says(paddle):
    x, ours = torch.randn(2, 3), nn.Linear(3, 3, bias=False)
    theirs = paddle.compat.nn.Linear(3, 3, bias=False)
    tp.load_state_dict(ours, theirs)
    assert_parity(theirs, ours, x)
    tp.load_state_dict(ours, theirs.state_dict(), transpose={"weight": False})
    assert_parity(theirs, ours, x)
    theirs, ours = paddle.nn.Linear(3, 3, bias_attr=False), Dense()
    for source in [theirs, theirs.state_dict()]:
        with pytest.raises(ValueError, match=r"unknown layout.*transpose=\{'weight': True\}"):
            tp.load_state_dict(ours, source)
    tp.load_state_dict(ours, theirs, transpose={"weight": True})
    assert_parity(theirs, ours, x)
    tp.load_state_dict(ours, table := paddle.nn.Embedding(3, 3))
    assert ours.weight.tolist() == table.weight.tolist()
    with pytest.raises(ValueError, match="transpose names 'wieght', which is not in the module"):
        tp.load_state_dict(ours, theirs, transpose={"wieght": True})
    with pytest.raises(TypeError, match="transpose must be a mapping"):
        tp.load_state_dict(ours, theirs, transpose=True)


def test_a_padding_row_gives_zeros(paddle):
    theirs, ours = randomised(paddle, paddle.nn.Embedding(5, 3, -2)), nn.Embedding(5, 3, -2)
    for module, source in [(ours, theirs.state_dict()), (nn.Embedding(5, 3), theirs)]:
        tp.load_state_dict(module, source)
        assert_parity(theirs, module, torch.arange(5))
    assert theirs.weight[3].abs().sum() > 0
    tied = nn.ModuleDict({"embed": ours, "head": nn.Linear(3, 5, bias=False)})
    tied.head.weight = ours.weight
    with pytest.raises(ValueError, match="padding row that is not zero, in a tied table"):
        tp.load_state_dict(tied, {"embed.weight": theirs.weight})


def test_the_order_of_a_loaded_program_is_refused(paddle, tmp_path):
    paddle.jit.save(
        paddle.nn.LayerNorm(4), str(tmp_path / "net"), [paddle.static.InputSpec([1, 4])]
    )
    with pytest.raises(ValueError, match=r"torch_paddle\.jit\.load"):
        tp.load_state_dict(nn.LayerNorm(4), paddle.jit.load(str(tmp_path / "net")), match="order")


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize("match", ["name", "order"])
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
@pytest.mark.parametrize("dim", [0, 1, None])
def test_weight_norm(paddle, dim, wrap, match):
    x, other_dim = torch.randn(2, 3, 3), None if dim is None else 1 - dim
    for theirs, ours in [
        (paddle.nn.Conv1D(3, 4, 3), wrap(nn.Conv1d(3, 4, 3), dim=dim)),
        (paddle.nn.Linear(3, 3), wrap(nn.Linear(3, 3), dim=other_dim)),
    ]:
        theirs = randomised(paddle, paddle.nn.utils.weight_norm(theirs, dim=dim))
        tp.load_state_dict(ours, theirs, match=match)
        assert_parity(theirs, ours, x)
    if dim is not None:
        for source, cause in [(theirs, "another axis"), (theirs.state_dict(), "an unknown axis")]:
            with pytest.raises(ValueError, match=f"weight_norm along {cause}"):
                tp.load_state_dict(wrap(nn.Linear(3, 3), dim=dim), source)


def test_a_long_list_of_mismatches_is_cut():
    with pytest.raises(ValueError, match=r"w19 \[1\]\n  and 30 more$"):
        tp.load_state_dict(nn.ReLU(), {f"w{i}": torch.ones(1) for i in range(50)})
