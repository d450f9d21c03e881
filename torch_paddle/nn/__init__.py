"""Layers whose meaning in Paddle torch has no argument for."""

from torch_paddle.nn import functional
from torch_paddle.nn._modules import BatchNorm1D, BatchNorm2D, BatchNorm3D, Dropout

__all__ = ["BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "Dropout", "functional"]
