"""torch versions of our operators, for machines without the library."""

import torch
from torch import Tensor, nn

from torch_paddle._programs.modules.sizes import is_exporting


class Bernoulli(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if is_exporting():  # onnxruntime's own operator draws with 1 - p.
            return (torch.rand_like(x) < x).to(x.dtype)
        return torch.bernoulli(x.detach())


class Multinomial(nn.Module):
    def forward(self, x: Tensor, count: int, replacement: bool) -> Tensor:
        if replacement:
            return torch.multinomial(x, count, True)
        if is_exporting():  # ONNX's own operator always replaces.
            return (x.log() - (-torch.rand_like(x).clamp(min=1e-30).log()).log()).topk(count)[1]
        if bool(((x > 0).sum(-1) < count).any()):
            raise ValueError("multinomial: a row has fewer positive weights than samples")
        return torch.multinomial(x, count)


class TopPSampling(nn.Module):
    def forward(
        self, x: Tensor, ps: Tensor, threshold: Tensor | None, k: int, mode: str
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        values, indices = x.detach().topk(x.size(1))
        shares = values.double()
        room = ps.reshape(-1, 1).double() - (shares.cumsum(1) - shares)
        kept = (room.minimum(shares) if mode == "truncated" else shares) * (room > 0)
        if threshold is not None:
            kept = kept * (values >= threshold.reshape(-1, 1))
        # The top token is drawn if none is left.
        first = kept[:, :1] + (kept.sum(1, True) == 0)
        drawn = torch.multinomial(torch.cat([first, kept[:, 1:]], 1).float(), 1, True)
        return values.gather(1, drawn), indices.gather(1, drawn), values[:, :k], indices[:, :k]


class Unique(nn.Module):
    def forward(self, x: Tensor, axis: int | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        if x.numel() == 0:
            nothing = x.new_zeros([0], dtype=torch.int64)
            return x.detach(), nothing, nothing, nothing
        x, dim = (x.detach().flatten(), 0) if axis is None else (x.detach(), axis)
        keys = x.transpose(0, dim).unsqueeze(-1).flatten(1)
        places = torch.arange(keys.size(0), device=x.device)
        if x.is_floating_point():  # NaN sorts last, and equals nothing.
            is_nan = keys.isnan()
            numbers = keys.masked_fill(is_nan, 0).flatten()
            ranks = torch.unique(numbers, return_inverse=True)[1].long().reshape_as(keys)
            serials = (places + 1) * (is_nan.sum(1) > 0)
            keys = torch.cat([ranks.masked_fill(is_nan, 2**31 - 1), serials.unsqueeze(1)], 1)
        _, inverse, counts = torch.unique(keys.long(), True, True, True, 0)
        first = torch.full_like(counts, 2**62).scatter_reduce(0, inverse, places, "amin")
        return x.index_select(dim, first), first, inverse, counts


class MatrixRank(nn.Module):
    def forward(
        self, x: Tensor, hermitian: bool, atol: Tensor | None, rtol: Tensor | None
    ) -> Tensor:
        if not bool(x.isfinite().all()):
            raise ValueError("matrix_rank: x must be finite")
        wide = x.detach().to(torch.promote_types(x.dtype, torch.float64))
        values = torch.linalg.eigvalsh(wide).abs() if hermitian else torch.linalg.svdvals(wide)
        largest = torch.cat([values, values.sum(-1, True) * 0], -1).amax(-1)
        eps = 2.0**-52 if x.dtype == wide.dtype else 2.0**-23
        limit = largest * min(eps * max(x.size(-2), x.size(-1)), 0.01)
        if atol is not None and rtol is not None:
            limit = torch.maximum(atol.double(), rtol.double() * largest)
        elif atol is not None:
            limit = torch.where(atol == 0, limit, atol.double().clamp(min=0))
        rank: Tensor = (values > limit.unsqueeze(-1)).sum(-1)
        return rank


def _areas(boxes: Tensor, margin: int) -> Tensor:
    width, height = boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1]
    return ((width + margin) * (height + margin)).masked_fill((width < 0) | (height < 0), 0)


def overlaps(a: Tensor, b: Tensor, margin: int) -> Tensor:
    """Intersection over union. It is NaN for two boxes without area."""
    width = a[..., 2].minimum(b[..., 2]) - a[..., 0].maximum(b[..., 0])
    height = a[..., 3].minimum(b[..., 3]) - a[..., 1].maximum(b[..., 1])
    common = (width + margin) * (height + margin)
    are_apart = (b[..., 0] > a[..., 2]) | (b[..., 2] < a[..., 0])
    are_apart = are_apart | (b[..., 1] > a[..., 3]) | (b[..., 3] < a[..., 1])
    return (common / (_areas(a, margin) + _areas(b, margin) - common)).masked_fill(are_apart, 0)


class MulticlassNms3(nn.Module):
    def __init__(
        self,
        score_threshold: float,
        nms_top_k: int,
        keep_top_k: int,
        nms_threshold: float,
        normalized: bool,
        nms_eta: float,
        background_label: int,
    ) -> None:
        super().__init__()
        self.score_threshold, self.nms_threshold = score_threshold, nms_threshold
        self.nms_top_k, self.keep_top_k, self.nms_eta = nms_top_k, keep_top_k, nms_eta
        self.margin, self.background_label = int(not normalized), background_label

    def forward(
        self, boxes: Tensor, scores: Tensor, rois_num: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        dtype = torch.promote_types(torch.promote_types(boxes.dtype, scores.dtype), torch.float32)
        boxes, scores = boxes.detach().to(dtype), scores.detach().to(dtype)
        rows = [boxes.new_zeros([0, 2 + boxes.size(2)])]
        indices = [boxes.new_zeros([0], dtype=torch.int64)]
        in_runs, first, classes = scores.dim() == 2, 0, scores.size(1)
        counts = [boxes.size(1) for _ in range(boxes.size(0))]
        if in_runs:
            assert rois_num is not None, "multiclass_nms3: 2-D scores need rois_num"
            counts = [int(count) for count in rois_num]
        for image, count in enumerate(counts):
            if in_runs:
                corners = boxes[first : first + count].transpose(0, 1)
                table = scores[first : first + count].t()
            else:
                corners, table = boxes[image].expand(classes, -1, -1), scores[image]
            kept = self._select(corners, table)
            kept = kept.sort()[0] if in_runs else kept
            labels, box = kept // max(count, 1), kept % max(count, 1)
            columns = [labels.to(dtype).unsqueeze(1), table[labels, box].unsqueeze(1)]
            rows.append(torch.cat([columns[0], columns[1], corners[labels, box]], 1))
            indices.append((first + box) * classes + labels if in_runs else first + box)
            first += count
        found = torch.tensor([each.size(0) for each in rows[1:]], dtype=torch.int32)
        return torch.cat(rows), torch.cat(indices).int().unsqueeze(1), found.to(boxes.device)

    def _select(self, boxes: Tensor, scores: Tensor) -> Tensor:
        """The positions in `scores` of one image's detections, by class and by falling score."""
        kept: list[int] = []
        for label in range(scores.size(0)):
            if label != self.background_label:
                chosen = self._suppress(boxes[label], scores[label])
                kept += [label * scores.size(1) + box for box in chosen]
        positions = torch.tensor(kept, dtype=torch.int64, device=scores.device)
        if self.keep_top_k < 0:
            return positions
        order = scores.flatten()[positions].sort(stable=True, descending=True)[1]
        return positions[order[: self.keep_top_k].sort()[0]]

    def _suppress(self, boxes: Tensor, scores: Tensor) -> list[int]:
        left = (scores > self.score_threshold).nonzero().flatten()
        left = left[scores[left].sort(stable=True, descending=True)[1]]
        left = left if self.nms_top_k < 0 else left[: self.nms_top_k]
        worst, threshold = boxes.new_zeros(left.shape), boxes.new_full([], self.nms_threshold)
        kept: list[int] = []
        while left.numel() > 0 and len(kept) != self.keep_top_k:
            kept.append(int(left[0]))
            if self.nms_eta < 1 and bool(threshold > 0.5):
                threshold = threshold * self.nms_eta
            shares = self._overlaps(boxes[left[1:]], boxes[left[0]])
            # NaN suppresses.
            worst = shares if len(kept) == 1 else worst[1:].maximum(shares)
            left, worst = left[1:][worst <= threshold], worst[worst <= threshold]
        return kept

    def _overlaps(self, boxes: Tensor, kept: Tensor) -> Tensor:
        return overlaps(boxes, kept, self.margin)
