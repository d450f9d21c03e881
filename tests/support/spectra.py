"""Matrices with planted singular values, and the rank that a float64 SVD gives them."""

import torch

# Each maps a length to singular values, of which the largest is 1.
SPECTRA = {
    "full": lambda n: torch.linspace(1, 0.5, n),
    "graded": lambda n: torch.logspace(0, -18, n, dtype=torch.float64),
    "clustered": lambda n: (1 - 1e-6 * torch.arange(n)) * 1e-2 ** (torch.arange(n) * 3 // n),
    "repeated": lambda n: torch.where(torch.arange(n) <= n // 2, 1, 1e-4),
    "singular": lambda n: (torch.arange(n) <= n // 2) * 1.0,
}


def wide(dtype):
    return torch.complex128 if dtype.is_complex else torch.float64


def _orthonormal(count, rows, columns, dtype):
    return torch.linalg.qr(torch.randn(count, rows, columns, dtype=wide(dtype))).Q


def planted(spectrum, count, rows, columns, dtype, hermitian=False):
    """In float64 or complex128, to be scaled before it is rounded to `dtype`."""
    length = min(rows, columns)
    values = SPECTRA[spectrum](length).double()
    left = _orthonormal(count, rows, length, dtype)
    if hermitian:
        return left * (values * (-1) ** torch.arange(length)) @ left.mH
    return left * values @ _orthonormal(count, columns, length, dtype).mH


def rank_bounds(x, atol=0.0, rtol=None):
    """The lowest and highest rank that moving each singular value by a rounding could give."""
    eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    x = x.cpu().to(wide(x.dtype))
    # Brought near 1 by an exact factor, so that the reference cannot overflow or underflow.
    parts = torch.view_as_real(x.resolve_conj()).flatten(-2) if x.is_complex() else x
    scale = 2.0 ** -parts.abs().amax((-2, -1)).frexp().exponent.clamp(-1000, 1000).double()
    values = torch.linalg.svdvals(x * scale[..., None, None])
    size, largest = max(x.shape[-2:]), values[..., :1]
    relative = (eps * size if atol == 0 else 0) if rtol is None else rtol
    threshold = torch.maximum(atol * scale[..., None], relative * largest)
    rounding = eps * largest * size**0.5
    return (values > threshold + rounding).sum(-1), (values > threshold - rounding).sum(-1)
