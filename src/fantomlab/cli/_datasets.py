"""Commands that bring traces in, hand them out and describe them."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fantomlab._core import InputError
from fantomlab._options import TimingOptions
from fantomlab.cli._flags import PATH, flag, parsed_by
from fantomlab.cli._output import emit, json_option

if TYPE_CHECKING:
    from fantomlab._datasets import Dataset

_catalogue_option = click.option(
    "--catalogue", type=PATH, metavar="FILE", help="Use this catalogue, not the lab's own."
)


def _parse_limits(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"--limits must be LOW:HIGH, as in 0:1023, not {text!r}") from None
    return low, high


def _summary(data: "Dataset") -> dict[str, Any]:
    return {
        "dataset": str(data.path),
        "traces": len(data),
        "samples": data.samples,
        "source": data.source,
        "model_revision": data.model_revision,
        "cipher": data.cipher,
        "arrays": ["traces", "lengths", *data.fields],
    }


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@click.option("--out", required=True, type=PATH, metavar="DATASET", help="The dataset to create.")
@click.option("--plaintexts", type=PATH, metavar="FILE", help="Hex text or an array.")
@click.option("--ciphertexts", type=PATH, metavar="FILE", help="Hex text or an array.")
@click.option("--groups", type=PATH, metavar="FILE", help="0 (fixed) or 1 (random) per trace.")
@click.option("--key", metavar="HEX", help="The key of all traces.")
@click.option("--keys", type=PATH, metavar="FILE", help="A key for each trace.")
@click.option("--cipher", metavar="NAME", help="Default: the one that fits key and ciphertexts.")
@click.option("--channel", metavar="NAME", help="CSV: the column, by name or counting from 1.")
@click.option("--variable", metavar="NAME", help="The array or HDF5 group that holds the traces.")
@click.option(
    "--traces-in", type=click.Choice(["rows", "columns"]), help="What in a matrix is one trace."
)
@click.option(
    "--data-layout",
    metavar="SPEC",
    help="Names for unnamed columns or data bytes, as in plaintext:16,samples,group:1.",
)
@click.option(
    "--header/--no-header", default=None, help="CSV: whether a first row 0,1,2 is the heading."
)
@click.option(
    "--base", type=click.Choice([2, 10, 16]), help="Of plaintexts, ciphertexts and keys in text."
)
@click.option("--dtype", metavar="TYPE", help="Raw samples: their type, as in uint8 or '>i2'.")
@click.option("--samples", type=int, metavar="N", help="Raw samples: how many make a trace.")
@flag("decimal", group=TimingOptions)
@click.option("--ragged", is_flag=True, help="Accept files whose traces differ in length.")
@click.option(
    "--limits",
    metavar="LOW:HIGH",
    help="The samples at which the converter clips, as the file holds them.",
    **parsed_by(_parse_limits),
)
@json_option
def _import(files: tuple[Path, ...], out: Path, as_json: bool, **options: Any) -> int:
    """Bring trace files into a new dataset.

    Reads ChipWhisperer projects, .ets and other HDF5, .trs, .npy, .npz, .mat, Zarr, LeCroy .trc,
    Tektronix .wfm and .isf, and CSV, whatever their names, and raw samples. Numbered files, or a
    folder of them, are taken in natural order. Running the same import again changes nothing.
    """
    from fantomlab._datasets import import_traces

    data = import_traces(files, out, progress=True, **options)
    extras = ", ".join(data.fields)
    text = f"Imported {len(data)} traces of {data.samples} samples into {out}"
    emit(as_json, _summary(data), f"{text}, with {extras}." if extras else f"{text}.")
    return 0


@click.command("export")
@click.argument("dataset", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="FILE", help="Its ending sets the format.")
@click.option("--pad", is_flag=True, help="Fill traces of unequal length up with zeros.")
@json_option
def _export(dataset: Path, out: Path, pad: bool, as_json: bool) -> int:
    """Write a dataset for another tool.

    FILE ends in .npz, .ets, .trs, or for a ChipWhisperer project in .cwp or .zip.
    """
    from fantomlab._datasets import export_traces, open_dataset

    data = open_dataset(dataset)
    export_traces(data, out, pad=pad)
    text = f"Exported {len(data)} {data.source} traces of {data.samples} samples to {out}."
    emit(as_json, _summary(data) | {"file": str(out)}, text)
    return 0


@click.command("info")
@click.argument("dataset", type=PATH)
@click.option("--quick", is_flag=True, help="Do not read the samples to check them.")
@json_option
def _info(dataset: Path, quick: bool, as_json: bool) -> int:
    """Describe a dataset, and check every chunk of it."""
    import numpy as np

    from fantomlab._datasets import open_dataset

    data = open_dataset(dataset)
    if not quick:
        data.verify()
    counts = [] if data.groups is None else np.bincount(data.groups).tolist()
    info, names = data.info, list(data.fields)
    fields: dict[str, Any] = {
        **_summary(data),
        "shortest": int(data.lengths.min()) if len(data) else 0,
        "dtype": data.traces.dtype.name,
        "scale": data.scale,
        "offset": data.offset,
        "limits": data.limits,
        "sample_rate": info.sample_rate,
        "units": info.units,
        "fields": {
            name: {"dtype": array.dtype.name, "shape": list(array.shape[1:])}
            for name, array in data.lazy_arrays().items()
            if name in names
        },
        "steps": info.steps,
        "doubts": list(info.doubts),
        "groups": {str(label): count for label, count in enumerate(counts) if count},
        "checked": not quick,
        "settings": data.settings,
        "provenance": data.provenance,
    }
    ragged = fields["shortest"] != data.samples
    rows = {
        "traces": f"{len(data)}, {data.source}",
        "model": f"revision {data.model_revision}" if data.model_revision else "",
        "samples": f"{fields['shortest']} to {data.samples}" if ragged else data.samples,
        "values": f"{fields['dtype']} * {data.scale:g} + {data.offset:g}",
        "units": info.units or "",
        "rate": f"{info.sample_rate:g} samples a second" if info.sample_rate else "",
        "limits": "{:g} to {:g}".format(*data.limits) if data.limits else "",
        "cipher": data.cipher or "unknown",
        "arrays": ", ".join(fields["arrays"]),
        "groups": ", ".join(f"{n} in group {label}" for label, n in fields["groups"].items()),
        "steps": json.dumps(info.steps) if info.steps else "",
        "doubts": "; ".join(info.doubts),
        "chunks": "not checked" if quick else "all present, with the right checksums",
    }
    lines = [f"{name:<9}{value}" for name, value in rows.items() if value != ""]
    for title in ("settings", "provenance"):
        lines += [title] if fields[title] else []
        for name, value in fields[title].items():
            text = value if isinstance(value, str) else json.dumps(value)
            lines.append(f"  {name}: {text if len(text) <= 200 else text[:197] + '...'}")
    emit(as_json, fields, "\n".join(lines))
    return 0


@click.group("datasets")
def _datasets() -> None:
    """List and download public trace sets."""


@_datasets.command("list")
@_catalogue_option
@json_option
def _list(catalogue: Path | None, as_json: bool) -> int:
    """Show the catalogue."""
    from dataclasses import asdict

    from fantomlab._datasets import read_catalogue

    sets = read_catalogue(catalogue)
    text = "\n".join(
        f"{name} ({public.bytes / 1e6:.1f} MB)\n  {public.description}\n"
        f"  Credit: {public.credit}. Licence: {public.licence}."
        for name, public in sets.items()
    )
    emit(as_json, {"datasets": [{"name": name} | asdict(s) for name, s in sets.items()]}, text)
    return 0


@_datasets.command("fetch")
@click.argument("name")
@click.option("--out", type=PATH, metavar="DIR", help="Default: a folder named after the set.")
@_catalogue_option
@json_option
def _fetch(name: str, out: Path | None, catalogue: Path | None, as_json: bool) -> int:
    """Download a set, and check it against the catalogue's checksums."""
    from fantomlab._datasets import fetch, read_catalogue

    sets = read_catalogue(catalogue)
    if name not in sets:
        raise InputError(f"unknown set {name!r}; choose from {', '.join(sets)}")
    public, folder = sets[name], out or Path(name)
    fetch(public, folder)
    place = folder.as_posix()  # A backslash would need quotes, and cmd does not know these.
    arguments = [argument.replace("{}", place) for argument in public.import_arguments]
    command = shlex.join(["fantomlab", "import", *arguments, "--out", f"{place}.zarr"])
    fields = {
        "folder": str(folder),
        "files": [str(folder / file.path) for file in public.files],
        "credit": public.credit,
        "licence": public.licence,
        "import": command,
    }
    text = (
        f"{name} is in {folder}. Credit: {public.credit}. Licence: {public.licence}.\n"
        f"To make it a dataset: {command}"
    )
    emit(as_json, fields, text)
    return 0


COMMANDS = [_import, _export, _info, _datasets]
