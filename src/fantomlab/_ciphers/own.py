"""A user's own substitution-permutation network, from its S-box, linear layer and key schedule."""

import re
import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._ciphers.bits import from_nibbles, to_nibbles
from fantomlab._ciphers.cipher import Cipher, CipherStep, key_addition
from fantomlab._ciphers.ends import End
from fantomlab._ciphers.registry import added_ciphers, register
from fantomlab._core import (
    Array,
    Bytes,
    InputError,
    as_array,
    as_bytes,
    check_flag,
    check_type,
    check_whole,
    collect_at_exit,
    users_code,
)

_Map = Callable[[Bytes], Bytes]
_LARGEST = 64
_PROBES = 64


def add_cipher(
    name: str,
    *,
    sbox: ArrayLike,
    rounds: int,
    linear: Callable[[Bytes], ArrayLike] | None = None,
    round_keys: Callable[[Bytes], ArrayLike] | None = None,
    block_size: int = 16,
    key_size: int | None = None,
    last_linear: bool = True,
) -> Cipher:
    """Define a cipher, so that its name is taken wherever that of a reference model is.

    It adds a round key, and then each round applies `sbox` to every byte (256 entries) or nibble
    (16), then `linear`, and adds a round key. `linear` maps (n, block_size) bytes to others, and
    is left out of the last round unless `last_linear`. `round_keys` maps (n, key_size) keys to a
    list of `rounds` + 1 arrays of (n, block_size); by default each is the key.

    >>> toy = add_cipher("toy", sbox=np.arange(16)[::-1], rounds=1, block_size=1)
    >>> toy.intermediate("round1.sbox_out", "12", "00").tobytes().hex()
    'ed'
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]+", name):
        raise InputError(f"name must be two or more of a-z, 0-9, - and _, not {name!r}")
    table = as_array(sbox, "sbox")
    whole = table.dtype.kind in "iu" and table.shape in ((16,), (256,))
    if not whole or (np.sort(table) != np.arange(len(table))).any():
        raise InputError(
            "sbox must hold each of 0 to 15, or of 0 to 255, once; "
            "for other ciphers, use cpa(predict=...)"
        )
    for keyword, function in (("linear", linear), ("round_keys", round_keys)):
        check_type(keyword, function, Callable | None, "a function")
    block_size = check_whole("block_size", block_size, 1, _LARGEST)
    key_size = check_whole("key_size", block_size if key_size is None else key_size, 1, _LARGEST)
    if round_keys is None and key_size != block_size:
        raise InputError(f"a key_size of {key_size} for blocks of {block_size} needs round_keys")
    rounds, last_linear = (
        check_whole("rounds", rounds, 1, 256),
        check_flag("last_linear", last_linear),
    )
    sizes = block_size, key_size
    return register(
        _Own(name, table.astype(np.uint8), rounds, linear, round_keys, sizes, last_linear)
    )


def load_cipher_file(path: Path) -> str:
    """Run a file that calls `add_cipher` once, and give that cipher's name."""
    if not path.is_file():
        raise InputError(f"the cipher's file {path} does not exist")
    before = added_ciphers()
    collect_at_exit()
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} fails: {type(error).__name__}: {error}") from error
    new = [name for name, cipher in added_ciphers().items() if before.get(name) is not cipher]
    if len(new) != 1:
        raise InputError(
            f"{path} must call fantomlab.ciphers.add_cipher once, not {len(new)} times"
        )
    return new[0]


def _inverse(function: _Map, size: int) -> _Map | None:
    """Of a map on `size` bytes, if that is affine over GF(2) and invertible."""
    count = 8 * size
    offset = function(np.zeros((1, size), np.uint8))
    identity = np.eye(count, dtype=np.uint8)
    images = np.unpackbits(function(np.packbits(identity, axis=1)) ^ offset, axis=1)
    rows = np.hstack([images, identity])
    for column in range(count):
        if not len(pivots := column + np.flatnonzero(rows[column:, column])):
            return None
        rows[[column, pivots[0]]] = rows[[pivots[0], column]]
        rows[(rows[:, column] == 1) & (np.arange(count) != column)] ^= rows[column]
    matrix = rows[:, count:].astype(np.float32)

    def inverse(blocks: Bytes) -> Bytes:
        return np.packbits(
            (np.unpackbits(blocks ^ offset, axis=1) @ matrix).astype(int) & 1, axis=1
        )

    probes = np.random.default_rng(0).integers(0, 256, (_PROBES, size), np.uint8)
    return inverse if (inverse(function(probes)) == probes).all() else None


