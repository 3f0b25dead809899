"""Fantomas and Robin (Grosso, Leurent, Standaert and Varici, "LS-Designs").

The state is eight little-endian 16-bit rows. The S-box acts on columns, the L-box on rows.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fantomlab._ciphers.cipher import Cipher, CipherStep
from fantomlab._ciphers.ls_gates import fantomas_sbox, robin_sbox
from fantomlab._core import Array, Bytes, as_bytes

# The image of each bit of a row, bit 0 first.
FANTOMAS_LBOX = (
    *(0xBFFF, 0x6E90, 0x4137, 0xD548, 0x5296, 0xD183, 0xC2B1, 0x496C),
    *(0x74C2, 0xD324, 0xCE28, 0x6856, 0xE489, 0x6839, 0x5E44, 0x614B),
)
ROBIN_LBOX = (
    *(0xFFFE, 0xCCC1, 0xAAA1, 0x9991, 0x6689, 0x5585, 0x3383, 0x007F),
    *(0xE069, 0xD055, 0xB033, 0x700F, 0x0E69, 0x0D55, 0x0B33, 0x070F),
)
_STAR_CONSTANT_STEP = 2199
_FAMILIES = {
    "fantomas": (12, fantomas_sbox, FANTOMAS_LBOX),
    "robin": (16, robin_sbox, ROBIN_LBOX),
}
"""Rounds, S-box and L-box. The variant NAME-star has denser round constants."""


def _add_constant(constant: Array, state: Array, _: Array) -> Array:
    return np.asarray(state ^ constant)


def _linear_table(images: Sequence[int]) -> Array:
    table = np.zeros(1, np.uint16)
    for image in images:
        table = np.concatenate((table, table ^ np.uint16(image)))
    return table


def _transpose_bits(data: Bytes, lines: int) -> Bytes:
    """Each block is a bit matrix of `lines` lines; give its transpose."""
    bits = np.unpackbits(data, axis=-1, bitorder="little")
    matrix = bits.reshape(*data.shape[:-1], lines, 128 // lines)
    return np.packbits(matrix.swapaxes(-1, -2).reshape(bits.shape), axis=-1, bitorder="little")


class _TruthTable:
    """A truth table that notes each gate's output in `seen`."""

    def __init__(self, table: Array, seen: list[Array]) -> None:
        self._table, self._seen = table, seen
        seen.append(table)

    def __and__(self, other: "_TruthTable") -> "_TruthTable":
        return _TruthTable(self._table & other._table, self._seen)

    def __or__(self, other: "_TruthTable") -> "_TruthTable":
        return _TruthTable(self._table | other._table, self._seen)

    def __xor__(self, other: "_TruthTable") -> "_TruthTable":
        return _TruthTable(self._table ^ other._table, self._seen)

    def __invert__(self) -> "_TruthTable":
        return _TruthTable(self._table ^ 1, self._seen)


class LsDesign(Cipher):
    bitsliced = True

    def __init__(self, name: str) -> None:
        """Fantomas* is Fantomas with Robin*'s constants: our reading; no vector is published."""
        self.name = name
        self.rounds, self._sbox_gates, lbox_images = _FAMILIES[name.removesuffix("-star")]
        self._lbox = _linear_table(lbox_images)
        every_column = self.from_sbox_values(np.arange(256, dtype=np.uint8).reshape(16, 16))
        substituted = self._substitute(self._load(every_column))
        self.sbox = self.to_sbox_values(self._store(substituted)).ravel()
        self.sbox.flags.writeable = False
        self._inverse_sbox = np.argsort(self.sbox).astype(np.uint8)

        self._constants = np.array([self._constant(n + 1) for n in range(self.rounds)], np.uint16)
        inverse_lbox = np.argsort(self._lbox).astype(np.uint16)
        self._steps = steps = [CipherStep("round0.out", np.bitwise_xor, np.bitwise_xor)]
        for number in range(1, self.rounds + 1):
            stage = f"round{number}."
            add_constant = partial(_add_constant, self._constants[number - 1, :, None])
            steps += [
                CipherStep(stage + "sbox_in", add_constant, add_constant),
                CipherStep(
                    stage + "sbox_out", lambda s, _: self._substitute(s), self._unsubstitute
                ),
                CipherStep(
                    stage + "lbox_out",
                    lambda s, _: self._lbox.take(s),
                    lambda s, _: inverse_lbox.take(s),
                ),
                CipherStep(stage + "out", np.bitwise_xor, np.bitwise_xor),
            ]

    def to_sbox_values(self, states: Bytes) -> Bytes:
        return _transpose_bits(as_bytes(states, "states", self.block_size), 8)

    def from_sbox_values(self, values: Bytes) -> Bytes:
        return _transpose_bits(as_bytes(values, "values", self.block_size), 16)

    def _key_from_last_round(self, round_keys: Bytes, rest: Bytes) -> Bytes:
        return round_keys

    def _constant(self, number: int) -> list[int]:
        if self.name.endswith("-star"):
            word = _STAR_CONSTANT_STEP * (number - 1) & 0xFFFF
            return [(word << i | word >> 16 - i) & 0xFFFF for i in range(8)]
        return [int(self._lbox[number])] + [0] * 7

    def _substitute(self, state: Array) -> Array:
        return np.array(self._sbox_gates(tuple(state)))

    def _unsubstitute(self, state: Array, _: Array) -> Array:
        columns = self.to_sbox_values(self._store(state))
        return self._load(self.from_sbox_values(self._inverse_sbox[columns]))

    def _load(self, blocks: Bytes) -> Array:
        return np.ascontiguousarray(np.ascontiguousarray(blocks).view("<u2").T, np.uint16)

    def _store(self, state: Array) -> Bytes:
        return np.ascontiguousarray(state.T, "<u2").view(np.uint8)

    def _schedule(self, keys: Bytes, tweaks: Bytes) -> Array:
        return self._load(keys)


def sbox_wires(cipher: LsDesign) -> Array:
    """(wires, 256) truth tables of the S-box's inputs and of all its gates."""
    seen: list[Array] = []
    cipher._sbox_gates(tuple(_TruthTable(np.arange(256) >> bit & 1, seen) for bit in range(8)))
    return np.array(seen)
