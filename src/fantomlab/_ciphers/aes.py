"""AES-128 (FIPS 197). The state is (16, n) bytes, in the order of a block."""

import numpy as np

from fantomlab._ciphers.cipher import Cipher, CipherStep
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


def _add_round_key(name: str, number: int) -> CipherStep:
    def add(state: Array, round_keys: Array) -> Array:
        return np.asarray(state ^ round_keys[number])

    return CipherStep(name, add, add)


class Aes128(Cipher):
    name = "aes128"
    rounds = 10
    sbox = _SBOX

    def __init__(self) -> None:
        self._steps = steps = [_add_round_key("round0.out", 0)]
        for number in range(1, self.rounds + 1):
            stage = f"round{number}."
            steps += [
                CipherStep(stage + "sbox_in", lambda s, _: s, lambda s, _: s),
                CipherStep(
                    stage + "sbox_out", lambda s, _: _SBOX[s], lambda s, _: _INVERSE_SBOX[s]
                ),
                CipherStep(
                    stage + "shift_out", lambda s, _: s[_SHIFT_ROWS], lambda s, _: s[_UNSHIFT_ROWS]
                ),
            ]
            if number < self.rounds:
                steps.append(CipherStep(stage + "mix_out", _mix_columns, _unmix_columns))
            steps.append(_add_round_key(stage + "out", number))

    def _load(self, blocks: Bytes) -> Array:
        return np.ascontiguousarray(blocks.T)

    def _store(self, state: Array) -> Bytes:
        return state.T

    def _schedule(self, keys: Bytes, tweaks: Bytes) -> Array:
        round_keys = [self._load(keys)]
        constant = np.ones(1, np.uint8)
        for _ in range(self.rounds):
            word = _SBOX[round_keys[-1][[13, 14, 15, 12]]]
            word[0] ^= constant
            constant = _double(constant)
            running = np.bitwise_xor.accumulate(round_keys[-1].reshape(4, 4, -1))
            round_keys.append((running ^ word).reshape(16, -1))
        return np.stack(round_keys)

    def _key_from_last_round(self, round_keys: Bytes) -> Bytes:
        constants = [np.ones(1, np.uint8)]
        while len(constants) < self.rounds:
            constants.append(_double(constants[-1]))
        key = round_keys.reshape(-1, 16).T.copy()
        for constant in reversed(constants):
            key[4:] ^= key[:-4].copy()
            key[:4] ^= _SBOX[key[[13, 14, 15, 12]]]
            key[0] ^= constant
        return np.ascontiguousarray(key.T).reshape(round_keys.shape)
