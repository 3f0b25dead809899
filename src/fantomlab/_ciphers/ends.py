"""The two outermost rounds of a cipher, as an attack meets them from one side."""

import numpy as np

from fantomlab._ciphers.cipher import Cipher, CipherStep
from fantomlab._core import Array, Bytes


class End:
    """Of a substitution-permutation network. `depth` is 0 for the outermost round, 1 for the next.

    Coming from outside, each S-box takes a known value XOR a guess. `backward`, from the
    ciphertext, the S-box is the inverse, and the guess is the round key before the linear layer.
    """

    solvable = True
    """Whether the key follows from the outermost round key and `open_bits` more."""

    def __init__(self, cipher: Cipher, backward: bool) -> None:
        self.cipher, self.backward = cipher, backward
        self.open_bits = 8 * (cipher.key_size - cipher.block_size)
        self.parts: int = cipher.to_sbox_values(np.zeros(cipher.block_size, np.uint8)).size

    def sboxes(self) -> Bytes:
        """(1, values), or a row for each part if they differ."""
        sbox = self.cipher.sbox
        return (np.argsort(sbox).astype(np.uint8) if self.backward else sbox)[None]

    def inputs(self, blocks: Bytes, keys: Bytes, tweaks: Bytes | None, depth: int) -> Bytes:
        """(n, parts) what the S-boxes take."""
        stage = "sbox_out" if self.backward else "sbox_in"
        return self.cipher.to_sbox_values(self._state(stage, blocks, keys, tweaks, depth))

    def successors(self, blocks: Bytes, keys: Bytes, tweaks: Bytes | None, depth: int) -> Bytes:
        """(n, parts) what overwrites each S-box's result in the state register of a device that
        works towards this end, a round a cycle."""
        cipher = self.cipher
        # A decryption undoes ShiftRows first, so its register holds the shifted state.
        shifted = not self.backward and "round1.shift_out" in cipher.intermediate_names
        stage = "sbox_in" if self.backward else "shift_out" if shifted else "sbox_out"
        state = self._state(stage, blocks, keys, tweaks, depth - 1) if depth else blocks
        if shifted:
            state = self._apply(self._between("round1.sbox_out", "round1.shift_out"), state, True)
        return cipher.to_sbox_values(state)

    def guesses(self, keys: Bytes, depth: int) -> Bytes:
        """(..., parts) the right guesses under these keys."""
        cipher = self.cipher
        number = cipher.rounds - depth if self.backward else depth
        add = cipher._steps_to(f"round{number}.out")[-1]
        round_keys = cipher._run([add.forward], bytes(cipher.block_size), keys, None)
        return cipher.to_sbox_values(self._apply(self._linear_layer(depth), round_keys, True))

    def round_keys(self, guesses: Bytes, depth: int) -> Bytes:
        """(..., bytes) the round keys that these guesses stand for."""
        return self._apply(self._linear_layer(depth), self.cipher.from_sbox_values(guesses), False)

    def keys(self, guesses: Bytes, rest: Bytes) -> Bytes:
        """(n, bytes) keys, from the outermost round's guesses and the open bits as bytes."""
        cipher = self.cipher
        solve = cipher._key_from_last_round if self.backward else cipher._key_from_first_round
        return solve(self.round_keys(guesses, 0), rest)

    def _state(
        self, stage: str, blocks: Bytes, keys: Bytes, tweaks: Bytes | None, depth: int
    ) -> Bytes:
        cipher = self.cipher
        if not self.backward:
            return cipher.intermediate(f"round{depth + 1}.{stage}", blocks, keys, tweaks)
        steps = self._between(f"round{cipher.rounds - depth}.{stage}", cipher._steps[-1].name)
        return cipher._run([step.backward for step in steps[::-1]], blocks, keys, tweaks)

    def _between(self, first: str, last: str) -> list[CipherStep]:
        return list(self.cipher._steps_to(last)[len(self.cipher._steps_to(first)) :])

    def _linear_layer(self, depth: int) -> list[CipherStep]:
        """The steps between the S-boxes and the key that is guessed."""
        name = f"round{self.cipher.rounds - depth}"
        return self._between(f"{name}.sbox_out", f"{name}.out")[:-1] if self.backward else []

    def _apply(self, steps: list[CipherStep], states: Array, undo: bool) -> Bytes:
        """For steps that take no key."""
        if not steps:
            return states
        transforms = [s.backward for s in steps[::-1]] if undo else [s.forward for s in steps]
        return self.cipher._run(transforms, states, bytes(self.cipher.key_size), None)
