"""Calls that may take another path than a given one."""

from collections.abc import Iterator

import numpy as np

from fantomlab._core import Bytes
from fantomlab._emulator import LANES
from fantomlab._target import Calls, Role, Signature

_EDGES = (0, 1, 2, 4, 8, 16, 32, 64, 128, 255)
_RANDOM_CALLS = 4 * LANES


def public_names(signature: Signature) -> list[str]:
    return [each.name for each in signature.with_role(Role.PUBLIC) if each.size]


def repeated(call: Calls, count: int) -> Calls:
    return call.take([0] * count)


def with_random(calls: Calls, signature: Signature, seed: int, *roles: Role) -> Calls:
    random = np.random.default_rng(seed)
    return calls.with_buffers(
        **{
            each.name: random.integers(0, 256, calls.buffers[each.name].shape, np.uint8)
            for each in signature.with_role(*roles)
        }
    )


def filled(call: Calls, signature: Signature, byte: int, *roles: Role) -> Calls:
    """Every byte of these arguments is `byte`, once the shares are recombined."""
    buffers = {each.name: call.buffers[each.name].copy() for each in signature.with_role(*roles)}
    for name, shares in buffers.items():
        shares[:, 0] ^= call.values[name] ^ np.uint8(byte)
    return call.with_buffers(**buffers)


def first_tries(call: Calls, signature: Signature) -> Iterator[Calls]:
    """Other masks first, so that a path that they open is not put down to a public value."""
    many = repeated(call, _RANDOM_CALLS)
    yield with_random(many, signature, 1, Role.RANDOM)
    for byte in (0, 0xFF):
        yield filled(call, signature, byte, Role.PUBLIC)
    if public_names(signature):
        yield with_random(many, signature, 2, Role.PUBLIC)


def other_secrets(call: Calls, signature: Signature) -> Iterator[Calls]:
    """For branches on what `lab_public` has released."""
    for byte in (0, 0xFF):
        yield filled(call, signature, byte, Role.SECRET)
    yield with_random(repeated(call, _RANDOM_CALLS), signature, 3, Role.SECRET, Role.RANDOM)


def sweeps(call: Calls, signature: Signature, *, whole: bool) -> Iterator[Calls]:
    """Each public byte in turn takes every value, or only 0, 255 and those with one bit."""
    values = np.arange(256) if whole else np.array(_EDGES)
    for argument in signature.with_role(Role.PUBLIC):
        for first in range(0, argument.size * len(values), _RANDOM_CALLS):
            cases = np.arange(first, min(first + _RANDOM_CALLS, argument.size * len(values)))
            calls = repeated(call, len(cases))
            changed: Bytes = calls.buffers[argument.name]
            changed[np.arange(len(cases)), 0, cases // len(values)] = values[cases % len(values)]
            yield calls
