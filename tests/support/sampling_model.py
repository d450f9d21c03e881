"""The definition of keyed samples in docs/sampling.md, written plainly and with no shared code."""

import bisect
import itertools
import math
from fractions import Fraction

import numpy as np

WORD = 2**32
MULTINOMIAL, BERNOULLI = 1, 2


def philox(key, counter):
    k0, k1 = key % WORD, key // WORD
    c0, c1, c2, c3 = (counter // WORD**i % WORD for i in range(4))
    for _ in range(10):
        (high0, low0), (high2, low2) = divmod(c0 * 0xD2511F53, WORD), divmod(c2 * 0xCD9E8D57, WORD)
        c0, c1, c2, c3 = high2 ^ c1 ^ k0, low2, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % WORD, (k1 + 0xBB67AE85) % WORD
    return c0 + c1 * WORD + c2 * WORD**2 + c3 * WORD**3


class Streams:
    def __init__(self, seed, step, operator, row):
        bits = philox(seed % 2**64, step % 2**64 + (row << 64) + (operator << 120))
        self.prefix, self.key = divmod(bits, 2**64)

    def read(self, stream, width, index):
        counter, position = divmod(index, 128 // width)
        bits = philox(self.key, counter + ((self.prefix + stream) % 2**64 << 64))
        return (bits >> (position * width)) % 2**width


def _sum_by_halves(values):
    values = np.pad(values, (0, 256 - len(values)))
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return float(values[0])


def _mass(block):
    with np.errstate(over="ignore", under="ignore"):
        total = _sum_by_halves(block)
        if math.isfinite(total):
            return Fraction(total)
        return Fraction(_sum_by_halves(block * block.dtype.type(2**-16))) * 2**16


def _exponent(mass):
    return mass.numerator.bit_length() - mass.denominator.bit_length()


def _block_shares(masses):
    count = len(masses)
    scale = Fraction(2) ** (62 - count.bit_length() - _exponent(max(masses)))
    total = sum(math.floor(mass * scale) for mass in masses)
    scale *= 2 ** (63 - (total + count).bit_length())
    return [math.floor(mass * scale) for mass in masses]


def _category_shares(block, mass):
    real = block.dtype.type
    exponent = _exponent(mass)
    factor = real((2**31 - 2**12) / float(mass / Fraction(2) ** exponent))
    with np.errstate(under="ignore"):
        return (np.ldexp(block, -exponent) * factor + real(0.5)).astype(np.int64).tolist()


def _invert(shares, bits, width):
    sums = list(itertools.accumulate(shares))
    return bisect.bisect_right(sums, bits * sums[-1] >> width)


def _sampler(weights, streams):
    blocks = [weights[i : i + 256].copy() for i in range(0, len(weights), 256)]
    masses = [_mass(block) for block in blocks]
    shares = _block_shares(masses)

    def draw(index):
        block = _invert(shares, streams.read(1, 64, index), 64)
        within = _category_shares(blocks[block], masses[block])
        return 256 * block + _invert(within, streams.read(0, 32, index), 32)

    return draw


def _skip_repeats(weights, samples, streams):
    weights = weights.copy()
    draw, drawn, repeats = _sampler(weights, streams), {}, 0
    for index in itertools.count():
        category = draw(index)
        repeats = repeats + 1 if category in drawn else 0
        drawn[category] = None
        if len(drawn) == samples:
            break
        if repeats == 4:
            weights[list(drawn)] = 0
            draw, repeats = _sampler(weights, streams), 0
    return list(drawn)


def _race(weights, samples, streams):
    def arrival(category):
        uniform = (streams.read(0, 64, category) + Fraction(1, 2)) / 2**64
        noise = -math.log(uniform) if uniform < 0.5 else -math.log1p(uniform - 1)
        return Fraction(noise) / Fraction(float(weights[category]))

    return sorted(np.flatnonzero(weights).tolist(), key=arrival)[:samples]


def multinomial(weights, samples, replacement, seed, step, row=0):
    """`weights` is one row, as float64, or as float32 for the narrower types."""
    streams = Streams(seed, step, MULTINOMIAL, row)
    if replacement or samples == 1:
        return list(map(_sampler(weights, streams), range(samples)))
    if samples <= len(weights) // 4 and samples <= max(256, len(weights) // 128):
        return _skip_repeats(weights, samples, streams)
    return _race(weights, samples, streams)


def bernoulli(probabilities, seed, step):
    streams = Streams(seed, step, BERNOULLI, 0)
    return [
        int((streams.read(0, 16, i) << 64) + streams.read(1, 64, i) < int(Fraction(p) * 2**80))
        for i, p in enumerate(probabilities)
    ]
