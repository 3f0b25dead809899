"""Moving bits about in circuits. A list of words is one string of bits, lowest word first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import xor

from fantomlab._masking.graph.words import Word


def xor_all(words: Iterable[Word]) -> Word:
    return reduce(xor, words)


def xor_each(left: Sequence[Word], right: Sequence[Word]) -> list[Word]:
    return [a ^ b for a, b in zip(left, right, strict=True)]


def and_pair(a: Word, b: Word, c: Word, d: Word) -> list[Word]:
    """`a & b` and `c & d`, by one product of twice the width."""
    (left,), (right,) = recut([a, c], 2 * a.bits), recut([b, d], 2 * a.bits)
    return recut([left & right], a.bits)


def recut(words: Sequence[Word], bits: int) -> list[Word]:
    """The same string in words of `bits` bits, with zeros to fill the last."""
    pieces = defaultdict(list)
    start = 0
    for word in words:
        for index in range(start // bits, (start + word.bits - 1) // bits + 1):
            offset = start - index * bits
            piece = word >> max(-offset, 0)
            pieces[index].append(
                (piece if word.bits == bits else piece.resize(bits)) << max(offset, 0)
            )
        start += word.bits
    return [xor_all(parts) for parts in pieces.values()]


def pick_bits(word: Word, sources: Iterable[int]) -> Word:
    """Bit n of the result is bit `sources[n]`. Costs a mask and a shift for each distance."""
    masks: dict[int, int] = defaultdict(int)
    for position, source in enumerate(sources):
        masks[position - source] |= 1 << source
    return xor_all(_shift(word & mask, distance) for distance, mask in masks.items())


def swap_move(word: Word, mask: int, distance: int) -> Word:
    """Exchange the bits under `mask` with those `distance` places higher."""
    difference = (word ^ word >> distance) & mask
    return word ^ difference ^ difference << distance


def swap_address_bits(words: Sequence[Word], low: int, high: int) -> list[Word]:
    """Move each bit to the place in the string whose number has these two bits exchanged."""
    bits, swapped = words[0].bits, list(words)
    down, up = 1 << low, 1 << high
    mask = sum(1 << place for place in range(bits) if place & down and not place & up)
    if up < bits:
        return [swap_move(word, mask, up - down) for word in words]
    for first in range(len(words)):
        if first * bits & up:
            continue
        if down < bits:
            second = first + up // bits
            difference = (words[second] ^ words[first] >> down) & mask >> down
            swapped[first] ^= difference << down
            swapped[second] ^= difference
        elif first * bits & down:
            second = first + (up - down) // bits
            swapped[first], swapped[second] = words[second], words[first]
    return swapped


def to_slices(words: Sequence[Word], count: int) -> list[Word]:
    """Slice b holds bit b of each cell of `count` bits. All sizes are powers of two."""
    total = len(words) * words[0].bits
    return recut(_rotate_addresses(words, -_log2(count)), total // count)


def from_slices(slices: Sequence[Word], bits: int) -> list[Word]:
    """Undo `to_slices`, in words of `bits` bits."""
    return _rotate_addresses(recut(slices, bits), _log2(len(slices)))


def _rotate_addresses(words: Sequence[Word], amount: int) -> list[Word]:
    size = _log2(len(words) * words[0].bits)
    goals = [(bit + amount) % size for bit in range(size)]
    # From the top, since a swap between two words costs half as much as one within each.
    for high in reversed(range(size)):
        while (low := goals[high]) != high:
            words = swap_address_bits(words, low, high)
            goals[high], goals[low] = goals[low], low
    return list(words)


def _shift(word: Word, left: int) -> Word:
    return word << left if left > 0 else word >> -left


def _log2(power: int) -> int:
    return power.bit_length() - 1
