"""An import that is run again. What it would write is compared with what is there.

Names, sizes and dates of files prove nothing: a capture that is repeated keeps the first two,
and a copy changes the third.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fantomlab._core import InputError, refuse_existing
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store.dataset import Dataset
from fantomlab._datasets.store.header import Header
from fantomlab._datasets.store.layout import stored_rows
from fantomlab._datasets.store.writer import as_json

_NOT_COMPARED = ("fantomlab", "wrong_ciphertexts")
"""The release, and a count that follows from the fields."""


def earlier_import(out: Path) -> Dataset | None:
    """The dataset that an import left at `out`, or None if the place is free."""
    try:
        refuse_existing(out)
    except InputError as taken:
        try:
            earlier = Dataset(out)
        except (InputError, OSError):
            raise taken from None
        if "file_count" not in earlier.provenance:
            raise
        return earlier
    return None


def require_same(
    earlier: Dataset, out: Path, described: Mapping[str, Any], batches: Iterable[Batch]
) -> None:
    difference = _in_header(Header.read(out), described) or _in_rows(earlier, batches)
    if difference:
        refuse_existing(out, f"this import differs from it in {difference}, so choose another name")


def _in_header(header: Header, described: Mapping[str, Any]) -> str | None:
    old, new = as_json(asdict(header), "the dataset"), as_json(described, "the import")
    for name in new:
        if name != "provenance" and old[name] != new[name]:
            return f"its {name.replace('_', ' ')}"
    for name in sorted((old["provenance"] | new["provenance"]).keys() - _NOT_COMPARED):
        if old["provenance"].get(name) != new["provenance"].get(name):
            return f"its {name.replace('_', ' ')}"
    return None


def _in_rows(earlier: Dataset, batches: Iterable[Batch]) -> str | None:
    done, stored = 0, earlier.lazy_arrays()
    for batch in batches:
        rows = stored_rows(batch)
        if rows.keys() != stored.keys():
            return f"having {', '.join(sorted(rows.keys() ^ stored.keys()))} or not"
        if done + len(batch) > len(earlier):
            return "the number of traces"
        for name, new in rows.items():
            old = stored[name][done : done + len(batch)]
            if name == "traces":  # Wider ones differ in their lengths.
                old = old[:, : new.shape[1]]
            alike = (old.dtype.name, old.shape) == (new.dtype.name, new.shape)
            if not alike or not np.array_equal(old, new, equal_nan=name != "traces"):
                return f"its {name}"
        done += len(batch)
    return None if done == len(earlier) else "the number of traces"
