"""Where an attack meets a cipher: what is known there, what is guessed, and the key it gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fantomlab._analysis.attacks.leakage_models import sbox_output
from fantomlab._ciphers import Cipher, End, end_of
from fantomlab._core import Array, Bytes, Floats, InputError, check_choice

_MOST_OPEN_BITS = 16
_PROBES = 32


@dataclass(frozen=True)
class AttackPoint:
    """The outputs of the S-boxes in a device's first round, or the inputs of those in its last."""

    cipher: Cipher
    round: str = "first"
    overwritten: bool = False
    """The value XOR the one that it shares a register with.

    In the first round that is the S-box's input. In the last, and in DES, it is the next state.
    """
    decrypt: bool = False
    """Whether the device decrypts, so that its first round is the cipher's last."""
    width: int | None = None
    """If only so many leading bytes of each block are known."""
    outer: bytes | None = None
    """The outermost round's guesses, if this is the round after it."""

    def __post_init__(self) -> None:
        check_choice("round", self.round, ("first", "last"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _end(self) -> End:
        return end_of(self.cipher, backward=(self.round == "last") != self.decrypt)

    @property
    def needs(self) -> str:
        return "ciphertexts" if self._end.backward else "plaintexts"

    @cached_property
    def parts(self) -> int:
        """How many S-boxes are attacked: the leading ones that depend on known bytes alone."""
        if self.width is None:
            return self._end.parts
        blocks = np.random.default_rng(0).integers(0, 256, (_PROBES, self.cipher.block_size))
        blocks[:, : self.width] = 0
        values = replace(self, width=None).values(blocks.astype(np.uint8))
        if not (count := int((values != values[0]).any(axis=0).argmax())):
            raise InputError(
                f"the {self.needs} have {self.width} of the {self.cipher.block_size} bytes of a "
                f"block, and the first S-box of {self.cipher.name} depends on others; "
                "give whole blocks, or use cpa(predict=...)"
            )
        return count

    @property
    def classes(self) -> int:
        """How many values an entry of `table` can take."""
        return int(self._end.sboxes().max()) + 1

    @property
    def paired(self) -> bool:
        """Whether each known value is a pair, of the S-box's and of the next state's."""
        return self.overwritten and (self.round == "last" or len(self._end.sboxes()) > 1)

    def table(self) -> Array:
        """(guesses, values) intermediate values. S-boxes that differ lie side by side."""
        sboxes = self._end.sboxes()
        if self.overwritten and not self.paired:
            sboxes = sboxes ^ np.arange(sboxes.shape[1], dtype=np.uint8)
        table = np.hstack([sbox_output(sbox) for sbox in sboxes])
        if self.paired:
            replacements = np.arange(self.classes, dtype=np.uint8)[:, None]
            return np.asarray(table[:, None] ^ replacements).reshape(len(table), -1)
        return table

    def values(self, blocks: Bytes, tweaks: Bytes | None = None) -> Array:
        """(n, S-boxes) known values: the columns of `table` that apply to each trace."""
        end, depth, sboxes = self._end, int(self.outer is not None), self._end.sboxes()
        if self.width is not None:
            blocks = np.pad(blocks.reshape(len(blocks), -1), ((0, 0), (0, self._unknown_bytes)))
        # Any key with the outer round's guesses will do, as its own part in this round is removed.
        key = np.zeros(self.cipher.key_size, np.uint8)
        if self.outer is not None:
            key = self.keys(np.frombuffer(self.outer, np.uint8))
        values: Array = end.inputs(blocks, key, tweaks, depth) ^ end.guesses(key, depth)
        if len(sboxes) > 1:
            values = values + np.arange(0, sboxes.size, sboxes.shape[1], dtype=np.uint16)
        if self.paired:
            values = values + sboxes.size * end.successors(blocks, key, tweaks, depth).astype("u2")
        return values[..., : self.parts]

    @property
    def _unknown_bytes(self) -> int:
        return self.cipher.block_size - (self.width or self.cipher.block_size)

    @property
    def open_bits(self) -> int:
        """The bits of the key that one round does not give."""
        return self._end.open_bits

    @property
    def searchable(self) -> bool:
        """Whether one round's guesses leave few enough keys to try them all."""
        return self.width is None and self._end.solvable and self.open_bits <= _MOST_OPEN_BITS

    @property
    def two_rounds(self) -> bool:
        """Whether the next round gives the open bits."""
        whole = self.open_bits == 8 * self.cipher.block_size and self._end.solvable
        possible = self.width is None and self.cipher.rounds > 1 and self.open_bits > 0
        return possible and (whole or self.searchable)

    def inner(self, guesses: Array) -> "AttackPoint":
        """The next round, if these guesses of the outermost are right."""
        return replace(self, outer=guesses.astype(np.uint8).tobytes())

    def round_key(self, guesses: Array) -> Bytes:
        """The bytes of the outermost round key that these guesses give."""
        padded = np.pad(guesses.astype(np.uint8), (0, self._end.parts - len(guesses)))
        count = -(-len(guesses) * self.cipher.block_size // self._end.parts)
        return self._end.round_keys(padded, 0)[:count]

    def keys(self, guesses: Array) -> Bytes:
        """(..., S-boxes) guesses as (..., bytes) cipher keys.

        The open bits are 0, unless the guesses go on to a second round that is all open bits.
        """
        end = self._end
        rows = guesses.astype(np.uint8, copy=False).reshape(-1, guesses.shape[-1])
        rest = np.zeros((len(rows), self.open_bits // 8), np.uint8)
        if rows.shape[1] > end.parts:
            rest = end.round_keys(rows[:, end.parts :], 1)
        return end.keys(rows[:, : end.parts], rest).reshape(*guesses.shape[:-1], -1)

    def completions(self, guesses: Array) -> Bytes:
        """(n, S-boxes) guesses as n times all values of the open bits, as keys."""
        count, size = 1 << self.open_bits, self.open_bits // 8
        rest = np.arange(count, dtype=">u2")[:, None].view(np.uint8)[:, 2 - size :]
        repeated = np.repeat(guesses.astype(np.uint8, copy=False), count, axis=0)
        return self._end.keys(repeated, np.tile(rest, (len(guesses), 1)))

    def likeliest_key(self, guesses: Array, inner_scores: Floats) -> Bytes:
        """Of the `completions` of one row of guesses, the one that the next round scores best."""
        keys = self.completions(guesses[None])
        totals = inner_scores[np.arange(self.parts), self._end.guesses(keys, 1)].sum(axis=1)
        return np.asarray(keys[totals.argmax()])

    def guesses(self, keys: Bytes, rounds: int = 1) -> Bytes:
        """The right guesses under these keys, from this point's round inwards."""
        first = int(self.outer is not None)
        each = [self._end.guesses(keys, first + depth) for depth in range(rounds)]
        return np.concatenate([guesses[..., : self.parts] for guesses in each], axis=-1)
