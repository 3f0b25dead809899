"""Finds, with the batch engine, the calls that take other paths than a given one."""

from collections.abc import Iterator, Mapping

import numpy as np

from fantomlab._core import Array, Bytes
from fantomlab._emulator import LANES, Machine
from fantomlab._isa import Term
from fantomlab._target import Calls, Role, Signature

_TERMS = (Term.RESULT, Term.ADDRESS)  # all but branches and hints use one of them
_MOST_BYTES = 256 << 20
_EDGES = (0, 1, 2, 4, 8, 16, 32, 64, 128, 255)
_RANDOM_CALLS = 4 * LANES

Mark = tuple[int, int]
"""An instruction's address and how often it ran; or 0 and the cycles of the call."""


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
    if any(each.size for each in signature.with_role(Role.PUBLIC)):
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


def marks(machine: Machine, calls: Calls, usual: Mapping[int, int]) -> list[frozenset[Mark]]:
    """For each call, the counts in which it differs from the `usual` ones."""
    addresses, counts = _counts(machine, calls)
    expected = np.array([usual.get(address, 0) for address in addresses.tolist()])
    absent = [(address, 0) for address in usual.keys() - set(addresses.tolist())]
    found = []
    for column in counts.T:
        other = column != expected
        pairs = zip(addresses[other].tolist(), column[other].tolist(), strict=True)
        found.append(frozenset([*absent, *pairs]))
    return found


def _counts(machine: Machine, calls: Calls) -> tuple[Array, Array]:
    """Addresses, and (addresses, calls) how often their instructions used a term."""
    seen = machine.observe(calls, terms=_TERMS, max_bytes=_MOST_BYTES)
    addresses = np.array([each.address for each in seen.instructions])[seen.rows["instruction"]]
    order = np.argsort(addresses, kind="stable")
    distinct, firsts = np.unique(addresses[order], return_index=True)
    counts = np.add.reduceat((seen.cycle >= 0)[order], firsts, dtype=np.int32)
    return np.append(0, distinct), np.vstack([seen.lengths, counts])
