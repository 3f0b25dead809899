"""A dataset as another program's file."""

import logging
import os
from pathlib import Path

from fantomlab._core import (
    FantomlabError,
    InputError,
    check_type,
    publish,
    refuse_existing,
    staging_folder,
)
from fantomlab._datasets.exchange.formats.outgoing import Outgoing
from fantomlab._datasets.exchange.formats.registry import WRITERS
from fantomlab._datasets.source import Recorded
from fantomlab._datasets.store.dataset import Dataset


def export_traces(
    dataset: Recorded | str | os.PathLike[str], out: str | os.PathLike[str], *, pad: bool = False
) -> None:
    """Write any source as .npz, .ets, .trs, or a ChipWhisperer project (.cwp or .zip).

    Nothing is overwritten, and the file appears only when it is complete. Samples keep their
    stored values. Traces of unequal length are refused unless `pad` allows zeros after them.
    """
    expected = "a dataset, its path, or a source such as from_arrays makes"
    check_type("dataset", dataset, Recorded | str | os.PathLike, expected)
    out = Path(out)
    data = dataset if isinstance(dataset, Recorded) else Dataset(dataset)
    write = WRITERS.get(out.suffix.lower())
    if write is None:
        raise InputError(f"cannot tell the format of {out}; end it in one of {', '.join(WRITERS)}")
    refuse_existing(out)
    outgoing = Outgoing(data, pad=pad)
    try:
        with staging_folder(out) as folder:
            write(outgoing, folder / out.name)
            # A project's data folder goes first, so that the project never points at nothing.
            parts = sorted(folder.iterdir(), key=lambda part: part.name == out.name)
            for part in parts:
                refuse_existing(out.with_name(part.name))
            for part in parts:
                publish(part, out.with_name(part.name))
    except OSError as error:
        raise FantomlabError(f"cannot write {out}: {error.strerror or error}") from error
    if (outgoing.scale, outgoing.offset) != (1, 0):
        logging.getLogger(__name__).warning(
            "samples are ADC codes: value = code * %r + %r", outgoing.scale, outgoing.offset
        )
