"""The regions of interest of two-stage detectors.

The boxes of a batch are rows of one tensor, image after image, and a vector counts each image's.
"""

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from torch_paddle._programs.modules.quantization import round_away
from torch_paddle._programs.modules.sizes import is_exporting, smaller


def _images_of(boxes: Tensor, counts: Tensor) -> Tensor:
    if not is_exporting() and (int(counts.sum()) != boxes.size(0) or bool((counts < 0).any())):
        raise ValueError(f"jit.load: the images' numbers of boxes must add up to {boxes.size(0)}")
    rows = torch.arange(boxes.size(0), device=boxes.device)
    return (rows.unsqueeze(1) >= counts.long().cumsum(0)[:-1]).long().sum(1)


def centres_and_sizes(boxes: Tensor, margin: int) -> tuple[Tensor, Tensor]:
    """`margin` is 1 where a box includes the pixels of its far edges."""
    sizes = boxes[..., 2:] - boxes[..., :2] + margin
    return boxes[..., :2] + sizes / 2, sizes


def decoded(priors: Tensor, shifts: Tensor, log_scales: Tensor, margin: int) -> Tensor:
    centres, sizes = centres_and_sizes(priors, margin)
    centres, halves = shifts * sizes + centres, log_scales.exp() * sizes / 2
    return torch.cat([centres - halves, centres + halves - margin], -1)


class IndexedBoxes(nn.Module):
    """Puts its image's index before each box, which is how torchvision takes them."""

    def forward(self, x: Tensor, boxes: Tensor, counts: Tensor | None) -> Tensor:
        # torchvision would read beyond the batch.
        if not is_exporting() and x.size(0) != (1 if counts is None else counts.numel()):
            raise ValueError(f"jit.load: each of {x.size(0)} images needs its number of boxes")
        images = boxes.new_zeros([boxes.size(0)]) if counts is None else _images_of(boxes, counts)
        return torch.cat([images.to(x.dtype).unsqueeze(1), boxes.detach().to(x.dtype)], 1)


class Candidates(nn.Module):
    """The best anchors of each image, as boxes, with their scores and with ranks for NMS.

    A rank falls from box to box, and is 0 for one that is too small. An image with no other keeps
    one box of zeros.
    """

    def __init__(self, limit: int, min_size: float, margin: int) -> None:
        super().__init__()
        self.limit, self.min_size, self.margin = limit, max(min_size, 1.0), margin

    def forward(
        self, scores: Tensor, deltas: Tensor, image_sizes: Tensor, anchors: Tensor, spreads: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores = scores.detach().permute(0, 2, 3, 1).flatten(1)
        count = smaller(self.limit, scores.size(1)) if self.limit > 0 else scores.size(1)
        scores, best = scores.topk(count)
        deltas = torch.unflatten(deltas.detach().permute(0, 2, 3, 1), 3, [-1, 4]).flatten(1, 3)
        deltas = deltas.gather(1, best.unsqueeze(2).expand(-1, -1, 4))
        deltas = deltas * spreads.detach().reshape(-1, 4)[best]
        # A box grows by at most 1000 / 16.
        log_scales = deltas[..., 2:].clamp(max=4.135166556742356)
        boxes = decoded(
            anchors.detach().reshape(-1, 4)[best], deltas[..., :2], log_scales, self.margin
        )
        far = torch.stack([image_sizes[:, 1], image_sizes[:, 0]], 1).detach() - self.margin
        boxes = torch.minimum(boxes, far.repeat(1, 2).unsqueeze(1)).clamp(min=0.0)
        is_large = (centres_and_sizes(boxes, self.margin)[1] >= self.min_size).long().sum(2) == 2
        places = torch.arange(count, device=scores.device)
        is_kept = is_large | ((places == 0) & (is_large.long().sum(1, True) == 0))
        ranks = torch.where(is_kept, count - places, 0).to(scores.dtype)
        return (
            torch.where(is_large.unsqueeze(2), boxes, 0.0),
            torch.where(is_large, scores, 0.0),
            ranks.unsqueeze(1),
        )


class ByLevel(nn.Module):
    """Gives each level of a feature pyramid the boxes of its size.

    It returns their rows, the images' counts on each level, and each box's place among all rows.
    """

    def __init__(self, levels: range, refer_level: int, refer_scale: int, margin: int) -> None:
        super().__init__()
        self.first, self.last, self.margin = levels[0], levels[-1], margin
        self.refer_level, self.refer_scale = refer_level, refer_scale

    def forward(self, boxes: Tensor, counts: Tensor | None) -> tuple[list[Tensor], Tensor, Tensor]:
        boxes = boxes.detach()
        sides = boxes[:, 2:] - boxes[:, :2]
        sides = torch.where(sides < 0, 0.0, sides + self.margin)
        sizes = (sides[:, 0] * sides[:, 1]).sqrt() / self.refer_scale
        levels = ((sizes + 1e-6).log2() + self.refer_level).floor().long()
        known = torch.arange(self.first, self.last + 1, device=boxes.device).unsqueeze(1)
        is_on = (levels.clamp(self.first, self.last) == known).long()
        totals = is_on.sum(1, True)
        places = ((is_on.cumsum(1) + totals.cumsum(0) - totals - 1) * is_on).sum(0)
        if counts is not None:
            images = _images_of(boxes, counts).expand_as(is_on)
            totals = is_on.new_zeros([is_on.size(0), counts.size(0)]).scatter_add(1, images, is_on)
        rows = [boxes.index_select(0, each.nonzero()[:, 0]) for each in is_on.unbind()]
        return rows, totals.int(), places.int().unsqueeze(1)


class PSRoIPool(nn.Module):
    """Position-sensitive pooling. torchvision rounds a box after scaling it, and Paddle before."""

    def __init__(self, height: int, width: int, scale: float) -> None:
        super().__init__()
        self.height, self.width, self.scale = height, width, scale

    def forward(self, x: Tensor, boxes: Tensor) -> Tensor:
        top, bottom = self._bins(boxes[:, 2], boxes[:, 4], self.height, x.size(2))
        left, right = self._bins(boxes[:, 1], boxes[:, 3], self.width, x.size(3))
        top, bottom = top.unsqueeze(2), bottom.unsqueeze(2)
        left, right = left.unsqueeze(1), right.unsqueeze(1)
        # In a summed-area table, a bin's sum is a difference of four large numbers.
        table = F.pad(x.double().cumsum(2).cumsum(3), [1, 0, 1, 0])
        table = torch.unflatten(table, 1, [-1, self.height * self.width]).movedim(1, -1)
        images = boxes[:, 0].long().reshape(-1, 1, 1)
        bins = torch.arange(self.height * self.width, device=x.device).reshape(-1, self.width)
        sums = table[images, bins, bottom, right] - table[images, bins, top, right]
        sums = sums - (table[images, bins, bottom, left] - table[images, bins, top, left])
        areas = ((bottom - top) * (right - left)).clamp(min=1).unsqueeze(3)
        return (sums / areas).to(x.dtype).movedim(3, 1)

    def _bins(self, start: Tensor, end: Tensor, count: int, size: int) -> tuple[Tensor, Tensor]:
        start, end = round_away(start) * self.scale, (round_away(end) + 1) * self.scale
        step = ((end - start).clamp(min=0.1) / count).unsqueeze(1)
        edges = torch.arange(count + 1, device=start.device).to(step.dtype) * step
        edges = (edges + start.unsqueeze(1)).clamp(min=0.0).minimum(edges.new_full([], size))
        return edges[:, :-1].floor().long(), edges[:, 1:].ceil().long()
