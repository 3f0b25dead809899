"""One argument of a function: its role, and how its value lies in memory."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from fantomlab._core import Array, Bytes, InputError, as_array, as_bytes

RETURNED = "return"
FLAGS = ("signed", "in_place", "by_value", "scratch")


class Role(StrEnum):
    SECRET = "secret"
    PUBLIC = "public"
    RANDOM = "random"
    OUT = "out"


@dataclass(frozen=True)
class Constant:
    """A word that is passed as it is."""

    name: str
    value: int
    """From 0 to 2^32 - 1."""
    wide: bool = False
    """It has 64 bits. In a signature, such a one has been made into words."""

    def __str__(self) -> str:
        return f"{self.name}={self.value}{':8' if self.wide else ''}"


@dataclass(frozen=True)
class Argument:
    """A value of `size` bytes, in so many `shares` of that size."""

    name: str
    size: int
    role: Role
    shares: int = 1
    interleave: int = 0
    """The shares take turns after so many bytes. With 0, each follows the other."""
    separate: bool = False
    """Each share is a parameter of its own, `share(index)`, and starts on a word boundary."""
    modulus: int = 0
    """If not 0, the value is an array of residues, and the shares add up to it. Else they XOR."""
    element: int = 1
    """The bytes of a residue, little-endian."""
    signed: bool = False
    """Whether residues lie in memory as signed numbers."""
    in_place: bool = False
    """An input that is read back after the call, as the output `output_name`."""
    by_value: bool = False
    """Passed as a word, not by a pointer. If it is an output, it is the returned word."""
    scratch: bool = False
    """An output that is only working memory, so that no control looks at it."""
    public: tuple[tuple[int, int], ...] = ()
    """The start and stop of each part of a secret value that is public."""
    fixed: bytes | None = None
    """Its value, except in the random class of its own test."""

    def __str__(self) -> str:
        """As it is declared."""
        words = [self.name, self.role.value, str(self.size)]
        if self.shares > 1:
            words.append(f"{'add' if self.modulus else 'xor'}{self.shares}")
        if self.modulus:
            words += [f"modulus={self.modulus}", f"element={self.element}"]
        if self.interleave:
            words.append(f"interleave={self.interleave}")
        words += [flag for flag in FLAGS if getattr(self, flag)]
        if self.name == RETURNED:
            words.remove("by_value")
        if self.public:
            words.append("public=" + ",".join(f"{start}..{stop}" for start, stop in self.public))
        if self.fixed is not None:
            words.append(f"fixed={self.fixed.hex()}")
        return ":".join(words)

    @property
    def buffer_size(self) -> int:
        return self.shares * self.stride

    @property
    def stride(self) -> int:
        return self.size + -self.size % 4 if self.separate else self.size

    def share(self, index: int) -> "Argument":
        """A separate share as a parameter, NAME.INDEX. It is no input or output by itself."""
        return replace(self, name=f"{self.name}.{index}", shares=1, separate=False, fixed=None)

    @property
    def output_name(self) -> str:
        name, dot, share = self.name.partition(".")
        return (
            f"{name}_out{dot}{share}" if self.in_place and self.role is not Role.OUT else self.name
        )

    def as_output(self) -> "Argument":
        return replace(self, name=self.output_name, role=Role.OUT, public=(), fixed=None)

    @cached_property
    def secret_bytes(self) -> Array:
        """Whether each byte of the value is secret."""
        secret = np.full(self.size, self.role is Role.SECRET)
        for start, stop in self.public:
            secret[start:stop] = False
        return secret

    def read(self, value: Any, name: str, *, rows: bool = True) -> Bytes:
        """A user's bytes or hex text; with a modulus, also a number for each residue."""
        if self.modulus and self.element > 1 and not isinstance(value, str | bytes | bytearray):
            numbers = as_array(value, name)
            if numbers.dtype.kind in "iu" and numbers.shape[-1:] == (self.size // self.element,):
                value = self._stored(self._wrapped(numbers.astype(np.int64)))
        found = as_bytes(value, name, self.size)
        if found.ndim != 1 and not rows:
            raise InputError(f"{name} must be one value, not {found.shape}")
        return found

    def to_memory(self, shares: Array) -> Array:
        """From (calls, shares, size) to (calls, buffer_size), as the function finds them."""
        if self.separate:
            shares = np.pad(shares, [(0, 0), (0, 0), (0, self.stride - self.size)])
            return shares.reshape(len(shares), self.buffer_size)
        step = self.interleave or self.size or 1
        turns = shares.reshape(len(shares), self.shares, self.size // step, step).swapaxes(1, 2)
        return turns.reshape(len(shares), self.buffer_size)

    def from_memory(self, buffers: Bytes) -> Bytes:
        if self.separate:
            return buffers.reshape(len(buffers), self.shares, self.stride)[:, :, : self.size]
        step = self.interleave or self.size or 1
        turns = buffers.reshape(len(buffers), self.size // step, self.shares, step).swapaxes(1, 2)
        return turns.reshape(len(buffers), self.shares, self.size)

    @property
    def entropy_size(self) -> int:
        """How many random bytes make a uniform value."""
        return self.size // self.element * 8 if self._is_reduced else self.size

    def uniform(self, entropy: Bytes) -> Bytes:
        """From (..., entropy_size) random bytes to values. A residue's bias is below 2^-32."""
        if not self._is_reduced:
            return entropy
        return self._stored(np.ascontiguousarray(entropy).view("<u8") % np.uint64(self.modulus))

    def reduced(self, values: Bytes) -> Bytes:
        """Each residue as its usual representative: from 0, or around 0 if signed."""
        return self._stored(self._residues(values)) if self._is_reduced else values

    def split(self, values: Bytes, masks: Bytes) -> Bytes:
        """(calls, shares, size), from values and the other shares, (calls, shares - 1, size)."""
        shares = np.empty((len(values), self.shares, self.size), np.uint8)
        copy_rows(shares[:, 1:], masks)
        if self.modulus and self.shares > 1:
            first = self._residues(values)
            for index in range(1, self.shares):
                first = self._wrapped(first - self._residues(shares[:, index]))
            values = self._stored(first)
        elif self.shares > 1:
            values = dense_copy(values) ^ xor_shares(masks)
        copy_rows(shares[:, 0], values)
        return shares

    def join(self, shares: Bytes) -> Bytes:
        """The values behind (calls, shares, size). Shares need not be reduced."""
        if not self.modulus:
            return xor_shares(shares)
        total = self._residues(shares[:, 0])
        for index in range(1, self.shares):
            total = self._wrapped(total + self._residues(shares[:, index]))
        return self._stored(total)

    @property
    def _is_reduced(self) -> bool:
        return 0 < self.modulus < 1 << 8 * self.element

    def _residues(self, values: Bytes) -> Array:
        kind = f"<{'i' if self.signed else 'u'}{self.element}"
        return self._wrapped(np.ascontiguousarray(values).view(kind).astype(np.int64))

    def _wrapped(self, numbers: Array) -> Array:
        # Any larger modulus is a power of two, which the overflow of 64 bits respects.
        if self.modulus >> 63:
            return numbers if self.modulus >> 64 else numbers & (self.modulus - 1)
        return numbers % self.modulus

    def _stored(self, residues: Array) -> Bytes:
        numbers = residues.astype(np.int64)
        if self.signed and self._is_reduced:
            half = self.modulus // 2
            numbers = self._wrapped(numbers + half) - half
        return np.asarray(numbers.astype(f"<u{self.element}").view(np.uint8))


def xor_shares(shares: Bytes) -> Bytes:
    value = dense_copy(shares[:, 0])
    for index in range(1, shares.shape[1]):  # several times as fast as a reduction
        value ^= dense_copy(shares[:, index])
    return value


def copy_rows(target: Array, source: Array) -> None:
    """`target[...] = source`, with each row as one item: NumPy is slow to loop over short ones."""
    alike = (source.shape, source.dtype) == (target.shape, target.dtype)
    if alike and source.size and source.strides[-1] == target.strides[-1] == source.itemsize:
        row = f"V{source.shape[-1] * source.itemsize}"
        target, source = target.view(row), source.view(row)
    target[...] = source


def dense_copy(rows: Array) -> Array:
    copy = np.empty(rows.shape, rows.dtype)
    copy_rows(copy, rows)
    return copy
