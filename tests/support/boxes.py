"""Settings and inputs for non-maximum suppression."""

import torch
from hypothesis import strategies as st

one_of = st.sampled_from
settings = st.tuples(
    one_of([-1.0, 0.0, 0.25, 0.3, 2.0]),
    one_of([-1, 0, 1, 5, 40]),
    one_of([-1, 0, 1, 7, 100]),
    one_of([0.0, 0.25, 0.5, 0.875, 1.0]),
    st.booleans(),
    one_of([1.0, 0.875, 0.5]),
    one_of([-1, 0, 2]),
)


def problem(seed, box_shape, score_shape, dtype):
    """Coarse values make ties, and some boxes are empty, inside out or NaN."""
    generator = torch.Generator().manual_seed(seed)
    corners = torch.randint(8, (*box_shape, 4), generator=generator).to(dtype)
    corners[..., 2:] += corners[..., :2] - 1
    scores = torch.randint(-1, 9, score_shape, generator=generator).to(dtype) / 8
    for values in (corners, scores) if seed % 3 == 0 else ():
        values[torch.rand(values.shape, generator=generator) < 0.02] = torch.nan
    return corners * (0.3 if seed % 2 else 1), scores
