"""Some traces in memory, with everything that is known about each."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fantomlab._core import Array, InputError, spans
from fantomlab._datasets.source import Info, NamedField, Recorded, Source


class _InfoPart(NamedField):
    def __get__(self, batch: Any, owner: type) -> Any:
        return self if batch is None else getattr(batch.info, self.name)


@dataclass(frozen=True, kw_only=True, init=False, eq=False)
class Batch(Recorded):
    """Fields and the parts of `info` can be given by keyword, so also to `dataclasses.replace`.

    These win over `fields` and `info`, and a field that is given as None is dropped.
    """

    traces: Array
    lengths: Array
    """(n,) samples in each trace."""
    fields: Mapping[str, Array] = field(repr=False)
    info: Info = field(repr=False)

    source: _InfoPart = _InfoPart()
    cipher: _InfoPart = _InfoPart()
    scale: _InfoPart = _InfoPart()
    offset: _InfoPart = _InfoPart()
    limits: _InfoPart = _InfoPart()
    seed: _InfoPart = _InfoPart()
    steps: _InfoPart = _InfoPart()

    def __init__(
        self,
        *,
        traces: Array,
        lengths: Array,
        fields: Mapping[str, Array] | None = None,
        info: Info | None = None,
        **named: Any,
    ) -> None:
        details = {name: named.pop(name) for name in named.keys() & Info.__dataclass_fields__}
        known = {k: v for k, v in {**(fields or {}), **named}.items() if v is not None}
        info = replace(info or Info(), **details)
        vars(self).update(traces=traces, lengths=lengths, fields=known, info=info)

    @property
    def samples(self) -> int:
        return int(self.lengths.max())

    @property
    def arrays(self) -> dict[str, Array]:
        return {"traces": self.traces, "lengths": self.lengths, **self.fields}

    def take(self, rows: slice | Array) -> "Batch":
        fields = {name: array[rows] for name, array in self.fields.items()}
        return Batch(
            traces=self.traces[rows], lengths=self.lengths[rows], fields=fields, info=self.info
        )

    def read(self, rows: range, size: int, threads: int | None = None) -> Iterator["Batch"]:
        return map(self.take, spans(rows.stop, size, rows.start))

    def for_worker(self, rows: range) -> tuple[Source, range]:
        return self.take(slice(rows.start, rows.stop)), range(len(rows))

    def required(self, name: str, purpose: str) -> Array:
        if name not in self.fields:
            option = "--key" if name == "keys" else f"--{name}"
            raise InputError(
                f"{purpose} needs {name}, and these traces have none; import them with {option}"
            )
        return self.fields[name]

    def check_rows(self) -> None:
        for name, array in self.arrays.items():
            if len(array) != len(self):
                raise InputError(f"there are {len(self)} traces but {len(array)} {name}")


def join(batches: Iterable[Batch], most: int, info: Info) -> Batch:
    """Batches of at most `most` traces in all, as one. Each is let go once it is copied."""
    whole: dict[str, Array] = {}
    count = 0
    for batch in batches:
        for name, part in batch.arrays.items():
            if name not in whole:
                whole[name] = np.zeros((most, *part.shape[1:]), part.dtype)
            place = whole[name]
            if name == "traces":
                if (missing := part.shape[1] - place.shape[1]) > 0:
                    place = whole[name] = np.pad(place, ((0, 0), (0, missing)))
                place = place[:, : part.shape[1]]
            place[count : count + len(batch)] = part
        count += len(batch)
    arrays = {name: array[:count] for name, array in whole.items()}
    return Batch(
        traces=arrays.pop("traces"), lengths=arrays.pop("lengths"), fields=arrays, info=info
    )
