"""The values of the secrets and of the public inputs that an audit tries."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from fantomlab._capture import Schedule
from fantomlab._core import Bytes
from fantomlab._target import Role

CLASSES = 8
_EXTREME = 2
_SWEEP = 256
_SWEEP_STREAM, _EXTREME_STREAM, _PUBLIC_STREAM = range(3)

Values = Mapping[str, Bytes]


def class_secrets(schedule: Schedule, stage: int, block: int) -> Values:
    """Each secret as (classes, bytes). The first classes are extreme, and the others random."""
    first = block * (CLASSES - _EXTREME)
    swept = [_swept(schedule, stage, row) for row in range(first, first + CLASSES - _EXTREME)]
    extreme = _extreme(schedule, stage, block)
    return {name: np.vstack([extreme[name], *(each[name] for each in swept)]) for name in extreme}


def _swept(schedule: Schedule, stage: int, row: int) -> Values:
    sweep, within = divmod(row, _SWEEP)
    arguments = schedule.signature.with_role(Role.SECRET)
    sizes = tuple(argument.size for argument in arguments)
    tables = _sweep((schedule.seed, _SWEEP_STREAM, stage, sweep), sizes)
    return {each.name: table[within] for each, table in zip(arguments, tables, strict=True)}


@lru_cache(maxsize=4)
def _sweep(seed: tuple[int, ...], sizes: tuple[int, ...]) -> list[Bytes]:
    """Random values, among which each byte of each secret takes every value once.

    So does the XOR of two, as in a key addition: x, 2x and x + 2x permute GF(256).
    """
    random = np.random.default_rng(seed)
    values, tables = _shuffled_bytes(random, max(sizes)), []
    for size in sizes:
        tables.append(values[:, :size] ^ random.integers(0, 256, size, np.uint8))
        values = values << 1 ^ (values >> 7) * np.uint8(0x1B)
    return tables


def _shuffled_bytes(random: np.random.Generator, size: int) -> Bytes:
    return random.permuted(np.arange(_SWEEP, dtype=np.uint8)[:, None].repeat(size, 1), axis=0)


def _extreme(schedule: Schedule, stage: int, block: int) -> Values:
    random = np.random.default_rng([schedule.seed, _EXTREME_STREAM, stage, block])
    secrets = {}
    for argument in schedule.signature.with_role(Role.SECRET):
        values = random.integers(0, 256, (_EXTREME, argument.size), np.uint8)
        if block % 4 == 0:
            values[0], values[1] = 0, 0xFF
        elif block == 1:
            values[0] = schedule.fixed(argument.name)
        else:  # whole words or bytes of zeros or of ones
            step = random.choice([1, 4, max(argument.size, 1)])
            chosen = np.repeat(random.random(values.shape) < 0.5, step, 1)
            values[chosen[:, : argument.size]] = random.choice([0, 0xFF])
        secrets[argument.name] = values
    if block % 2:  # equal secrets cancel
        first, *others = secrets.values()
        for values in others:
            size = min(first.shape[1], values.shape[1])
            values[1, :size] = first[1, :size]
    return secrets


def public_values(schedule: Schedule, blocks: int) -> list[Values]:
    """The schedule's own, the extremes, and a sweep that gives each byte all its values."""
    sizes = {
        each.name: each.size for each in schedule.signature.with_role(Role.PUBLIC) if each.size
    }
    if not sizes:
        return [{}] * blocks
    random = np.random.default_rng([schedule.seed, _PUBLIC_STREAM])
    values: list[Values] = [{name: schedule.fixed(name) for name in sizes}]
    values += [{name: np.full(sizes[name], byte, np.uint8) for name in sizes} for byte in (0, 0xFF)]
    while len(values) < blocks:
        sweeps = {name: _shuffled_bytes(random, sizes[name]) for name in sizes}
        values += [{name: sweeps[name][row] for name in sizes} for row in range(_SWEEP)]
    return values[:blocks]


def sweep_blocks(schedule: Schedule) -> int:
    """How many values of the public inputs a whole sweep has."""
    has_public = any(each.size for each in schedule.signature.with_role(Role.PUBLIC))
    return 3 + _SWEEP if has_public else 0
