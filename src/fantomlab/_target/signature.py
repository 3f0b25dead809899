"""What a target takes and gives, and the bytes in which a call travels to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from fantomlab._core import Bytes, InputError

SEED_SIZE = 16
_WORD = 4


class Role(StrEnum):
    SECRET = "secret"
    PUBLIC = "public"
    RANDOM = "random"
    OUT = "out"


@dataclass(frozen=True)
class Argument:
    """A buffer of `size` bytes, or that many Boolean `shares` of one, each after the other."""

    name: str
    size: int
    role: Role
    shares: int = 1

    @property
    def buffer_size(self) -> int:
        return self.shares * self.size


Shares = Mapping[str, Bytes]
"""Arguments by name, each as (calls, shares, size)."""


def recombine(buffers: Shares) -> dict[str, Bytes]:
    """The values behind the shares, each as (calls, size)."""
    values = {}
    for name, shares in buffers.items():
        value = values[name] = shares[:, 0].copy()
        for index in range(1, shares.shape[1]):  # several times as fast as a reduction
            value ^= shares[:, index]
    return values


@dataclass(frozen=True, kw_only=True)
class Calls:
    """The inputs of some calls of a target."""

    buffers: Shares
    masks_on: bool = True
    """If not, the target's generator gives zeros."""

    def __len__(self) -> int:
        return len(next(iter(self.buffers.values())))

    @cached_property
    def values(self) -> dict[str, Bytes]:
        return recombine(self.buffers)

    def take(self, rows: slice | list[int]) -> "Calls":
        buffers = {name: shares[rows] for name, shares in self.buffers.items()}
        return Calls(buffers=buffers, masks_on=self.masks_on)

    def with_buffers(self, **buffers: Bytes) -> Self:
        return replace(self, buffers={**self.buffers, **buffers})


@dataclass(frozen=True)
class Signature:
    """A job is the inputs in order, each on a word boundary, and so is an answer the outputs.

    If an argument is random, the job ends in a word that switches the masks on or off.
    """

    entry: str
    arguments: tuple[Argument, ...]

    def with_role(self, *roles: Role) -> list[Argument]:
        return [argument for argument in self.arguments if argument.role in roles]

    @property
    def inputs(self) -> list[Argument]:
        return self.with_role(Role.SECRET, Role.PUBLIC, Role.RANDOM)

    @property
    def outputs(self) -> list[Argument]:
        return self.with_role(Role.OUT)

    def size_of(self, name: str) -> int:
        """0 if there is no such argument."""
        return next((argument.size for argument in self.arguments if argument.name == name), 0)

    @property
    def shares(self) -> int:
        return max(argument.shares for argument in self.arguments)

    @property
    def masked(self) -> bool:
        return self.shares > 1

    @cached_property
    def places(self) -> dict[str, slice]:
        """Of each input in a job, and of each output in an answer."""
        return _lay_out(self.inputs) | _lay_out(self.outputs)

    @property
    def job_size(self) -> int:
        size = _whole_words(self.places[self.inputs[-1].name].stop)
        return size + _WORD if self.with_role(Role.RANDOM) else size

    @property
    def output_size(self) -> int:
        return int(self.places[self.outputs[-1].name].stop)

    def pack(self, calls: Calls) -> Bytes:
        """(calls, job_size). For our harness, a row is `struct job` of harness.h."""
        count = len(calls)
        jobs = np.zeros((count, self.job_size), np.uint8)
        for argument in self.inputs:
            shares, shape = calls.buffers[argument.name], (count, argument.shares, argument.size)
            if shares.shape != shape:
                raise InputError(f"{argument.name} must have shape {shape}, not {shares.shape}")
            jobs[:, self.places[argument.name]] = shares.reshape(count, argument.buffer_size)
        if calls.masks_on and self.with_role(Role.RANDOM):
            jobs[:, -_WORD:] = 0xFF
        return jobs

    def unpack(self, answers: Bytes | bytes) -> Shares:
        """The outputs in (calls, output_size) answers, or in the bytes of some."""
        if isinstance(answers, bytes):
            answers = np.frombuffer(answers, np.uint8).reshape(-1, self.output_size)
        return {
            output.name: answers[:, self.places[output.name]].reshape(
                -1, output.shares, output.size
            )
            for output in self.outputs
        }

    def trial_calls(self, count: int) -> Calls:
        """Random inputs, the same each time."""
        random = np.random.default_rng(0)
        buffers = {
            each.name: random.integers(256, size=(count, each.shares, each.size), dtype=np.uint8)
            for each in self.inputs
        }
        return Calls(buffers=buffers)


def _whole_words(size: int) -> int:
    return -(-size // _WORD) * _WORD


def _lay_out(arguments: Iterable[Argument]) -> dict[str, slice]:
    places, start = {}, 0
    for argument in arguments:
        places[argument.name] = slice(start, start + argument.buffer_size)
        start += _whole_words(argument.buffer_size)
    return places


def block_cipher(block: int, key: int, tweak: int = 0, shares: int = 1) -> Signature:
    """The signature of firmware/include/fantomlab.h. Sizes are in bytes."""
    arguments = (
        Argument("ciphertext", block, Role.OUT, shares),
        Argument("plaintext", block, Role.SECRET, shares),
        Argument("key", key, Role.SECRET, shares),
        Argument("tweak", tweak, Role.PUBLIC),
        Argument("mask_seed", SEED_SIZE, Role.RANDOM),
    )
    return Signature("target_encrypt_masked" if shares > 1 else "target_encrypt", arguments)


STOCK_SIGNATURE = Signature("", block_cipher(16, 16).arguments[:3])
"""What is assumed of a foreign image: stock `k` and `p` commands of 16 bytes each."""
