"""What an export notes about itself, for which the other program's format has no place."""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from fantomlab._core import Array
from fantomlab._datasets.exchange.formats.lazy_arrays import LazyArray, Mapped
from fantomlab._datasets.store.chunks import FIELD_TYPES
from fantomlab._datasets.store.header import ARRAY_NAME, ARRAYS
from fantomlab._datasets.store.writer import as_json

DESCRIPTION = "fantomlab"
"""Name of the array or attribute that holds it."""


@dataclass(frozen=True, kw_only=True)
class Description:
    fantomlab_export: Literal[1]
    source: str | None = None
    cipher: str | None = None
    scale: float
    offset: float
    limits: tuple[int | float, int | float] | None
    provenance: dict[str, Any] = field(default_factory=dict)
    sample_rate: Annotated[float, msgspec.Meta(gt=0)] | None = None
    units: str | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    doubts: tuple[str, ...] = ()
    fields: dict[Annotated[str, msgspec.Meta(pattern=ARRAY_NAME)], tuple[str, list[int]]] = field(
        default_factory=dict
    )
    """The type and row shape of each field that a block cipher does not have."""
    swapped: bool = False
    """A decryption, whose ciphertexts are written as the input and plaintexts as the output."""

    @classmethod
    def parse(cls, text: object) -> "Description | None":
        """None for any other program's description."""
        try:
            return msgspec.json.decode(str(text), type=cls)
        except (msgspec.MsgspecError, UnicodeError):
            return None

    def text(self) -> str:
        return json.dumps(as_json(vars(self), "what is known about these traces"))

    def restore(self, tables: dict[str, Any]) -> dict[str, LazyArray]:
        """Take the fields that it lists out of `tables`, each in its own type and shape."""
        restored: dict[str, LazyArray] = {}
        for label, table in list(tables.items()):
            name = label.rpartition("/")[2].lower()
            if name not in self.fields or name in ARRAYS or isinstance(table, str):
                continue
            kind, shape = self.fields[name]
            fits = np.prod(table.shape[1:]) == np.prod(shape) and min(shape, default=1) > 0
            if fits and kind in FIELD_TYPES and table.dtype.name in FIELD_TYPES:
                restored[name] = Mapped(tables.pop(label), partial(_recast, kind, shape))
        return restored


def _recast(kind: str, shape: list[int], rows: Array) -> Array:
    return rows.astype(kind).reshape(len(rows), *shape)
