"""A two-stage detector as a whole, and what Paddle's own operators cannot show."""

import sys

import pytest
import torch
from support import output_of
from support.programs import assert_agree, predictor, save, wrap

import torch_paddle as tp
from importing import written


@pytest.fixture(scope="module")
def two_stages(paddle, tmp_path_factory):
    nn, ops = paddle.nn, paddle.vision.ops
    paddle.seed(0)
    trunk, rpn, head = nn.Conv2D(3, 4, 4, 4), nn.Conv2D(4, 5, 1), nn.Linear(16, 3)
    corners = torch.cartesian_prod(torch.arange(6.0), torch.arange(6.0)).flip(1) * 4
    anchors = torch.cat([corners, corners + 12], 1).reshape(6, 6, 1, 4).numpy()

    def forward(image, size):
        features, boxes = trunk(image), paddle.to_tensor(anchors)
        scores, deltas = paddle.split(rpn(features), [1, 4], 1)
        # Paddle's gradient of roi_align is wrong for a box that is less than a pixel wide.
        rois, _, counts = ops.generate_proposals(
            scores, deltas, size, boxes, boxes * 0 + 0.2, 30, 20, 0.3, 8.0, return_rois_num=True
        )
        levels, order, counts_by_level = ops.distribute_fpn_proposals(
            rois, 2, 3, 3, 12, False, counts
        )
        maps = [features, nn.functional.max_pool2d(features, 2)]
        pooled = [
            ops.roi_align(x, boxes, each, 2, scale)
            for x, boxes, each, scale in zip(
                maps, levels, counts_by_level, [0.25, 0.125], strict=True
            )
        ]
        return head(paddle.gather(paddle.concat(pooled), order).flatten(1)), rois, counts

    torch.manual_seed(0)
    inputs = [torch.randn(3, 3, 24, 24), torch.tensor([[24.0, 24], [12, 24], [24, 15]])]
    net = wrap(forward, trunk=trunk, rpn=rpn, head=head)
    return save(net, tmp_path_factory.mktemp("two_stages"), inputs, (0,)), inputs, net


def test_each_image_of_a_batch_gets_its_own_result(two_stages):
    folder, inputs, _ = two_stages
    alone = [predictor(folder)(*(x[n : n + 1] for x in inputs)) for n in range(3)]
    found = tp.jit.load(folder)(*inputs)
    assert len(set(found[2].tolist())) > 1
    assert_agree(found, [torch.cat(parts) for parts in zip(*alone, strict=True)])


def test_it_trains_through_its_roi_head(paddle, two_stages):
    folder, inputs, net = two_stages
    model = tp.jit.load(folder).train()
    model(*inputs)[0].square().sum().backward()
    net.call(*(paddle.to_tensor(x.numpy()) for x in inputs))[0].square().sum().backward()
    ours = [p.grad for p in model.parameters() if p.grad is not None]
    theirs = [
        net.trunk.weight.grad,
        net.trunk.bias.grad,
        net.head.weight.grad.T,
        net.head.bias.grad,
    ]
    assert_agree(ours, [torch.from_numpy(each.numpy()) for each in theirs])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_its_boxes_have_at_least_single_precision(two_stages, dtype):
    folder, (image, size), _ = two_stages
    scores, boxes, counts = tp.jit.load(folder).to(dtype)(image.to(dtype), size.to(dtype))
    assert (scores.dtype, boxes.dtype) == (dtype, torch.promote_types(dtype, torch.float32))
    assert len(scores) == len(boxes) == counts.sum()


def test_without_torchvision_the_error_has_the_command(two_stages):
    script = """
import sys
sys.modules["torchvision"] = None
import torch_paddle as tp
try:
    tp.jit.load(sys.argv[1])
except NotImplementedError as error:
    print(error, type(tp.jit.load(sys.argv[1], outputs=error.cut)).__name__)
"""
    printed = output_of(sys.executable, "-c", script, two_stages[0])
    assert (
        'roi_align without a working torchvision: pip install "torch_paddle[vision]" (2x)'
        in printed
    )
    assert printed.strip().endswith("GraphModule")


@pytest.fixture(scope="module")
def aligning(paddle, tmp_path_factory):
    inputs = [torch.ones(2, 1, 4, 4), torch.zeros(3, 4), torch.tensor([1, 2], dtype=torch.int32)]
    net = wrap(lambda *inputs: paddle.vision.ops.roi_align(*inputs, 2))
    return tp.jit.load(save(net, tmp_path_factory.mktemp("aligning"), inputs, (0,))), inputs


def test_a_box_without_area_pools_zeros(aligning):
    """Paddle divides by its 0 samples, and gives NaN."""
    model, inputs = aligning
    assert_agree(model(*inputs), torch.zeros(3, 1, 2, 2))


@pytest.mark.parametrize("counts", [[1, 1], [4, -1], [1, 1, 1], [3]])
def test_counts_that_do_not_fit_are_refused(aligning, counts):
    model, (x, boxes, _) = aligning
    with pytest.raises(ValueError, match=r"numbers? of boxes"):
        model(x, boxes, torch.tensor(counts))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_deformable_convolution_takes_half_precision(dtype):
    archive = written.FOLDER / "2.6.2" / "deformable_convolution.tar.gz"
    inputs, (expected, *_) = written.trials(archive)[0]
    found = tp.jit.load(archive).to(dtype)(*(x.to(dtype) for x in inputs))[0]
    assert found.dtype == dtype
    assert (found - expected).norm() < 4 * torch.finfo(dtype).eps * expected.norm()
