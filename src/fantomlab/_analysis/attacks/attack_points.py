"""Where an attack meets a cipher: what is known there, what is guessed, and the key it gives."""

from dataclasses import dataclass

import numpy as np

from fantomlab._analysis.attacks.leakage_models import sbox_output
from fantomlab._ciphers import Cipher, key_from_last_round, last_linear_layer
from fantomlab._core import Array, Bytes, check_choice


@dataclass(frozen=True)
class AttackPoint:
    """The outputs of the first round's S-boxes, or the inputs of the last round's."""

    cipher: Cipher
    round: str = "first"
    overwritten: bool = False
    """In the last round: the value XOR the ciphertext that replaces it in a state register."""

    def __post_init__(self) -> None:
        check_choice("round", self.round, ("first", "last"))

    @property
    def needs(self) -> str:
        return "plaintexts" if self.round == "first" else "ciphertexts"

    def table(self) -> Array:
        """(guesses, values) intermediate values."""
        if self.round == "first":
            return sbox_output(self.cipher.sbox)
        table = sbox_output(np.argsort(self.cipher.sbox).astype(np.uint8))
        if self.overwritten:
            replacements = np.arange(len(table), dtype=np.uint8)[:, None]
            return np.asarray(table[:, None] ^ replacements).reshape(len(table), -1)
        return table

    def values(self, blocks: Bytes, tweaks: Bytes | None = None) -> Array:
        """(n, S-boxes) known values: what each S-box would read or write under a key of zeros."""
        cipher = self.cipher
        if self.round == "first":
            inputs = cipher.intermediate("round1.sbox_in", blocks, bytes(cipher.key_size), tweaks)
            return cipher.to_sbox_values(inputs)
        values = cipher.to_sbox_values(last_linear_layer(cipher, blocks, backward=True))
        if self.overwritten:
            return values + len(cipher.sbox) * cipher.to_sbox_values(blocks).astype(np.uint16)
        return values

    def keys(self, guesses: Array) -> Bytes:
        """(..., S-boxes) guesses as (..., bytes) cipher keys."""
        cipher = self.cipher
        state = cipher.from_sbox_values(guesses.astype(np.uint8, copy=False))
        if self.round == "first":
            return state
        return key_from_last_round(cipher, last_linear_layer(cipher, state, backward=False))

    def guesses(self, keys: Bytes) -> Bytes:
        """The inverse of `keys`."""
        cipher = self.cipher
        if self.round == "last":
            zero, before_key = bytes(cipher.block_size), cipher.intermediate_names[-2]
            round_keys = cipher.encrypt(zero, keys) ^ cipher.intermediate(before_key, zero, keys)
            keys = last_linear_layer(cipher, round_keys, backward=True)
        return cipher.to_sbox_values(keys)
