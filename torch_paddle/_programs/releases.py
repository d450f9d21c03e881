"""Where releases of Paddle compute different results from the same operation.

A program means what its writer computed. The rules were found by running the releases, and
tests/importing/written/ keeps their files.
"""

from typing import NamedTuple

# The first release that wrote each version of PIR.
PIR_RELEASES = {1: (3, 0, 0), 2: (3, 1, 0), 3: (3, 2, 0), 4: (3, 3, 0)}


class Release(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    def of_pdmodel(cls, version: int, has_operator_versions: bool) -> "Release":
        """Paddle stores 0 before 1.6, and in a build from its main branch.

        The latter counts as the end of Paddle 2, which lists the versions of its operators.
        """
        if version == 0:
            return _MAIN if has_operator_versions else cls(1, 5, 0)
        return cls(version // 10**6, version // 1000 % 1000, version % 1000)

    @property
    def truncates_floor_division(self) -> bool:
        """Paddle 1.8 does, and 2.5 does not. Those between are reported to."""
        return self < (2, 5, 0)

    @property
    def truncates_remainders(self) -> bool:
        """Of integers."""
        return self < (2, 0, 0)

    @property
    def is_paddle_1(self) -> bool:
        return self < (2, 0, 0)

    @property
    def quantizes_ties_away(self) -> bool:
        """Where quantize_linear does not say how it rounds."""
        return self < (2, 3, 1)

    @property
    def lacks_scalars(self) -> bool:
        """Whether a result of shape [1] may stand for one without dimensions."""
        return self < (2, 6, 0) or self == _MAIN

    @property
    def ends_backward_slices_at_minus_one(self) -> bool:
        return self < (3, 0, 0)

    @property
    def backward_slices_miss_the_first(self) -> bool:
        """Whether an end before the first element counts as that element, which is left out."""
        return self < _MAIN

    @property
    def rounds_halves_away_from_zero(self) -> bool:
        return self < (3, 1, 0)

    @property
    def takes_close_floats_for_equal(self) -> bool:
        """Those that differ by less than 1e-8."""
        return self < (3, 1, 0)

    @property
    def sorts_the_axes_of_a_trace(self) -> bool:
        return self < (3, 1, 0)

    @property
    def has_int32_ranks(self) -> bool:
        return self < (3, 1, 0)

    @property
    def rounds_grids_away_from_zero(self) -> bool:
        return self < (3, 2, 0)

    @property
    def flattens_around_an_axis(self) -> bool:
        """In take_along_axis and put_along_axis. It shows if the index is smaller than `x`."""
        return self < (3, 3, 0)

    @property
    def has_float32_scales(self) -> bool:
        return self < (3, 3, 0)

    @property
    def takes_single_pixels_from_the_start(self) -> bool:
        """Later ones do so only in images."""
        return self < (3, 3, 0)


_MAIN = Release(2, 999, 0)
