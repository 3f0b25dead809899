"""AES-128 and AES-256 (FIPS 197). The state is (16, n) bytes, in the order of a block."""

import numpy as np

from fantomlab._ciphers.cipher import Cipher, CipherStep, key_addition
from fantomlab._core import Array, Bytes


def _double(x: Array) -> Array:
    """Multiply by x in GF(2^8)."""
    return np.asarray((x + x) ^ (x >> 7) * np.uint8(0x1B))


def _make_sbox() -> Bytes:
    powers = np.ones(255, np.uint8)  # of the generator x + 1
    for i in range(1, 255):
        powers[i : i + 1] = powers[i - 1 : i] ^ _double(powers[i - 1 : i])
    inverse = np.zeros(256, np.uint8)
    inverse[powers] = powers[-np.arange(255)]
    table: Array = inverse ^ np.uint8(0x63)
    for shift in range(1, 5):
        table ^= inverse << shift | inverse >> 8 - shift
    table.flags.writeable = False
    return table


_SBOX = _make_sbox()
_INVERSE_SBOX = np.argsort(_SBOX).astype(np.uint8)
_ROUND_CONSTANTS = np.array([1, 2, 4, 8, 16, 32, 64, 128, 0x1B, 0x36], np.uint8)
_SHIFT_ROWS = np.arange(16) * 5 % 16
_UNSHIFT_ROWS = np.argsort(_SHIFT_ROWS)
_NEXT_IN_COLUMN = np.roll(np.arange(16).reshape(4, 4), -1, axis=1).ravel()
_OPPOSITE_IN_COLUMN = _NEXT_IN_COLUMN[_NEXT_IN_COLUMN]


def _mix_columns(state: Array, _: Array) -> Array:
    neighbours = state ^ state[_NEXT_IN_COLUMN]
    return np.asarray(state ^ neighbours ^ neighbours[_OPPOSITE_IN_COLUMN] ^ _double(neighbours))


def _unmix_columns(state: Array, round_keys: Array) -> Array:
    for _ in range(3):  # MixColumns has order 4
        state = _mix_columns(state, round_keys)
    return state


def _mixed_in(previous: Array, number: int, span: int) -> Array:
    """The word that round key `number` takes from the one before, if the key has `span` blocks."""
    if number % span:
        return np.asarray(_SBOX[previous[12:]])
    word: Array = _SBOX[previous[[13, 14, 15, 12]]]
    word[0] ^= _ROUND_CONSTANTS[number // span - 1]
    return word


class Aes(Cipher):
    sbox = _SBOX

    def __init__(self) -> None:
        self._steps = steps = [key_addition(0)]
        for number in range(1, self.rounds + 1):
            stage = f"round{number}."
            steps += [
                CipherStep(stage + "sbox_in", lambda s, _: s, lambda s, _: s),
                CipherStep(
                    stage + "sbox_out",
                    lambda s, _: _SBOX.take(s),
                    lambda s, _: _INVERSE_SBOX.take(s),
                ),
                CipherStep(
                    stage + "shift_out", lambda s, _: s[_SHIFT_ROWS], lambda s, _: s[_UNSHIFT_ROWS]
                ),
            ]
            if number < self.rounds:
                steps.append(CipherStep(stage + "mix_out", _mix_columns, _unmix_columns))
            steps.append(key_addition(number))

    def _load(self, blocks: Bytes) -> Array:
        return np.ascontiguousarray(blocks.T)

    def _store(self, state: Array) -> Bytes:
        return state.T

    def _schedule(self, keys: Bytes, tweaks: Bytes) -> Array:
        span = self.key_size // 16
        round_keys = np.split(self._load(keys), span)
        for number in range(span, self.rounds + 1):
            words = [_mixed_in(round_keys[-1], number, span)]
            for earlier in round_keys[-span].reshape(4, 4, -1):
                words.append(words[-1] ^ earlier)
            round_keys.append(np.concatenate(words[1:]))
        return np.stack(round_keys)

    def _key_from_last_round(self, round_keys: Bytes, rest: Bytes) -> Bytes:
        span = self.key_size // 16
        window = np.split(self._load(np.hstack([rest, round_keys])), span)
        for number in range(self.rounds, span - 1, -1):
            key = window.pop().copy()
            key[4:] ^= key[:-4].copy()
            window.insert(0, key)
            key[:4] ^= _mixed_in(window[-1], number, span)
        return np.ascontiguousarray(np.vstack(window).T)


class Aes128(Aes):
    name = "aes128"
    rounds = 10


class Aes256(Aes):
    name = "aes256"
    rounds = 14
    key_size = 32
