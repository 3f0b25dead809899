"""The dynamic programme of elastic alignment. Nothing here checks bounds.

Cell (i, j) holds the least cost of pairing the first i samples of the reference with the first j of
the trace. The cells of one antidiagonal, i + j = t, do not depend on each other, so they are
computed as one vector. Place k of it has the shift j - i = 2 * k - reach + t % 2; reach is even.
"""

from functools import partial

import numpy as np

from fantomlab._analysis.sums.kernels import compiled
from fantomlab._core import Array, cached_kernel

_NEVER = np.float32(1e30)
_IN_GAP, _STAYS_IN_GAP, _SKIPS_TRACE = 1, 2, 4
# Counting the references of each slice would take longer than a narrow band's cells do.
_without_allocation = partial(cached_kernel, nogil=True, fastmath={"contract"}, _nrt=False)


@_without_allocation
def _antidiagonal(
    best: Array,
    gapped: Array,
    beside: Array,
    moves: Array,
    mean: Array,
    weight: Array,
    toll: Array,
    sample: Array,
    rarity: Array,
    penalty: np.float32,
    cap: np.float32,
) -> None:
    """`best` is the least cost of each cell, and `gapped` the least with a gap open there."""
    one = np.uint64(1)
    for k in range(np.uint64(len(moves))):
        miss = sample[k] - mean[k]
        paired = best[k] + (min(weight[k] * miss * miss, cap) + toll[k] - rarity[k])
        gap = min(beside[k], beside[k + one])
        opened = paired + penalty
        moves[k] = (
            _IN_GAP * (gap < paired)
            | _STAYS_IN_GAP * (gap < opened)
            | _SKIPS_TRACE * (beside[k] < beside[k + one])
        )
        best[k] = min(gap, paired)
        gapped[k] = min(gap, opened)


@_without_allocation
def _sweep(
    model: Array, trace: Array, moves: Array, best: Array, gapped: Array, penalty: float, cap: float
) -> int:
    """Fill `moves`, and give the shift at which the cheapest path ends.

    `model` runs backwards, and both it and `trace` have half a band of margin at each end.
    """
    last, band = moves.shape[0] - 1, moves.shape[1]
    half = band // 2
    best[0, half], gapped[0, half + 1] = 0, penalty
    for t in range(1, last + 1):
        odd, i, j = t % 2, last // 2 - t // 2, (t + 1) // 2
        _antidiagonal(
            best[odd],
            gapped[odd, 1:],
            gapped[1 - odd, odd:],
            moves[t],
            model[0, i:],
            model[1, i:],
            model[2, i:],
            trace[0, j:],
            trace[1, j:],
            np.float32(penalty),
            np.float32(cap),
        )
    # Of equal paths, the one that ends nearest wins.
    end = half
    for k in range(band):
        if (best[0, k], abs(k - half)) < (best[0, end], abs(end - half)):
            end = k
    return 2 * (end - half)


@compiled
def _stretch(rows: Array, first: int, count: int, step: int, outside: np.float32) -> Array:
    """`count` columns from `first`. Beyond the ends, the last row is `outside`."""
    out = np.zeros((len(rows), count), np.float32)
    for place in range(count):
        column = first + step * place
        if 0 <= column < rows.shape[1]:
            for row in range(len(rows)):
                out[row, place] = rows[row, column]
        else:
            out[len(rows) - 1, place] = outside
    return out


@compiled
def pair_samples(
    model: Array, trace: Array, reach: int, block: int, penalty: float, cap: float
) -> Array:
    """For each sample of the reference, the number of its partner in the trace, or -1.

    `model` has the rows mean, weight and toll, and `trace` the rows sample and rarity. A pair costs
    min(weight * (sample - mean)^2, cap) + toll - rarity, and a gap of any length `penalty`.
    At most `block` samples are paired at a time, around the shift at which the block before ended.
    """
    half = (reach + 1) // 2
    band, size, length = 2 * half + 1, model.shape[1], trace.shape[1]
    partners = np.full(size, -1, np.int64)
    room = np.empty((2 * min(block, max(size, length)) + 1, band), np.uint8)
    row = column = 0
    while row < size and column < length:
        left = min(max(size - row, length - column), min(size - row, length - column) + half)
        span = min(block, left)
        # A path is unsure of its end, so the next block does the last quarter again.
        settled = 2 * span if span == left else 3 * span // 2
        moves = room[: 2 * span + 1]
        shift = _sweep(
            _stretch(model, row + span + half - 1, span + band, -1, _NEVER),
            _stretch(trace, column - half - 1, span + band, 1, -_NEVER),
            moves,
            np.full((2, band), _NEVER, np.float32),
            np.full((2, band + 2), _NEVER, np.float32),
            penalty,
            cap,
        )
        t, test, rows, columns = 2 * span, _IN_GAP, 0, 0
        while t > 0:
            i, j = (t - shift) // 2, (t + shift) // 2
            if t <= settled and rows + columns == 0:
                rows, columns = i, j
            move = moves[t, half + (shift >> 1)]
            if move & test:
                shift += -1 if move & _SKIPS_TRACE else 1
                t, test = t - 1, _STAYS_IN_GAP
            else:
                if t <= settled:
                    partners[row + i - 1] = column + j - 1
                t, test = t - 2, _IN_GAP
        if span == left:
            break
        row, column = row + rows, column + columns
    return partners
