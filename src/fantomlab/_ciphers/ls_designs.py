"""Fantomas and Robin (Grosso, Leurent, Standaert and Varici, "LS-Designs").

The state is eight little-endian 16-bit rows. The S-box acts on columns, the L-box on rows.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fantomlab._ciphers.cipher import Cipher, Step
from fantomlab._core import Array, Bytes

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


def _fantomas_five_bit(a: Array, b: Array, c: Array, d: Array, e: Array) -> tuple[Array, ...]:
    p = c ^ (a & b)
    q = b ^ p
    u = d ^ (a & e)
    v = p ^ u
    r = a ^ (q & u)
    s = e ^ q
    return r, q ^ (v & s) ^ r, v, u, s


def _fantomas_sbox(x: Array) -> Array:
    a, b, c, d, e = _fantomas_five_bit(*x[:5])
    a, b, c = a ^ x[5], b ^ x[6], c ^ x[7]
    high = (x[5] ^ (~x[6] & x[7]) ^ a, x[6] ^ (~x[7] & x[5]) ^ b, x[7] ^ (~x[5] & x[6]) ^ c)
    return np.stack(_fantomas_five_bit(a, b, c, ~d, ~e) + high)


def _robin_four_bit(p: Array, q: Array, r: Array, s: Array) -> Array:
    u = (p & q) ^ r
    w = (q | r) ^ s
    return np.stack((u, (w & p) ^ q, w, (u & s) ^ p))


def _robin_sbox(x: Array) -> Array:
    low = x[:4] ^ _robin_four_bit(*x[4:])
    high = x[4:] ^ _robin_four_bit(*low)
    return np.concatenate((low ^ _robin_four_bit(*high), high))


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


class _Wire:
    """A truth table that notes each gate's output in `seen`."""

    def __init__(self, table: Array, seen: list[Array]) -> None:
        self._table, self._seen = table, seen
        seen.append(table)

    def __and__(self, other: "_Wire") -> "_Wire":
        return _Wire(self._table & other._table, self._seen)

    def __or__(self, other: "_Wire") -> "_Wire":
        return _Wire(self._table | other._table, self._seen)

    def __xor__(self, other: "_Wire") -> "_Wire":
        return _Wire(self._table ^ other._table, self._seen)

    def __invert__(self) -> "_Wire":
        return _Wire(self._table ^ 1, self._seen)


class LsDesign(Cipher):
    bitsliced = True

    def __init__(
        self,
        name: str,
        rounds: int,
        sbox_gates: Callable[[Array], Array],
        lbox_images: Sequence[int],
        *,
        dense_constants: bool,
    ) -> None:
        self.name = name
        self.rounds = rounds
        self._sbox_gates = sbox_gates
        self._lbox = _linear_table(lbox_images)
        self._inverse_lbox = np.argsort(self._lbox).astype(np.uint16)
        every_column = self.from_sbox_values(np.arange(256, dtype=np.uint8).reshape(16, 16))
        self.sbox = self.to_sbox_values(self._store(sbox_gates(self._load(every_column)))).ravel()
        self.sbox.flags.writeable = False
        self._inverse_sbox = np.argsort(self.sbox).astype(np.uint8)

        def add_key(state: Array, key: Array) -> Array:
            return np.asarray(state ^ key)

        self._steps = steps = [Step("round0.out", add_key, add_key)]
        for number in range(1, rounds + 1):
            constant = self._dense_constant(number) if dense_constants else self._constant(number)

            def add_constant(state: Array, _: Array, constant: Array = constant) -> Array:
                return np.asarray(state ^ constant)

            steps += [
                Step(f"round{number}.sbox_in", add_constant, add_constant),
                Step(f"round{number}.sbox_out", self._substitute, self._unsubstitute),
                Step(f"round{number}.lbox_out", self._diffuse, self._undiffuse),
                Step(f"round{number}.out", add_key, add_key),
            ]

    def to_sbox_values(self, states: Bytes) -> Bytes:
        return _transpose_bits(states, 8)

    def from_sbox_values(self, values: Bytes) -> Bytes:
        return _transpose_bits(values, 16)

    def _sbox_wires(self) -> Array:
        """(wires, 256) truth tables of the S-box's inputs and of all its gates."""
        seen: list[Array] = []
        self._sbox_gates(np.array([_Wire(np.arange(256) >> bit & 1, seen) for bit in range(8)]))
        return np.array(seen)

    def _key_from_last_round(self, round_keys: Bytes) -> Bytes:
        return round_keys

    def _constant(self, number: int) -> Array:
        rows = np.zeros((8, 1), np.uint16)
        rows[0] = self._lbox[number]
        return rows

    @staticmethod
    def _dense_constant(number: int) -> Array:
        word = _STAR_CONSTANT_STEP * (number - 1) & 0xFFFF
        return np.array([[(word << i | word >> 16 - i) & 0xFFFF] for i in range(8)], np.uint16)

    def _substitute(self, state: Array, _: Array) -> Array:
        return self._sbox_gates(state)

    def _unsubstitute(self, state: Array, _: Array) -> Array:
        columns = self.to_sbox_values(self._store(state))
        return self._load(self.from_sbox_values(self._inverse_sbox[columns]))

    def _diffuse(self, state: Array, _: Array) -> Array:
        return self._lbox.take(state)

    def _undiffuse(self, state: Array, _: Array) -> Array:
        return self._inverse_lbox.take(state)

    def _load(self, blocks: Bytes) -> Array:
        return np.ascontiguousarray(np.ascontiguousarray(blocks).view("<u2").T, np.uint16)

    def _store(self, state: Array) -> Bytes:
        return np.ascontiguousarray(state.T, "<u2").view(np.uint8)

    def _schedule(self, keys: Bytes, tweaks: Bytes) -> Array:
        return self._load(keys)


def fantomas() -> Cipher:
    return LsDesign("fantomas", 12, _fantomas_sbox, FANTOMAS_LBOX, dense_constants=False)


def robin() -> Cipher:
    return LsDesign("robin", 16, _robin_sbox, ROBIN_LBOX, dense_constants=False)


def robin_star() -> Cipher:
    return LsDesign("robin-star", 16, _robin_sbox, ROBIN_LBOX, dense_constants=True)


def fantomas_star() -> Cipher:
    """Fantomas with Robin*'s constants: this project's reading, as no vector is published."""
    return LsDesign("fantomas-star", 12, _fantomas_sbox, FANTOMAS_LBOX, dense_constants=True)