def _checked(name: str, function: Any, shape: tuple[int, ...], blocks: Bytes) -> Bytes:
    """A user's function of `blocks`. In `shape`, -1 stands for their number."""
    expected = tuple(len(blocks) if size < 0 else size for size in shape)
    with users_code(name, f"It is given bytes of shape {blocks.shape}, and must return {expected}"):
        answer = function(blocks.copy())
    found = as_array(answer, f"what {name} returns")
    if found.shape != expected:
        raise InputError(
            f"{name} must return bytes of shape {expected} when given {blocks.shape}, "
            f"not {found.shape}"
        )
    return as_bytes(found, f"what {name} returns")


class _Own(Cipher):
    def __init__(
        self,
        name: str,
        sbox: Bytes,
        rounds: int,
        linear: Any,
        round_keys: Any,
        sizes: tuple[int, int],
        last_linear: bool,
    ) -> None:
        self._arguments = name, sbox, rounds, linear, round_keys, sizes, last_linear
        self.name, self.sbox, self.rounds = name, sbox, rounds
        self.block_size, self.key_size = sizes
        self._round_keys = round_keys or (lambda keys: [keys] * (rounds + 1))
        mix = partial(_checked, "linear", linear or np.asarray, (-1, self.block_size))
        unmix = _inverse(mix, self.block_size)
        if unmix is None or mix(np.zeros((1, self.block_size), np.uint8)).any():
            raise InputError(
                "linear must be linear over GF(2) and invertible; constants go in round_keys"
            )
        every = np.repeat(np.arange(256, dtype=np.uint8)[:, None], self.block_size, axis=1)
        forward = self.from_sbox_values(sbox[self.to_sbox_values(every)])[:, 0]
        backward = np.argsort(forward).astype(np.uint8)
        self._steps = steps = [key_addition(0)]
        for number in range(1, rounds + 1):
            stage = f"round{number}."
            steps += [
                CipherStep(stage + "sbox_in", lambda s, _: s, lambda s, _: s),
                CipherStep(stage + "sbox_out", lambda s, _: forward[s], lambda s, _: backward[s]),
            ]
            if last_linear or number < rounds:
                steps.append(
                    CipherStep(stage + "linear_out", lambda s, _: mix(s), lambda s, _: unmix(s))
                )
            steps.append(key_addition(number))
        self._solvers = {backward: self._solver(backward) for backward in (False, True)}

    def to_sbox_values(self, states: Bytes) -> Bytes:
        states = as_bytes(states, "states", self.block_size)
        return to_nibbles(states) if len(self.sbox) == 16 else states

    def from_sbox_values(self, values: Bytes) -> Bytes:
        values = as_bytes(values, "values")
        return from_nibbles(values) if len(self.sbox) == 16 else values

    def __reduce__(self) -> tuple[Callable[..., Cipher], tuple[Any, ...]]:
        return _Own, self._arguments  # A worker has no cipher of this name.

    def _load(self, blocks: Bytes) -> Array:
        return blocks

    def _store(self, state: Array) -> Bytes:
        return state

    def _schedule(self, keys: Bytes, tweaks: Bytes | None = None) -> Array:
        return _checked(
            "round_keys", self._round_keys, (self.rounds + 1, -1, self.block_size), keys
        )

    def _solver(self, backward: bool) -> _Map | None:
        """From an outermost round key and the open bits to the key, if the schedule allows."""
        size, double = self.block_size, self.key_size == 2 * self.block_size

        def outermost(keys: Bytes) -> Bytes:
            outer, inner = self._schedule(keys)[:: -1 if backward else 1][:2]
            return np.hstack([outer, inner if double else keys[:, size:]])[:, : self.key_size]

        solver = _inverse(outermost, self.key_size)
        return solver if self.key_size >= size else None

    def _solve(self, backward: bool, round_keys: Bytes, rest: Bytes) -> Bytes:
        solver = self._solvers[backward]
        assert solver is not None
        return solver(np.hstack([round_keys, rest]))

    def _key_from_first_round(self, round_keys: Bytes, rest: Bytes) -> Bytes:
        return self._solve(False, round_keys, rest)

    def _key_from_last_round(self, round_keys: Bytes, rest: Bytes) -> Bytes:
        return self._solve(True, round_keys, rest)

    def _end(self, backward: bool) -> End:
        end = End(self, backward)
        end.solvable = self._solvers[backward] is not None
        return end
