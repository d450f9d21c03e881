"""Compares torch code with its Paddle twin."""

from torch_paddle._porting.parity import assert_parity

__all__ = ["assert_parity"]
