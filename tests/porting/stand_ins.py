"""torch layers with Paddle's meaning, where torch has no argument for it."""

import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn


class BatchNorm2D(nn.BatchNorm2d):
    """The running variance is biased, and momentum weights the old value."""

    def __init__(self, num_features, momentum=0.9, epsilon=1e-5):
        super().__init__(num_features, epsilon, momentum)
        self.num_batches_tracked = None

    def forward(self, x):
        if not self.training:
            return super().forward(x)
        variance, mean = torch.var_mean(x.detach(), (0, 2, 3), correction=0)
        self.running_mean.lerp_(mean, 1 - self.momentum)
        self.running_var.lerp_(variance, 1 - self.momentum)
        return F.batch_norm(x, None, None, self.weight, self.bias, True, 0.0, self.eps)


class Dropout(nn.Dropout):
    def __init__(self, p, mode):
        assert mode == "downscale_in_infer"
        super().__init__(p)

    def forward(self, x):
        return super().forward(x) * (1 - self.p)
