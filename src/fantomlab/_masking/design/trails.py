"""The active S-boxes of an LS-design's truncated trails, and the bounds that follow from them."""

import math
from collections.abc import Sequence

import numpy as np

from fantomlab._ciphers import FANTOMAS_LBOX, ROBIN_LBOX, get_cipher
from fantomlab._core import Array, InputError, check_choice, check_whole
from fantomlab._masking.design.criteria import differential_uniformity, linearity
from fantomlab._masking.design.trail_search import State, TrailSearch
from fantomlab._masking.graph.circuit import Circuit, circuit

_WIDEST_L_BOX = 16
_MOST_ROWS = 10
_MOST_ROUNDS = 32
_L_BOXES = {
    "fantomas": FANTOMAS_LBOX,
    "fantomas-star": FANTOMAS_LBOX,
    "robin": ROBIN_LBOX,
    "robin-star": ROBIN_LBOX,
}


class ActiveSboxes(list[int]):
    """The fewest active S-boxes of a differential trail. In every list, item 0 is for one round."""

    linear: list[int]
    """The same for linear trails, whose masks go through the inverse of L's transpose."""
    trails: list[list[State]]
    """A lightest differential trail: the rows that enter each L layer between its rounds."""
    linear_trails: list[list[State]]
    """A lightest linear trail: the masks on those rows."""
    differential_bounds: list[float] | None = None
    """No trail's probability has a higher log2. None without an S-box."""
    linear_bounds: list[float] | None = None
    """No trail's absolute correlation has a higher log2. None without an S-box."""


def active_sboxes(
    l_box: str | Sequence[int] | Array | Circuit,
    rounds: int,
    *,
    s_box: Sequence[int] | Array | None = None,
    rows: int | None = None,
) -> ActiveSboxes:
    """The least number of active S-boxes in a truncated trail, exactly, for 1 to `rounds` rounds.

    `l_box` is an LS-design's name, the image of each bit as for `Word.linear`, or a circuit from
    one word to one word, of at most 16 bits. `s_box` is a table, by default the named design's.
    The state has a row for each of its bits; without one it has `rows`, by default 8.

    >>> found = active_sboxes("robin", rounds=4)
    >>> found, found.differential_bounds
    ([1, 8, 9, 16], [-4.0, -32.0, -36.0, -64.0])
    """
    rounds = check_whole("rounds", rounds, 1, _MOST_ROUNDS)
    if isinstance(l_box, str):
        check_choice("l_box, if it is a name,", l_box, _L_BOXES)
        s_box = get_cipher(l_box).sbox if s_box is None else s_box
        l_box = _L_BOXES[l_box]
    table = _linear_table(l_box if isinstance(l_box, Circuit) else _from_images(l_box))
    substitution = None if s_box is None else _permutation(s_box)
    rows = _count_rows(rows, substitution)

    counts, trails = zip(*TrailSearch(table, rows).lightest(rounds), strict=True)
    linear, linear_trails = counts, trails
    masks = _mask_table(table)
    if not np.array_equal(masks, table):
        linear, linear_trails = zip(*TrailSearch(masks, rows).lightest(rounds), strict=True)
    found = ActiveSboxes(counts)
    found.linear, found.trails = list(linear), list(trails)
    found.linear_trails = [list(trail) for trail in linear_trails]
    if substitution is not None:
        probability = math.log2(differential_uniformity(substitution)) - rows
        correlation = math.log2(linearity(substitution)) - rows
        found.differential_bounds = [count * probability for count in counts]
        found.linear_bounds = [count * correlation for count in linear]
    return found


def _is_list(value: object) -> bool:
    return value.ndim == 1 if isinstance(value, np.ndarray) else isinstance(value, Sequence)


def _from_images(images: Sequence[int] | Array) -> Circuit:
    if not _is_list(images):
        raise InputError(f"l_box must be a name, a list of images or a circuit, not {images!r}")
    bits = check_whole("l_box's number of images, one a bit,", len(images), 1, _WIDEST_L_BOX)
    checked = [check_whole("an image in l_box", image, 0, (1 << bits) - 1) for image in images]
    return circuit(bits=bits)(lambda row: row.linear(checked))


def _linear_table(l_box: Circuit) -> Array:
    """L(x) for every x."""
    bits = check_whole("the L-box's bits", l_box.bits, 1, _WIDEST_L_BOX)
    inputs = [wire for wires in l_box._inputs.values() for wire in wires]
    if len(inputs) != 1 or [wire.bits for wire in l_box._flat.outputs] != [bits]:
        raise InputError(f"an L-box takes one word to one as wide, and {l_box.name} does not")
    words = np.arange(1 << bits)
    table = l_box.evaluate(words[:, None])[:, 0].astype(np.int64)
    lowest = words & -words
    wrong = np.flatnonzero(table != table[lowest] ^ table[words ^ lowest])
    if len(wrong):
        x, y = lowest[wrong[0]], wrong[0] ^ lowest[wrong[0]]
        raise InputError(
            f"the L-box is not linear: L({x:#x} ^ {y:#x}) is not L({x:#x}) ^ L({y:#x})"
        )
    lost = np.flatnonzero(table == 0)[1:]
    if len(lost):
        raise InputError(f"the L-box is singular: it takes {lost[0]:#x} to 0")
    return table


def _mask_table(table: Array) -> Array:
    """For every mask u, the mask v with u . x = v . L(x)."""
    words, transpose = np.arange(len(table)), np.zeros_like(table)
    bits = range(len(table).bit_length() - 1)
    for bit in bits:
        line = sum((int(table[1 << column]) >> bit & 1) << column for column in bits)
        transpose ^= (words >> bit & 1) * line
    return np.argsort(transpose)


def _permutation(s_box: Sequence[int] | Array) -> Array:
    if not _is_list(s_box) or len(s_box) not in [2 << bit for bit in range(_MOST_ROWS)]:
        raise InputError(f"s_box must be a list of 2^n entries, with n from 1 to {_MOST_ROWS}")
    entries = [check_whole("an entry of s_box", entry, 0, len(s_box) - 1) for entry in s_box]
    if len(set(entries)) < len(entries):
        raise InputError("s_box must be a permutation, or an active S-box could become inactive")
    return np.array(entries)


def _count_rows(rows: int | None, s_box: Array | None) -> int:
    bits = 8 if s_box is None else len(s_box).bit_length() - 1
    rows = bits if rows is None else check_whole("rows", rows, 1, _MOST_ROWS)
    if s_box is not None and rows != bits:
        raise InputError(f"the S-box has {bits} bits, so rows must be {bits}, not {rows}")
    return rows
