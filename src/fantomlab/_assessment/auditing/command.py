"""`fantomlab.audit`: from a target to every instruction that leaks by itself."""

from collections.abc import Sequence
from typing import Unpack

from fantomlab._assessment.auditing.cautions import gather_cautions
from fantomlab._assessment.auditing.result import Audit
from fantomlab._assessment.auditing.secrets import with_secrets
from fantomlab._assessment.auditing.terms import audit_terms
from fantomlab._assessment.changes.command import Kept
from fantomlab._assessment.changes.gate import Place, gated_and_kept
from fantomlab._assessment.constant_time.secrets import SecretTracking
from fantomlab._assessment.narrowing.result import Assumptions
from fantomlab._assessment.narrowing.rules import Narrowing
from fantomlab._assessment.narrowing.sieve import Sieve
from fantomlab._assessment.plan.controls import is_masked
from fantomlab._assessment.plan.plan import Plan
from fantomlab._assessment.run.fold import Workers
from fantomlab._capture import (
    Campaign,
    EmulatedBench,
    Schedule,
    TargetName,
    audit_schedule,
    load_image,
    open_emulator,
)
from fantomlab._core import Verdict, check_threads, check_whole, dated
from fantomlab._options import (
    AssessOptions,
    BuildOptions,
    ControlOptions,
    EmulatorOptions,
    FunctionOptions,
    NarrowingOptions,
    declared,
    refuse_others,
    settle,
    split_target,
)

_CHECKED_OUTPUTS = 32
_MOST_RUNS = 50_000_000
_OWN_OPTIONS = (
    *("seed", "key", "tweak", "alpha", "power", "bench"),
    *(
        name
        for group in (
            ControlOptions,
            NarrowingOptions,
            FunctionOptions,
            BuildOptions,
            EmulatorOptions,
        )
        for name in declared(group)
    ),
)


@dated
def audit(
    target: TargetName | Sequence[TargetName],
    *,
    runs: int | None = None,
    out: Place | None = None,
    overwrite: bool = False,
    baseline: Kept | None = None,
    sarif: Place | None = None,
    threads: int | None = None,
    progress: bool = True,
    **options: Unpack[AssessOptions],
) -> Audit:
    """Test each leakage term of each instruction by itself, on the emulator and without noise.

    `target` and `options` are as for `assess`: the build, the `model`, `seed`, `alpha`, `only`,
    `allow` and what the controls may let pass. `key` and `tweak` are tried among many others.
    More `runs` show a smaller bias. `threads` changes no number. `out`, `baseline` and `sarif` are
    as for `assess`.
    """
    target, options = split_target(target, options)
    with gated_and_kept(target, baseline, sarif, out, overwrite) as gate:
        return gate.judge(_audit(target, runs, threads, progress, options))


def _audit(
    target: TargetName,
    runs: int | None,
    threads: int | None,
    progress: bool,
    options: AssessOptions,
) -> Audit:
    plan = audit_plan(target, options, runs, threads, "an audit")
    bench = open_emulator(load_image(plan.target, plan.setup), plan.setup, verdict=True)
    schedule = audit_schedule(bench.image, plan.options)
    return audit_bench(bench, schedule, plan, Workers(threads, progress=progress), runs)[0]


def audit_plan(
    target: TargetName, options: AssessOptions, runs: int | None, threads: int | None, task: str
) -> Plan:
    plan = Plan.create(target, options)
    refuse_others(options, _OWN_OPTIONS, task)
    check_threads(threads)
    if runs is not None:
        check_whole("runs", runs, 1, _MOST_RUNS)
    return plan


def audit_bench(
    bench: EmulatedBench, schedule: Schedule, plan: Plan, workers: Workers, runs: int | None
) -> tuple[Audit, SecretTracking]:
    image, chosen = bench.image, plan.options
    Campaign(bench, schedule).batch(range(min(bench.batch_size, _CHECKED_OUTPUTS)))
    narrowing = Narrowing.of(chosen)
    cautions = gather_cautions(bench, schedule, settle(ControlOptions, chosen), narrowing)
    sieve = Sieve(bench, narrowing, cautions.tracking) if narrowing else None
    masked = is_masked(bench, schedule)
    tested = audit_terms(
        bench,
        schedule,
        workers,
        alpha=chosen["alpha"],
        power=chosen["power"],
        runs=runs,
        tracking=cautions.tracking,
        masked=masked,
        sieve=sieve,
    )
    tested = with_secrets(tested, bench, schedule, workers.threads)
    exempt = [*(sieve.exempt if sieve else ()), *tested.exempt]
    assumed = Assumptions.gather(narrowing, exempt, image.signature, cautions.tracking)
    absent = sieve.absent(schedule) if sieve else []
    doubts = [*absent, *assumed.doubts, *cautions.doubts, *tested.doubts]
    notes = [
        *plan.image_notes(image.sha256),
        *bench.notes,
        *assumed.warnings,
        *cautions.notes,
        *tested.notes,
    ]
    if tested.leaks:
        verdict, reasons, notes = Verdict.LEAK, [tested.finding], doubts + notes
        if not masked:
            notes.append("the target is not masked, so whatever handles a secret leaks")
    elif doubts:
        verdict, reasons = Verdict.INCONCLUSIVE, doubts
    else:
        verdict, reasons = Verdict.NO_LEAK_FOUND, [tested.finding]
        notes += [
            "terms were tested one at a time; shares that only meet in a sum of terms, or of "
            "cycles, need `assess` with --order or --pairs",
            "an emulated pass does not clear a real chip",
        ]
    result = Audit(
        verdict=verdict,
        reasons=assumed.qualified(reasons),
        notes=notes,
        target=image.name,
        model_revision=bench.revision,
        seed=schedule.seed,
        tested=tested,
        doubts=doubts,
        assumptions=assumed,
        settings={"image": image.provenance, "bench": bench.settings()},
    )
    return result, cautions.tracking
