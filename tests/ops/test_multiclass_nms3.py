"""multiclass_nms3 against live Paddle: the same rows, in the same order."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.boxes import problem, settings
from support.parity import assert_same, to_paddle, to_torch

import torch_paddle as tp

one_of = st.sampled_from
dtypes = one_of([torch.float32, torch.float64])


def assert_as_paddle(paddle, device, corners, scores, counts, options):
    in_paddle = (None if t is None else to_paddle(t) for t in (corners, scores, counts))
    expected = paddle._C_ops.multiclass_nms3(*in_paddle, *options)
    results = tp.multiclass_nms3(corners.to(device), scores.to(device), counts, *options)
    for result, theirs in zip(results, expected, strict=True):
        assert_same(result, to_torch(theirs))


@given(
    seed=st.integers(0, 999),
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 4), one_of([1, 5, 33, 90])),
    dtype=dtypes,
    options=settings,
)
def test_a_batch_of_images(paddle, device, seed, sizes, dtype, options):
    corners, scores = problem(seed, sizes[::2], sizes, dtype)
    assert_as_paddle(paddle, device, corners, scores.mT.contiguous().mT, None, options)


@given(
    seed=st.integers(0, 999),
    counts=st.lists(one_of([0, 1, 6, 40]), min_size=1, max_size=3).filter(any),
    classes=st.integers(1, 4),
    dtype=dtypes,
    options=settings,
)
def test_runs_of_boxes_with_corners_for_each_class(
    paddle, device, seed, counts, classes, dtype, options
):
    corners, scores = problem(seed, *[(sum(counts), classes)] * 2, dtype)
    assert_as_paddle(paddle, device, corners, scores, torch.tensor(counts).int(), options)


@pytest.mark.parametrize("keep_top_k", [-1, 300])
def test_a_detectors_sizes(paddle, device, keep_top_k):
    corners = torch.rand(1, 2000, 4) * 100
    corners[..., 2:] += corners[..., :2]
    options = 0.5, 1000, keep_top_k, 0.25, False, 1.0, -1
    assert_as_paddle(paddle, device, corners, torch.rand(1, 20, 2000), None, options)


@pytest.mark.parametrize("keep_top_k", [1, 10, 60])
@pytest.mark.parametrize("seed", range(3))
def test_crowded_boxes_reach_down_to_low_scores(paddle, device, seed, keep_top_k):
    corners, scores = problem(seed, (2, 900), (2, 30, 900), torch.float32)
    scores = scores * torch.randint(1, 200, (2, 30, 1)) / 199
    assert_as_paddle(
        paddle, device, corners, scores, None, (0.1, 99, keep_top_k, 0.0, False, 1.0, 1)
    )


def test_half_precision_and_empty_input(device):
    corners, scores = (t.to(device) for t in problem(2, (2, 9), (2, 300, 9), torch.bfloat16))
    expected = tp.multiclass_nms3(corners.float(), scores.float(), None, 0.5, -1, -1)
    torch.testing.assert_close(tp.multiclass_nms3(corners, scores, None, 0.5, -1, -1), expected)
    out, index, counts = tp.multiclass_nms3(corners[:, :0], scores[..., :0], None, 0.5, -1, -1)
    assert (out.shape, index.shape, counts.tolist()) == ((0, 6), (0, 1), [0, 0])


@pytest.mark.parametrize(
    ("shapes", "counts", "threshold", "message"),
    [
        ([(1, 3, 8), (1, 2, 3)], None, 0, r"but they are \[1, 3, 8\] and \[1, 2, 3\]"),
        ([(1, 3, 4), (1, 3, 2)], None, 0, "must be"),
        ([(3, 2, 4), (3, 2)], None, 0, "need rois_num"),
        ([(3, 2, 4), (3, 2)], [2, 2], 0, "must share out the 3 boxes"),
        ([(3, 2, 4), (3, 2)], [4, -1], 0, "must share out the 3 boxes"),
        ([(1, 3, 4), (1, 2, 3)], None, torch.nan, "must not be NaN"),
    ],
)
def test_refusals(shapes, counts, threshold, message):
    with pytest.raises(ValueError, match=f"^multiclass_nms3: .*{message}"):
        tp.multiclass_nms3(
            *map(torch.ones, shapes), counts and torch.tensor(counts), threshold, -1, -1
        )
