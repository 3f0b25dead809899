"""From the possible table indices of an LS-design's first and last L layers to its key.

After section 3.2 of Cruz, Guimarães and Aranha's paper on implementing Fantomas. The last layer's
input x gives each key row as C xor L(x); the first layer's gives each key column as P xor the
inverse S-box of x, with the round constant. Rows and columns then sieve each other.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from fantomlab._ciphers import Cipher
from fantomlab._core import Array, Bytes

ROWS, COLUMNS, KEY_BITS = 8, 16, 128

_ROW_VALUES = np.arange(1 << COLUMNS, dtype=np.uint16)
_COLUMN_VALUES = np.arange(1 << ROWS, dtype=np.uint8)
_PAIRS_A_PASS = 1 << 18
_MOST_PAIRS_COUNTED = 1 << 26
_MOST_KEYS_COUNTED = 1 << 21
_NO_ROWS = np.zeros((1, 2, COLUMNS), np.uint8)
"""The start of every key. One in the making is held twice: by columns, and as its bytes."""


def rows_of(blocks: Bytes) -> Array:
    """(..., 16) bytes as (..., 8) rows."""
    return np.ascontiguousarray(blocks).view("<u2")


@cache
def l_box_of(cipher: Cipher) -> Array:
    """The L-box as a table of every row."""
    states, key = _ROW_VALUES.astype("<u2").view(np.uint8).reshape(-1, 16), bytes(16)
    blocks = cipher.plaintexts_for("round1.sbox_out", states, key)
    return rows_of(cipher.intermediate("round1.lbox_out", blocks, key)).ravel()


class KeySieve:
    """The values that each row and each column of the key can still have.

    An observation is (8, 65536) booleans: the values that each row of a layer's input could have.
    """

    def __init__(self, cipher: Cipher) -> None:
        self._cipher, self._l_box = cipher, l_box_of(cipher)
        self.rows = np.ones((ROWS, 1 << COLUMNS), bool)
        self.columns = np.ones((COLUMNS, 1 << ROWS), bool)

    def see_last_round(self, possible: Array, ciphertext: Bytes) -> None:
        for row, value in enumerate(rows_of(ciphertext)):
            self.rows[row, self._l_box[~possible[row]] ^ value] = False

    def see_first_round(self, possible: Array, plaintext: Bytes) -> None:
        cipher = self._cipher
        seen = [_ROW_VALUES[row] for row in possible]
        ones = np.array([np.bitwise_and.reduce(values) for values in seen], "<u2")
        zeros = np.array([np.bitwise_and.reduce(~values) for values in seen], "<u2")
        known, bits = (cipher.to_sbox_values(rows.view(np.uint8)) for rows in (ones | zeros, ones))
        inputs = cipher.to_sbox_values(cipher.intermediate("round1.sbox_in", plaintext, bytes(16)))
        outputs = cipher.sbox[inputs[:, None] ^ _COLUMN_VALUES]
        self.columns &= outputs & known[:, None] == bits[:, None]

    @property
    def last_round_bits(self) -> float:
        return _bits_learned(math.prod(self.rows.sum(axis=1).tolist()))

    @property
    def first_round_bits(self) -> float:
        return _bits_learned(math.prod(self.columns.sum(axis=1).tolist()))

    def admits(self, key: Bytes) -> bool:
        columns = self.columns[np.arange(COLUMNS), self._cipher.to_sbox_values(key)]
        return bool(columns.all() and self.rows[np.arange(ROWS), rows_of(key)].all())


class KeySpace:
    """The keys that pass a sieve, built up row by row."""

    def __init__(self, sieve: KeySieve) -> None:
        self._rows, self._columns = _agree(sieve.rows, sieve.columns)

    def size(self) -> int:
        """How many keys are left: exactly if they are few, and otherwise at most."""
        counts = [len(values) for values in self._rows]
        most = min(math.prod(counts), math.prod(self._columns.sum(axis=1).tolist()))
        keys = _NO_ROWS
        for row, count in enumerate(counts):
            if not most or len(keys) * count > _MOST_PAIRS_COUNTED:
                break
            parts, found = [], 0
            for part in self._extend(keys, row):
                parts.append(part)
                found += len(part)
                if found > _MOST_KEYS_COUNTED:
                    return most
            keys = np.concatenate(parts)
            most = min(most, len(keys) * math.prod(counts[row + 1 :]))
        return most

    def candidates(self, starts: Bytes = _NO_ROWS, row: int = 0) -> Iterator[Bytes]:
        """Every key that is left, as (some, 16) bytes."""
        for longer in self._extend(starts, row):
            if row < ROWS - 1:
                yield from self.candidates(longer, row + 1)
            elif len(longer):
                yield longer[:, 1]

    def _extend(self, starts: Bytes, row: int) -> Iterator[Bytes]:
        """Add a row, in every way that the columns allow, to keys that have the rows before it."""
        values, places = self._rows[row], np.arange(COLUMNS)
        # Whether a column can start with these bits.
        viable = self._columns.reshape(COLUMNS, -1, 2 << row).any(axis=1)
        additions = np.zeros((len(values), 2, COLUMNS), np.uint8)
        additions[:, 0] = (values[:, None] >> places & 1) << row
        additions[:, 1].view("<u2")[:, row] = values
        step = max(1, _PAIRS_A_PASS // max(len(values), 1))
        for first in range(0, len(starts), step):
            some = starts[first : first + step]
            no_zero, no_one = (
                rows_of(np.packbits(~viable[places, some[:, 0] | bit << row], 1, bitorder="little"))
                for bit in (0, 1)
            )
            kept, chosen = np.nonzero(~values & no_zero | values & no_one == 0)
            yield some.take(kept, axis=0) | additions.take(chosen, axis=0)


def _agree(rows: Array, columns: Array) -> tuple[list[Array], Array]:
    """Drop row and column values that contradict a key bit which the other side has settled."""
    values, columns = [_ROW_VALUES[row] for row in rows], columns.copy()
    while True:
        before = sum(map(len, values))
        for row, column in np.ndindex(ROWS, COLUMNS):
            in_row, in_column = values[row] >> column & 1, _COLUMN_VALUES >> row & 1
            for bit in (0, 1):
                if not (in_row == bit).any():
                    columns[column, in_column == bit] = False
                if not columns[column, in_column == bit].any():
                    values[row], in_row = values[row][in_row != bit], in_row[in_row != bit]
        if sum(map(len, values)) == before:
            return values, columns


def _bits_learned(keys_left: int) -> float:
    return KEY_BITS - math.log2(keys_left) if keys_left else 0.0
