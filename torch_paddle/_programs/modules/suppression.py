"""The kinds of non-maximum suppression that the library has no operator for."""

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

from torch_paddle._programs.modules import portable
from torch_paddle._programs.modules.sizes import is_exporting, smaller


def _best_of_each(
    groups: Tensor, scores: Tensor, group_count: int, limit: int
) -> tuple[Tensor, Tensor]:
    """Orders items by group and by falling score. Gives their indices and ranks."""
    places = torch.arange(groups.size(0), device=groups.device)
    order = scores.sort(descending=True)[1]
    order = order[(groups[order] * groups.size(0) + places).sort()[1]]
    counts = groups.new_zeros([group_count]).scatter_add(0, groups, torch.ones_like(groups))
    ranks = places - (counts.cumsum(0) - counts)[groups[order]]
    if limit < 0:
        return order, ranks
    kept = (ranks < limit).nonzero()[:, 0]
    return order[kept], ranks[kept]


class MatrixNms(nn.Module):
    """Lowers each box's score by its overlaps with the better boxes of its class."""

    def __init__(
        self,
        score_threshold: float,
        post_threshold: float,
        nms_top_k: int,
        keep_top_k: int,
        sigma: float | None,
        normalized: bool,
        background_label: int,
    ) -> None:
        super().__init__()
        self.score_threshold, self.post_threshold = score_threshold, post_threshold
        self.nms_top_k, self.keep_top_k = nms_top_k, keep_top_k
        self.is_gaussian, self.sigma = sigma is not None, sigma or 0.0
        self.margin, self.background_label = int(not normalized), background_label

    def forward(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        batch, classes, count = scores.shape
        boxes, scores = boxes.detach().flatten(0, 1), scores.detach()
        is_object = torch.arange(classes, device=scores.device) != self.background_label
        found = ((scores > self.score_threshold) & is_object.unsqueeze(1)).nonzero()
        scores = scores[found[:, 0], found[:, 1], found[:, 2]]
        groups = found[:, 0] * classes + found[:, 1]
        order, ranks = _best_of_each(groups, scores, batch * classes, self.nms_top_k)
        found = found[order]
        indices = found[:, 0] * count + found[:, 2]
        scores = scores[order] * self._decays(boxes[indices], groups[order], ranks)
        kept = (scores > self.post_threshold).nonzero()[:, 0]
        kept = kept[_best_of_each(found[kept, 0], scores[kept], batch, self.keep_top_k)[0]]
        images, labels, indices = found[kept, 0], found[kept, 1], indices[kept]
        rows = torch.cat(
            [torch.stack([labels.to(boxes.dtype), scores[kept]], 1), boxes[indices]], 1
        )
        counts = images.new_zeros([batch]).scatter_add(0, images, torch.ones_like(images))
        return rows, indices.int().unsqueeze(1), counts.int()

    def _decays(self, boxes: Tensor, groups: Tensor, ranks: Tensor) -> Tensor:
        if is_exporting():  # It has no loop over a number that comes from the data.
            overlaps = self._overlaps(boxes, groups, ranks, boxes, groups, ranks)
            return self._least(overlaps, _largest(overlaps))
        # Blocks of rows keep the memory linear, and skip most pairs of different classes.
        decays, largest = boxes.new_ones([boxes.size(0)]), boxes.new_zeros([boxes.size(0)])
        for start in range(0, boxes.size(0), 256):
            first, end = start - int(ranks[start]), start + 256
            overlaps = self._overlaps(
                boxes[start:end],
                groups[start:end],
                ranks[start:end],
                boxes[first:end],
                groups[first:end],
                ranks[first:end],
            )
            largest[start:end] = _largest(overlaps)
            decays[start:end] = self._least(overlaps, largest[first:end])
        return decays

    def _overlaps(
        self, a: Tensor, a_groups: Tensor, a_ranks: Tensor, b: Tensor, groups: Tensor, ranks: Tensor
    ) -> Tensor:
        """Of each box of `a` with the better ones of its group in `b`. The rest is 0."""
        overlaps = portable.overlaps(a.unsqueeze(1), b, self.margin)
        counts = (a_groups.unsqueeze(1) == groups) & (a_ranks.unsqueeze(1) > ranks)
        return torch.where(counts & ~overlaps.isnan(), overlaps, 0.0)

    def _least(self, overlaps: Tensor, largest: Tensor) -> Tensor:
        """An overlap of 0 gives a factor of at least 1, or NaN, and neither counts."""
        if self.is_gaussian:
            factors = ((largest * largest - overlaps * overlaps) * self.sigma).exp()
        else:
            factors = (1 - overlaps) / (1 - largest)
        return F.pad(torch.where(factors < 1, factors, 1.0), [0, 1], value=1.0).amin(1)


def _largest(rows: Tensor) -> Tensor:
    """It is at least 0, also for a row without items."""
    return F.pad(rows, [0, 1]).amax(1)


class MarkEmpty(nn.Module):
    """Paddle 1 gives [[-1]] in place of no detections."""

    def forward(self, rows: Tensor) -> Tensor:
        is_empty = 1 - smaller(rows.size(0), 1)
        padded = F.pad(rows, [0, 0, 0, is_empty], value=-1.0)
        columns = torch.arange(rows.size(1) - is_empty * (rows.size(1) - 1), device=rows.device)
        return padded.index_select(1, columns)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _area(corners: Tensor) -> Tensor:
    return _cross(corners, corners.roll(-1, -2)).sum(-1).abs() / 2


def _common_area(a: Tensor, b: Tensor) -> Tensor:
    """Cuts the plane at every corner and crossing, so that each strip holds only trapezoids."""
    starts = torch.cat([a, b], 1)
    edges = torch.cat([a.roll(-1, 1), b.roll(-1, 1)], 1) - starts
    pairs = torch.triu_indices(edges.size(1), edges.size(1), 1, device=a.device)
    first, second = pairs[0], pairs[1]
    along = _cross(starts[:, second] - starts[:, first], edges[:, second])
    along = (along / _cross(edges[:, first], edges[:, second])).nan_to_num().clamp(0, 1)
    cuts = torch.cat([starts[..., 0], starts[:, first, 0] + along * edges[:, first, 0]], 1).sort()[
        0
    ]
    middles = (cuts[:, 1:] + cuts[:, :-1]).unsqueeze(2) / 2
    x, y = starts[:, None, :, 0], starts[:, None, :, 1]
    ends = torch.cat([a.roll(-1, 1), b.roll(-1, 1)], 1)[:, None, :, 0]
    spans = (x < middles) != (ends < middles)
    slopes = (edges[..., 1] / edges[..., 0]).unsqueeze(1)
    heights, order = torch.where(spans, y + (middles - x) * slopes, 0.0).sort()
    spans, is_of_a = spans.gather(2, order), order < a.size(1)
    # A point is inside a polygon if an odd number of its edges pass below it.
    is_inside = ((spans & is_of_a).cumsum(2) % 2) * ((spans & ~is_of_a).cumsum(2) % 2)
    return ((heights.diff() * is_inside[..., :-1]).sum(2) * cuts.diff()).sum(1)


class PolygonNms(portable.MulticlassNms3):
    """For boxes that are given by their corners, as rotated ones are."""

    def _overlaps(self, boxes: Tensor, kept: Tensor) -> Tensor:
        a, b = torch.unflatten(boxes, 1, [-1, 2]), kept.reshape(-1, 2)
        near = ((a.amin(1) < b.amax(0)) & (a.amax(1) > b.amin(0))).all(1).nonzero()[:, 0]
        overlaps = boxes.new_zeros([boxes.size(0)])
        if near.numel() > 0:
            a, b = a[near].double(), b.double()
            common, areas, area = _common_area(a, b.expand_as(a)), _area(a), _area(b)
            shares = torch.where(common * areas * area == 0, 0.0, common / (areas + area - common))
            overlaps[near] = shares.to(boxes.dtype)
        return overlaps
