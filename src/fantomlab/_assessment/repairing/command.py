"""`fantomlab.repair`: from masked code that leaks to an assembly file that passes the audit."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from fantomlab._assessment.auditing.blame import SHOWS_AGAIN
from fantomlab._assessment.auditing.command import audit_bench, audit_plan
from fantomlab._assessment.auditing.result import Audit
from fantomlab._assessment.constant_time.secrets import SecretTracking
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._assessment.plan.controls import is_masked
from fantomlab._assessment.plan.plan import Plan
from fantomlab._assessment.repairing.checks import check_outputs, check_tracking
from fantomlab._assessment.repairing.document import changes_in, final, mark_leaks, paths_in
from fantomlab._assessment.repairing.mending import UNMENDABLE
from fantomlab._assessment.repairing.result import Repair
from fantomlab._assessment.repairing.rounds import Rounds
from fantomlab._assessment.run.fold import Workers
from fantomlab._capture import (
    MOST_CALLS,
    EmulatedBench,
    Schedule,
    TargetName,
    audit_schedule,
    load_image,
    measure_calls,
    open_emulator,
)
from fantomlab._core import (
    FantomlabError,
    InputError,
    check_flag,
    check_replaceable,
    check_type,
    dated,
    progress_bar,
    staging_folder,
)
from fantomlab._firmware import Flow, load_listing
from fantomlab._options import AssessOptions, BuildOptions, settle, split_target

_LONGEST = 1_000_000
"""In cycles."""


@dated
def repair(
    target: TargetName | Sequence[TargetName],
    *,
    out: str | os.PathLike[str],
    overwrite: bool = False,
    runs: int | None = None,
    threads: int | None = None,
    progress: bool = True,
    **options: Unpack[AssessOptions],
) -> Repair:
    """Write the target to `out`, a .S file, so changed that no two shares meet in the core.

    `target`, `runs` and `options` are as for `audit`, whose verdict on the file is the result's.
    A value that leaks by itself is named and left as it is. `overwrite` replaces a file that is
    not generated code.
    """
    target, options = split_target(target, options)
    plan = audit_plan(target, options, runs, threads, "a repair")
    path = _checked_out(out, overwrite, plan)
    original = open_emulator(load_image(plan.target, plan.setup), plan.setup, verdict=True)
    schedule = audit_schedule(original.image, plan.options)
    _check_target(original, schedule, plan)
    listing = load_listing(plan.target, **settle(BuildOptions, plan.setup))
    workers = Workers(threads, progress=progress)
    before, tracking = audit_bench(original, schedule, plan, workers, runs)

    with (
        tempfile.TemporaryDirectory() as folder,
        progress_bar(progress, "repair", None, unit="audits", delay=1) as bar,
    ):
        file = Path(folder, path.name)
        rounds = Rounds(listing, original.image, plan.setup, tracking, workers, file, bar.update)
        after, tracked = _mend(rounds, schedule, replace(plan, image_sha256=None), workers, runs)
        repaired = rounds.bench()
        checked = check_outputs(original, repaired, schedule, tracking)
        check_tracking(tracking, tracked)
        model, blocks = str(original.options["model"]), Flow(listing).blocks
        mark_leaks(listing.place(repaired.image), after)
        paths = paths_in(blocks, rounds.ran)
        text = final(listing, original.image, after, model, paths)
        if rounds.build(text).image.sha256 != repaired.image.sha256:
            raise FantomlabError("the file would not give the image that was audited")

    with staging_folder(path) as staging:
        (staging / path.name).write_text(text, "utf-8", newline="\n")
        (staging / path.name).replace(path.resolve())
    return Repair(
        verdict=after.verdict,
        target=original.image.name,
        out=str(path),
        model=model,
        model_revision=original.revision,
        before=before,
        after=after,
        cycles_before=_cycles(original, plan),
        cycles_after=_cycles(repaired, plan),
        changes=changes_in(blocks),
        paths=paths,
        checked_calls=checked,
        notes=[*_notes(after), *rounds.notes],
    )


def _checked_out(out: str | os.PathLike[str], overwrite: bool, plan: Plan) -> Path:
    check_type("out", out, str | os.PathLike, "a path")
    check_flag("overwrite", overwrite)
    path = Path(out).expanduser()
    if path.suffix != ".S":
        raise InputError(f"out must end in .S, not {path.name}")
    sources = [Path(name).expanduser() for name in (plan.target, *plan.setup.get("sources", ()))]
    if path.exists() and any(each.exists() and each.samefile(path) for each in sources):
        raise InputError(f"{path} is a source of the target; give the repaired file another name")
    check_replaceable(path, overwrite)
    return path


def _check_target(bench: EmulatedBench, schedule: Schedule, plan: Plan) -> None:
    name, cycles = bench.image.name, bench.machine.typical_cycles
    if plan.options["only"]:
        raise InputError("a repair takes no `only`; name the function to mend with --call")
    if not is_masked(bench, schedule):
        raise InputError(
            f"{name} is not masked: its values are secrets themselves, and no instruction between "
            "them can hide that; mask it first, as `fantomlab mask` does"
        )
    if not bench.machine.is_batch:
        raise InputError(f"{name} cannot be audited, since only the reference engine runs it")
    if cycles > _LONGEST:
        raise InputError(
            f"{name} takes {cycles:,} cycles, and a repair takes on at most {_LONGEST:,}; "
            "mend its parts, which --call names"
        )


def _mend(
    rounds: Rounds, schedule: Schedule, plan: Plan, workers: Workers, runs: int | None
) -> tuple[Audit, SecretTracking]:
    """The last audit, which has a seed of its own, of the listing as it then stands."""
    alpha = plan.options["alpha"]
    while True:
        rounds.mend(schedule, alpha)
        schedule = replace(schedule, seed=(schedule.seed + 1) % (1 << 64))
        after, tracking = audit_bench(rounds.bench(), schedule, plan, workers, runs)
        if all(map(_is_a_flaw, after.leaks)) or not rounds.mend_once(schedule, alpha, runs):
            return after, tracking


def _cycles(bench: EmulatedBench, plan: Plan) -> int:
    """As `cost` gives them."""
    usages = measure_calls(bench.image, plan.setup, MOST_CALLS)
    return round(sum(usage.cycles for usage in usages) / len(usages))


def _is_a_flaw(leak: Leak) -> bool:
    """Whether it is of the masking, and not of two words that meet."""
    shows_a_value = any(term.label in leak.terms for term in UNMENDABLE)
    return shows_a_value or not leak.terms or SHOWS_AGAIN in leak.cause


def _notes(after: Audit) -> list[str]:
    if any(map(_is_a_flaw, after.leaks)):
        return [
            "no clear can mend a value or a branch that itself depends on a secret: the masking "
            "is at fault there, as when shares are recombined or a mask is used twice"
        ]
    return [
        "no mend was found for these: both shares are in one word, or they meet within one "
        "instruction, or in a function that is not among the sources"
    ] * bool(after.leaks)
