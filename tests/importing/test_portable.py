"""The torch versions of our operators, which imported models use without the library."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import boxes
from support.goodness_of_fit import fits
from support.programs import assert_agree, save, wrap

import torch_paddle as tp
from importing import written
from torch_paddle._ops import library
from torch_paddle._programs import modules
from torch_paddle._programs.modules import portable

needs_library = pytest.mark.skipif(not library.is_loaded, reason="compares with the library")
one_of = st.sampled_from


def assert_equal(ours, native):
    torch.testing.assert_close(list(ours), list(native), rtol=0, atol=0, equal_nan=True)


@needs_library
@given(
    seed=st.integers(0, 999),
    sizes=st.tuples(st.integers(0, 3), st.integers(1, 3), one_of([0, 1, 5, 33])),
    in_runs=st.booleans(),
    options=boxes.settings,
)
def test_multiclass_nms3(seed, sizes, in_runs, options):
    images, classes, count = sizes
    shapes = (images, count), (images, classes, count)
    counts = torch.arange(images) * count // 2 if in_runs else None
    if in_runs:
        shapes = [(int(counts.sum()), classes)] * 2
    inputs = *boxes.problem(seed, *shapes, torch.float32), counts
    assert_equal(portable.MulticlassNms3(*options)(*inputs), tp.multiclass_nms3(*inputs, *options))


@needs_library
@given(
    kind=one_of([("nearest", 2), ("nearest", 3), ("linear", 1), ("bilinear", 2), ("bicubic", 2)]),
    old=st.lists(st.integers(2, 9), min_size=3, max_size=3),
    new=st.lists(st.integers(1, 12), min_size=3, max_size=3),
    scale=one_of([None, None, 0.5, 0.7, 1.01, 1.5, 1.7, 3.0]),
    placing=one_of([(False, 0), (False, 1), (True, 0)]),
    dtype=one_of([torch.float32, torch.float64]),
)
def test_resize(kind, old, new, scale, placing, dtype):
    (mode, dims), (corners, align_mode) = kind, placing
    corners &= mode != "nearest"
    x, size, scales = torch.randn(2, 2, *old[:dims], dtype=dtype), new[:dims], [scale] * dims
    size, scales = ([], scales) if scale else (size, [])
    native = library.ops.interpolate(x, size or None, scales or None, mode, corners, align_mode)
    layer = modules.Resize(
        mode, scales, corners, "linear" in mode and align_mode == 1, dims == 2, False
    )
    assert_agree(layer(x, size), native)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "is_loaded", False)
        assert_agree(layer(x, size), native)


@needs_library
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool], ids=str)
def test_unique(dtype):
    for shape, axis in [((), None), ((0, 2), None), *itertools.product([(9, 2, 2)], [None, 0, 2])]:
        x = torch.randint(-1, 2, shape).to(dtype)
        x = x.masked_fill(torch.rand(shape) < 0.1, torch.nan) if x.is_floating_point() else x
        assert_equal(portable.Unique()(x, axis), library.ops.unique(x, True, True, True, axis))


@needs_library
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64], ids=str)
def test_matrix_rank(dtype):
    factor = torch.randn(20, 5, 4, dtype=dtype) * (torch.rand(20, 1, 4) < 0.7)
    tolerances = [None, torch.tensor(0.0), torch.tensor(0.9), torch.rand(20)]
    pairs = [(None, None), *itertools.product(tolerances[1:], [None, torch.tensor(0.3)])]
    for (atol, rtol), hermitian in itertools.product(pairs, [False, True]):
        x = factor @ factor.mH if hermitian else factor
        native = tp.matrix_rank(x, hermitian=hermitian, atol=atol, rtol=rtol)
        assert torch.equal(portable.MatrixRank()(x, hermitian, atol, rtol), native)
    with pytest.raises(ValueError, match="finite"):
        portable.MatrixRank()(factor / 0, False, None, None)


@pytest.mark.parametrize("mode", ["truncated", "non-truncated"])
def test_samplers_have_the_same_distributions(mode):
    weights = torch.tensor([0.1, 0.4, 0.2, 0.3])
    rows, ps = weights.expand(20000, 4), torch.full((20000,), 0.8)
    assert fits(portable.Multinomial()(rows, 2, mode == "truncated")[:, 0], weights)
    assert fits(portable.Bernoulli()(rows[:, 0]).long(), torch.tensor([0.9, 0.1]))
    kept = torch.tensor([0, 0.4, 0.1 if mode == "truncated" else 0.2, 0.3])
    versions = [lambda *args: portable.TopPSampling()(*args, 2, mode)]
    if library.is_loaded:
        versions += [lambda *args: tp.top_p_sampling(*args, k=2, mode=mode, return_top=True)]
    for draw in versions:
        values, indices, _, top = draw(rows, ps, None)
        assert fits(indices.flatten(), kept)
        assert torch.equal(values, weights[indices])
        assert top[0].tolist() == [1, 3]
        assert fits(draw(rows, ps, ps / 3.2)[1].flatten(), kept * (weights > 0.25))
        assert (draw(rows, ps, ps)[1] == 1).all()


@pytest.mark.torchscript
@pytest.mark.parametrize("name", ["products", "ranks_and_stable_sorts", "resizing", "suppression"])
def test_programs_load_and_script_without_the_library(name, monkeypatch):
    monkeypatch.setattr(library, "is_loaded", False)
    archive = written.FOLDER / "3.0.0" / f"{name}.tar.gz"
    model = tp.jit.load(archive)
    assert "torch_paddle" not in model.code
    for each in model, torch.jit.script(model):
        for inputs, results in written.trials(archive):
            assert_agree(each(*inputs), results)


def test_they_reach_onnx(paddle, tmp_path, monkeypatch):
    from support.onnx_export import load

    def forward(x, ids):
        return [
            *paddle.unique(ids, True, True, True),
            paddle.unique(x, axis=0),
            paddle.linalg.multi_dot([x, x.t(), x]),
            paddle.bernoulli((x > 0).astype("float32")),
            paddle.multinomial(x[:, :2].abs() + 1, 2).sum(1),
        ]

    monkeypatch.setattr(library, "is_loaded", False)
    inputs = torch.randn(9, 3), torch.randint(3, (4, 2))
    model = tp.jit.load(save(wrap(forward), tmp_path, inputs))
    table = tp.onnx.translation_table()
    exported = torch.onnx.export(model, inputs, custom_translation_table=table, verbose=False)
    assert_agree(load(exported.model_proto, for_tensorrt=False)(*inputs), model(*inputs))
