"""`assess` of stored traces: which options apply, and what the record says of the data."""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from fantomlab._assessment.attacks.cpa import first_traces
from fantomlab._assessment.journal.index import CHECKPOINT, REPORT
from fantomlab._assessment.journal.writing import claimed, library_versions, write_record
from fantomlab._assessment.measured.evaluation import StoredEvaluation
from fantomlab._assessment.plan.plan import PLAN_VERSION
from fantomlab._assessment.plan.result import Assessment
from fantomlab._assessment.run.cluster import connected
from fantomlab._assessment.run.fold import Workers
from fantomlab._assessment.run.inputs import Data, cipher_model, open_source
from fantomlab._ciphers import Cipher, cipher_names
from fantomlab._core import InputError, __version__, check_known, check_threads, plain
from fantomlab._datasets import Recorded
from fantomlab._options import (
    AssessOptions,
    PlanOptions,
    as_read,
    declared,
    given,
    refuse_others,
    settle,
)

_OPTIONS = (
    *("traces", "seed", "cipher", "key", "tweak", "specific", "attack", "window"),
    *("order", "pairs", "max_distance", "tuples", "chi_squared"),
    *("alpha", "rule", "effect", "level", "power"),
)
_TRACE_SUFFIXES = {".zarr", ".npy", ".npz", ".trs", ".h5", ".hdf5", ".ets", ".cwp", ".mat", ".csv"}


def is_stored(target: object) -> bool:
    """Whether a `target` that is no source stands for traces, and not for code or a plan."""
    if not isinstance(target, str | os.PathLike):
        return hasattr(target, "shape")  # `open_source` says how to make a source of an array
    path = Path(target)
    return path.suffix.lower() in _TRACE_SUFFIXES or os.path.lexists(path / "zarr.json")


def assess_stored(
    source: Data,
    options: Mapping[str, Any],
    workers: Workers,
    folder: Path | None,
    overwrite: bool,
    note: str | None,
    judge: Callable[[Assessment], Assessment],
) -> Assessment:
    evaluate = _prepared(source, options, workers)  # Bad input leaves no folder behind.
    if folder is None:
        return judge(evaluate())
    if (folder / CHECKPOINT).exists() and not overwrite:
        raise InputError(
            f"{folder} holds an unfinished assessment; choose another folder, or use --overwrite"
        )
    if os.path.lexists(folder / "zarr.json"):
        raise InputError(f"{folder} is a dataset; the results need a folder of their own")
    with claimed(folder, overwrite):
        result = replace(judge(evaluate()), report=folder / REPORT)
        write_record(result, folder, note=note)
        (folder / CHECKPOINT).unlink(missing_ok=True)
        return result


def _prepared(
    source: Data, given_options: Mapping[str, Any], workers: Workers
) -> Callable[[], Assessment]:
    check_known("option", given_options, declared(AssessOptions))
    refuse_others(given_options, _OPTIONS, "stored traces")
    options = settle(PlanOptions, given_options)
    if options["effect"] and options["level"]:
        raise InputError("give effect or level, not both")
    if options["max_distance"] and not options["pairs"]:
        raise InputError("max_distance needs pairs")
    check_threads(workers.threads)

    whole = open_source(source)
    data = open_source(first_traces(whole, options["traces"]))
    if known := given({"key": options["key"], "tweak": options["tweak"]}):
        data = data.with_(**known)
    cipher = _cipher(given_options.get("cipher"), data)
    start, stop = options["window"] or (0, data.samples)
    if start >= data.samples:
        raise InputError(f"the window starts at {start}, but traces have {data.samples} samples")
    span = start, min(stop, data.samples)

    path = getattr(whole, "path", None)
    name = path.name if path else "traces in memory"
    chosen = {key: value for key, value in as_read(given(options)).items() if key in _OPTIONS}
    plan = {"version": PLAN_VERSION, "target": name, **chosen, "traces": len(data)}
    plan |= {"seed": options["seed"] or 0, **given({"cipher": cipher and cipher.name})}

    def evaluate() -> Assessment:
        cluster = nullcontext() if workers.cluster is None else connected(workers.cluster)
        with cluster as client:
            evaluation = StoredEvaluation(
                data, cipher, span, options, replace(workers, cluster=client)
            )
            return evaluation.carry_out(name, plan, _provenance(whole, path))

    return evaluate


def _cipher(chosen: str | Cipher | None, data: Recorded) -> Cipher | None:
    """A dataset may name a cipher of which there is no model."""
    recorded = data.info.cipher if data.info.cipher in cipher_names() else None
    return cipher_model(chosen or recorded) if chosen or recorded else None


def _provenance(data: Recorded, path: Path | None) -> dict[str, Any]:
    info = data.info
    dataset = {
        "path": path,
        "traces": len(data),
        "samples": data.samples,
        "sample_type": str(data.traces.dtype),
        "fields": list(data.fields),
        "sample_rate": info.sample_rate,
        "units": info.units,
        "limits": info.limits,
        "steps": info.steps,
    }
    facts = {"fantomlab": __version__, "dataset": given(dataset), "origin": info.provenance}
    return dict(plain(facts | {"versions": library_versions()}))
