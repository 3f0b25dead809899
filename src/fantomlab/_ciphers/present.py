"""PRESENT-80 (Bogdanov and others). The state is one 64-bit word a block."""

import numpy as np

from fantomlab._ciphers.bits import Wiring, from_nibbles, from_words, to_nibbles, to_words
from fantomlab._ciphers.cipher import Cipher, CipherStep, Transform, key_addition
from fantomlab._core import Array, Bytes, as_bytes

_SBOX = np.array([12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2], np.uint8)
_SBOX.flags.writeable = False
_INVERSE_SBOX = np.argsort(_SBOX).astype(np.uint8)
_LOW_60 = (1 << 60) - 1


def _substitution(sbox: Bytes) -> Transform:
    table = from_nibbles(sbox[to_nibbles(np.arange(256, dtype=np.uint8))])
    return lambda state, _: table.take(state.view(np.uint8)).view(np.uint64)


def _top_nibble(sbox: Bytes, words: Array) -> Array:
    return np.asarray(sbox[words >> 60].astype(np.uint64) << 60 | words & _LOW_60)


class Present80(Cipher):
    """The key register is held as its `high` 64 bits, the round key, and its `low` 16."""

    name = "present80"
    rounds = 31
    block_size = 8
    key_size = 10
    sbox = _SBOX

    def __init__(self) -> None:
        permute = Wiring(np.arange(64).reshape(16, 4).T.ravel())
        restore = permute.inverse()
        substitutions = _substitution(_SBOX), _substitution(_INVERSE_SBOX)
        self._steps = steps = [key_addition(0)]
        for number in range(1, self.rounds + 1):
            stage = f"round{number}."
            steps += [
                CipherStep(stage + "sbox_in", lambda s, _: s, lambda s, _: s),
                CipherStep(stage + "sbox_out", *substitutions),
                CipherStep(stage + "linear_out", lambda s, _: permute(s), lambda s, _: restore(s)),
                key_addition(number),
            ]

    def to_sbox_values(self, states: Bytes) -> Bytes:
        return to_nibbles(as_bytes(states, "states", self.block_size))

    def from_sbox_values(self, values: Bytes) -> Bytes:
        return from_nibbles(as_bytes(values, "values", 2 * self.block_size))

    def _load(self, blocks: Bytes) -> Array:
        return to_words(blocks)

    def _store(self, state: Array) -> Bytes:
        return from_words(state)

    def _schedule(self, keys: Bytes, tweaks: Bytes) -> Array:
        high, low = to_words(keys[:, :8]), to_words(keys[:, 2:]) & 0xFFFF
        round_keys = [high]
        for number in range(1, self.rounds + 1):
            high, low = high << 61 | low << 45 | high >> 19, high >> 3 & 0xFFFF
            high, low = _top_nibble(_SBOX, high) ^ number >> 1, low ^ (number & 1) << 15
            round_keys.append(high)
        return np.stack(round_keys)

    def _key_from_last_round(self, round_keys: Bytes, rest: Bytes) -> Bytes:
        high, low = to_words(round_keys), to_words(np.pad(rest, ((0, 0), (6, 0))))
        for number in range(self.rounds, 0, -1):
            high, low = _top_nibble(_INVERSE_SBOX, high ^ number >> 1), low ^ (number & 1) << 15
            high, low = high << 19 | low << 3 | high >> 61, high >> 45 & 0xFFFF
        return np.hstack([from_words(high), from_words(low)[:, 6:]])
