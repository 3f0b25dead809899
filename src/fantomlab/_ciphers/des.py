"""DES (FIPS 46-3). The state is one 64-bit word a block, with the left half on top.

What the S-boxes read and write is a word too, with a byte for each S-box.
"""

from functools import partial

import numpy as np

from fantomlab._ciphers.bits import Wiring, from_words, to_words
from fantomlab._ciphers.cipher import Cipher, CipherStep, Transform
from fantomlab._ciphers.ends import End
from fantomlab._core import Array, Bytes, BytesLike, InputError

# The standard's tables. It counts bits from 1.
_SBOX_ROWS = (
    "e4d12fb83a6c5907 0f74e2d1a6cb9538 41e8d62bfc973a50 fc8249175b3ea06d",
    "f18e6b34972dc05a 3d47f28ec01a69b5 0e7ba4d158c6932f d8a13f42b67c05e9",
    "a09e63f51dc7b428 d709346a285ecbf1 d6498f30b12c5ae7 1ad069874fe3b52c",
    "7de3069a1285bc4f d8b56f03472c1ae9 a690cb7df13e5284 3f06a1d8945bc72e",
    "2c417ab6853fd0e9 eb2c47d150fa3986 421bad78f9c5630e b8c71e2d6f09a453",
    "c1af92680d34e75b af427c9561de0b38 9ef528c3704a1db6 432c95fabe17608d",
    "4b2ef08d3c975a61 d0b7491ae35c2f86 14bdc37eaf680592 6bd814a7950fe23c",
    "d2846fb1a93e50c7 1fd8a374c56b0e92 7b419ce206adf358 21e74a8dfc90356b",
)
_P = (
    *(16, 7, 20, 21, 29, 12, 28, 17, 1, 15, 23, 26, 5, 18, 31, 10),
    *(2, 8, 24, 14, 32, 27, 3, 9, 19, 13, 30, 6, 22, 11, 4, 25),
)
_PC1 = (
    *(57, 49, 41, 33, 25, 17, 9, 1, 58, 50, 42, 34, 26, 18),
    *(10, 2, 59, 51, 43, 35, 27, 19, 11, 3, 60, 52, 44, 36),
    *(63, 55, 47, 39, 31, 23, 15, 7, 62, 54, 46, 38, 30, 22),
    *(14, 6, 61, 53, 45, 37, 29, 21, 13, 5, 28, 20, 12, 4),
)
_PC2 = (
    *(14, 17, 11, 24, 1, 5, 3, 28, 15, 6, 21, 10, 23, 19, 12, 4, 26, 8, 16, 7, 27, 20, 13, 2),
    *(41, 52, 31, 37, 47, 55, 30, 40, 51, 45, 33, 48, 44, 49, 39, 56, 34, 53, 46, 42, 50, 36),
    *(29, 32),
)
_SHIFTS = (1, 1, 2, 2, 2, 2, 2, 2, 1, 2, 2, 2, 2, 2, 2, 1)
_KEY_BITS = np.array(_PC1) - 1


def _make_sboxes() -> Bytes:
    rows = [[[int(digit, 16) for digit in row] for row in box.split()] for box in _SBOX_ROWS]
    inputs = np.arange(64)
    tables = np.array(rows, np.uint8)[:, inputs >> 4 & 2 | inputs & 1, inputs >> 1 & 15]
    tables.flags.writeable = False
    return tables


def _into_bytes(sources: Array) -> Wiring:
    """Eight groups of bits, each at the low end of a byte."""
    groups = sources.reshape(8, -1)
    return Wiring(np.pad(groups, ((0, 0), (8 - groups.shape[1], 0)), constant_values=-1).ravel())


def _round_key(shift: int) -> Wiring:
    halves = np.roll(_KEY_BITS.reshape(2, 28), -shift, axis=1)
    return _into_bytes(halves.ravel()[np.array(_PC2) - 1])


_SBOXES = _make_sboxes()
_INITIAL = Wiring((np.array([1, 3, 5, 7, 0, 2, 4, 6])[:, None] + np.arange(56, -1, -8)).ravel())
_FINAL = _INITIAL.inverse()
_EXPAND = _into_bytes(32 + (4 * np.arange(8)[:, None] + np.arange(-1, 5)) % 32)
_UNPERMUTE = _into_bytes(32 + np.argsort(_P))
_PERMUTE = _UNPERMUTE.inverse()
_ROUND_KEYS = [_round_key(shift) for shift in np.cumsum(_SHIFTS)]


def _swap(state: Array) -> Array:
    return np.asarray(state << 32 | state >> 32)


def _sbox_in(index: int, state: Array, round_keys: Array) -> Array:
    return np.asarray(_EXPAND(state) ^ round_keys[index])


def _sbox_out(index: int, state: Array, round_keys: Array) -> Array:
    inputs = from_words(_sbox_in(index, state, round_keys))
    return to_words(_SBOXES.take(inputs + np.arange(0, 512, 64, dtype=np.uint16)))


