"""`assess`: from a target or a plan to a verdict, and the folder that records it."""

import json
import logging
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import filelock

from fantomlab._assessment.plan.evaluation import Evaluation, Progress
from fantomlab._assessment.plan.plan import Plan
from fantomlab._assessment.plan.result import Assessment
from fantomlab._assessment.plan.runs import plan_runs
from fantomlab._assessment.run.checkpoint import Checkpoint
from fantomlab._assessment.run.cluster import connected
from fantomlab._assessment.run.fold import Workers
from fantomlab._capture import Campaign, choose_seed, load_image, open_bench
from fantomlab._core import ASSESSMENT_FILES, InputError, check_threads, render, superseding
from fantomlab._options import AssessOptions

_RESULT, _REPORT = ASSESSMENT_FILES
_PLAN, _CHECKPOINT = "plan.toml", "checkpoint.npz"
_PLAN_HEADER = "# The plan as it was run. Give this file to `fantomlab assess` to repeat it.\n"
_LIBRARIES = ("numpy", "scipy", "numba", "unicorn", "capstone")


def assess(
    target: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    cluster: Any = None,
    threads: int | None = None,
    progress: bool = True,
    **options: Unpack[AssessOptions],
) -> Assessment:
    """Test a target for leakage, with controls, and on the emulator name the lines that leak.

    `target` is CIPHER/VARIANT, a .c, .S, .elf or .hex file, or a .toml plan. `options` are the keys
    of a plan and of its [setup] table, such as `traces=`, `order=`, `pairs=`, `model=` and
    `shares=`. Traces stream into the statistics and are not stored.

    The folder `out` receives the plan, the result and a report. If a run into it was interrupted,
    the same call resumes it; a finished result is replaced only with `overwrite`. If that
    call fails, the old result and report are left with `.superseded` after their names.
    `cluster` is a Dask client or a scheduler's address; neither it nor `threads` changes a number.
    """
    folder = None if out is None else Path(out)
    with ExitStack() as stack:
        if folder and overwrite:  # before anything that can fail
            stack.enter_context(superseding(folder / name for name in ASSESSMENT_FILES))
        scope = {"scope": options.pop("scope", None)}  # an open device is no part of a plan
        plan = Plan.create(target, options)
        check_threads(threads)
        image = load_image(plan.target, plan.setup)
        notes = plan.image_notes(image.sha256)
        for note in notes:
            logging.getLogger(__name__).warning("%s", note)
        checkpoint, earlier = None, None
        if folder:
            stack.enter_context(_claimed(folder, overwrite))
            checkpoint = Checkpoint(folder / _CHECKPOINT)
            earlier = checkpoint.identity() if checkpoint.path.exists() and not overwrite else None
        seed = plan.options["seed"]
        if earlier and seed is None:
            seed = earlier.get("seed")
        bench = stack.enter_context(closing(open_bench(image, {**plan.setup, **scope})))
        planned = plan_runs(plan.with_options(seed=choose_seed(seed)), bench)
        provenance = Campaign(bench, planned.random_against_random.schedule).provenance()
        provenance["key"] = provenance.pop("schedule")["key"]
        provenance["versions"] = {"python": platform.python_version()}
        provenance["versions"] |= {name: version(name) for name in _LIBRARIES}

        identity = planned.plan.to_json() | {"target": image.sha256, "setup": bench.settings()}
        identity = json.loads(json.dumps(identity | {"fantomlab": provenance["fantomlab"]}))
        state = _resumed(checkpoint, earlier, identity) if checkpoint and earlier else Progress()

        def save() -> None:
            if checkpoint:
                checkpoint.save(identity, state)

        if cluster is not None:
            if not bench.emulated:
                raise InputError("a cluster can share the emulator's work, but not a real board's")
            cluster = stack.enter_context(connected(cluster))
        save()
        evaluation = Evaluation(planned, bench, Workers(threads, cluster, progress), state, save)
        result = evaluation.carry_out(provenance)
        result = replace(result, notes=[*notes, *result.notes])
        if folder:
            return _write(result, planned.plan.to_toml(folder, image.sha256), folder, Path(target))
        return result


@contextmanager
def _claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the results need a folder")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another assessment is writing to {folder}") from None
    try:
        taken = [name for name in ASSESSMENT_FILES if (folder / name).exists()]
        if taken and not overwrite and not (folder / _CHECKPOINT).exists():
            raise InputError(
                f"{folder} already holds {taken[0]}; choose another folder, or use --overwrite"
            )
        # Those that lie beside a checkpoint, or that another process has just written.
        with superseding(folder / name for name in taken):
            yield
    finally:
        lock.release()


def _resumed(checkpoint: Checkpoint, earlier: dict[str, Any], identity: dict[str, Any]) -> Progress:
    names = sorted(earlier.keys() | identity.keys())
    if changed := [name for name in names if earlier.get(name) != identity.get(name)]:
        state = checkpoint.state() if "fantomlab" not in changed else None
        if (
            isinstance(state, Progress) and not state.started
        ):  # it failed before it had anything to lose
            return Progress()
        raise InputError(
            f"{checkpoint.path.parent} holds an unfinished assessment with another "
            f"{', '.join(changed)}; repeat that one, choose another folder, or use --overwrite"
        )
    state = checkpoint.state()
    if not isinstance(state, Progress):
        raise InputError(f"{checkpoint.path} is no checkpoint; use --overwrite")
    logging.getLogger(__name__).warning(
        "resuming after %d finished runs and %d traces", len(state.finished), state.traces
    )
    return state


def _write(result: Assessment, plan: str, folder: Path, target: Path) -> Assessment:
    result = replace(result, report=folder / _REPORT)
    # The user's own plan.toml may live in this folder.
    plan_file = folder / _PLAN
    if plan_file.resolve() == target.resolve() or (
        plan_file.exists() and not plan_file.read_bytes().startswith(_PLAN_HEADER.encode())
    ):
        plan_file = folder / "plan-as-run.toml"
    for path, text in (
        (plan_file, _PLAN_HEADER + plan),
        (folder / _REPORT, render("assessment_html", result, plan_file.name)),
        (folder / _RESULT, json.dumps(result.to_json(), indent=1, allow_nan=False) + "\n"),
    ):
        scratch = path.with_name(path.name + ".partial")
        scratch.write_text(text, encoding="utf-8", errors="replace")  # names need not be UTF-8
        scratch.replace(path)
    (folder / _CHECKPOINT).unlink()
    return result