def _round(index: int, state: Array, round_keys: Array) -> Array:
    return np.asarray(_swap(state) ^ _PERMUTE(_sbox_out(index, state, round_keys)))


def _unround(index: int, state: Array, round_keys: Array) -> Array:
    return _swap(_round(index, _swap(state), round_keys))


_INSIDE = {"sbox_in": _sbox_in, "sbox_out": _sbox_out}


class Des(Cipher):
    """The lowest bit of each key byte is a parity bit, and is ignored."""

    name = "des"
    rounds = 16
    block_size = 8
    key_size = 8
    sbox = _SBOXES

    def __init__(self) -> None:
        self._steps = [
            CipherStep("round0.out", lambda s, _: _INITIAL(s), lambda s, _: _FINAL(s)),
            *(
                CipherStep(
                    f"round{index + 1}.out", partial(_round, index), partial(_unround, index)
                )
                for index in range(self.rounds)
            ),
            CipherStep(
                "round16.final", lambda s, _: _FINAL(_swap(s)), lambda s, _: _swap(_INITIAL(s))
            ),
        ]
        self._inside = {
            f"round{index + 1}.{stage}": (index, partial(read, index))
            for index in range(self.rounds)
            for stage, read in _INSIDE.items()
        }

    @property
    def intermediate_names(self) -> list[str]:
        inner = [f"round{n + 1}.{stage}" for n in range(self.rounds) for stage in (*_INSIDE, "out")]
        return [self._steps[0].name, *inner, self._steps[-1].name]

    def intermediate(
        self, name: str, blocks: BytesLike, keys: BytesLike, tweaks: BytesLike | None = None
    ) -> Bytes:
        if not isinstance(name, str) or name not in self._inside:
            return super().intermediate(name, blocks, keys, tweaks)
        index, read = self._inside[name]
        before = [step.forward for step in self._steps[: index + 1]]
        return self._run([*before, read], blocks, keys, tweaks)

    def plaintexts_for(
        self, name: str, values: BytesLike, keys: BytesLike, tweaks: BytesLike | None = None
    ) -> Bytes:
        if isinstance(name, str) and name in self._inside:
            raise InputError(
                f"{name} is only a part of the state of des, and fixes no plaintext; "
                f"choose round{self._inside[name][0]}.out"
            )
        return super().plaintexts_for(name, values, keys, tweaks)

    def _load(self, blocks: Bytes) -> Array:
        return to_words(blocks)

    def _store(self, state: Array) -> Bytes:
        return from_words(state)

    def _schedule(self, keys: Bytes, tweaks: Bytes) -> Array:
        words = to_words(keys)
        return np.stack([select(words) for select in _ROUND_KEYS])

    def _end(self, backward: bool) -> End:
        return _DesEnd(self, backward)


class _DesEnd(End):
    """Both ends look alike, but for the order of the round keys."""

    def __init__(self, cipher: Cipher, backward: bool) -> None:
        super().__init__(cipher, backward)
        self.open_bits = 8
        self._order = range(16)[:: -1 if backward else 1]
        outermost = _ROUND_KEYS[self._order[0]]
        sources = np.full(64, -1)
        sources[np.setdiff1d(_KEY_BITS, outermost.sources)] = np.arange(56, 64)
        self._place_guesses, self._place_rest = outermost.inverse(), Wiring(sources)

    def sboxes(self) -> Bytes:
        return _SBOXES

    def inputs(self, blocks: Bytes, keys: Bytes, tweaks: Bytes | None, depth: int) -> Bytes:
        read = partial(_sbox_in, self._order[depth])
        return self.cipher._run([*self._rounds(depth), read], blocks, keys, tweaks)

    def successors(self, blocks: Bytes, keys: Bytes, tweaks: Bytes | None, depth: int) -> Bytes:
        """A half of the register changes by an S-box's result XOR this, in either direction."""

        def both_halves(state: Array, _: Array) -> Array:
            return _UNPERMUTE(state ^ _swap(state))

        return self.cipher._run([*self._rounds(depth), both_halves], blocks, keys, tweaks)

    def guesses(self, keys: Bytes, depth: int) -> Bytes:
        words = _ROUND_KEYS[self._order[depth]](to_words(keys.reshape(-1, 8)))
        return from_words(words).reshape(keys.shape)

    def round_keys(self, guesses: Bytes, depth: int) -> Bytes:
        return guesses

    def keys(self, guesses: Bytes, rest: Bytes) -> Bytes:
        words = self._place_guesses(to_words(guesses))
        keys = from_words(words | self._place_rest(rest[:, 0].astype(np.uint64)))
        ones = np.unpackbits(keys[..., None], axis=-1).sum(axis=-1, dtype=np.uint8)
        return np.asarray(keys | ~ones & 1)  # odd parity

    def _rounds(self, depth: int) -> list[Transform]:
        inward = [partial(_round, index) for index in self._order[:depth]]
        return [self.cipher._steps[0].forward, *inward]
