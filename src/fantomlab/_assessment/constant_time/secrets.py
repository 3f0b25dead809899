"""The instructions of an image whose branch, address or duration depends on a secret."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fantomlab._capture import EmulatedBench, Stimuli
from fantomlab._core import Bytes, Record, Site, Verdict, plural
from fantomlab._emulator import ADDRESS, BRANCH, LANES, LATENCY, NO_LEAKAGE, SELECT, Tracker
from fantomlab._isa import Instruction
from fantomlab._target import Role

_MOST_RUNS = 32
_INSTRUCTIONS_FOR_MORE_RUNS = 60_000
_MOST_LINES = 12
_NOUNS = {
    BRANCH: ("secret branch", "secret branches"),
    ADDRESS: ("secret address", "secret addresses"),
    LATENCY: (
        "variable-latency instruction on a secret",
        "variable-latency instructions on secrets",
    ),
}


class _Location(Site):
    """What `SecretUse.location` promises: a line, with the callers themselves in `inlined_from`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "inlined_from", self.callers)


@dataclass(frozen=True, kw_only=True)
class SecretUse(Site, Record):
    """One instruction that a secret steers."""

    kind: str
    """ "branch", "address", "latency", or "select" for a harmless conditional instruction."""
    times: int
    """How often in one run, at most."""

    _json = "kind address instruction function file line code inlined_from times"

    @property
    def location(self) -> Site:
        return replace(_Location.at(self), address=0, instruction="")

    def _more_json(self) -> dict[str, Any]:
        return {"code": self.text()}


@dataclass(frozen=True, kw_only=True)
class SecretTracking(Record):
    addresses: tuple[SecretUse, ...]
    branches: tuple[SecretUse, ...]
    """With the conditional instructions that use the bus or take longer when they run."""
    latencies: tuple[SecretUse, ...]
    selects: tuple[SecretUse, ...]
    """Instructions of IT blocks that take one cycle either way. They are no timing leak."""
    gaps: tuple[str, ...]
    """What could not be followed. With any, finding nothing proves nothing."""
    coverage: str
    runs: int

    @property
    def uses(self) -> tuple[SecretUse, ...]:
        """All that count as leaks."""
        return self.branches + self.latencies + self.addresses

    @property
    def verdict(self) -> Verdict:
        if self.uses:
            return Verdict.LEAK
        return Verdict.INCONCLUSIVE if self.gaps else Verdict.NO_LEAK_FOUND

    @property
    def reason(self) -> str:
        counts = Counter(use.kind for use in self.uses)
        found = [_counted(count, *_NOUNS[kind]) for kind, count in counts.items()]
        if not found and self.gaps:
            return f"tracking is incomplete: {self.gaps[0]}"
        return ", ".join(found) or "no secret branch, address or variable-latency operand"

    def _more_json(self) -> dict[str, Any]:
        return {
            "secret_addresses": len(self.addresses),
            "secret_branches": len(self.branches),
            "secret_latencies": len(self.latencies),
            "secret_selects": len(self.selects),
            "findings": self.uses + self.selects,
            "gaps": self.gaps,
            "coverage": self.coverage,
        }

    def lines(self) -> list[str]:
        """The findings by source line, then the gaps and the coverage."""
        places: dict[tuple[str, str], list[SecretUse]] = {}
        for use in self.uses + self.selects:
            places.setdefault((use.kind, str(use.location)), []).append(use)
        lines = []
        for (kind, place), (first, *others) in list(places.items())[:_MOST_LINES]:
            more = f" and {len(others)} more" if others else ""
            lines.append(
                f"{kind}: `{first.instruction}` at {first.address:#010x}{more}, in {place}"
            )
            if code := first.text():
                lines.append(f"    {code}")
        if len(places) > _MOST_LINES:
            lines.append(f"and {len(places) - _MOST_LINES} more places, which the JSON lists")
        if self.selects:
            lines.append("A select takes one cycle whether it runs or not, and is not counted.")
        lines += [f"Not followed: {gap}." for gap in self.gaps]
        return [*lines, f"Coverage: {self.coverage}."]

    def __str__(self) -> str:
        return "\n".join([f"{self.verdict}: {self.reason}", *self.lines()])


def track_secrets(bench: EmulatedBench, stimuli: Stimuli) -> SecretTracking:
    """Follow key and plaintext, in all their shares, through the runs of some of `stimuli`.

    One run is enough if nothing steers the path. Otherwise more are followed, first those of
    unlike lengths, with other tweaks, within a budget. Give a few dozen random stimuli or more.
    """
    jobs, outputs = _jobs_to_follow(bench, stimuli)
    tracker, image = Tracker(bench.machine), bench.image
    uses: Counter[tuple[str, Instruction]] = Counter()
    forks: dict[int, set[int]] = {}
    gaps: list[str] = []
    runs = instructions = 0
    steered = False
    for job, output in zip(jobs, outputs, strict=True):
        trail = tracker.follow(job)
        runs, instructions = runs + 1, instructions + trail.instructions
        uses |= trail.uses
        gaps += trail.gaps
        if trail.output not in (None, output.tobytes()):
            gaps.append("the tracked run gave another result than the engine's")
        for address, targets in trail.forks.items():
            forks.setdefault(address, set()).update(targets)
        steered |= trail.wanders or bool(forks) or any(kind == BRANCH for kind, _ in uses)
        if not steered or instructions > _INSTRUCTIONS_FOR_MORE_RUNS:
            break
    gaps += [
        f"masks or the tweak decide a branch that went only one way, at {image.locate(address)}"
        for address, targets in forks.items()
        if len(targets) == 1 and not _is_health_test(image.locate(address))
    ]

    def found(wanted: str) -> tuple[SecretUse, ...]:
        return tuple(
            SecretUse.at(
                image.locate(instruction.address, instruction.text), kind=kind, times=times
            )
            for (kind, instruction), times in uses.items()
            if kind == wanted
        )

    branches = found(BRANCH)
    return SecretTracking(
        addresses=found(ADDRESS),
        branches=branches,
        latencies=found(LATENCY),
        selects=found(SELECT),
        gaps=tuple(dict.fromkeys(gaps)),
        coverage=_coverage(
            runs, instructions, branches, steered or bool(gaps), not image.has_harness
        ),
        runs=runs,
    )


def _counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"


def untracked(why: str) -> SecretTracking:
    """The result for an image that could not be run."""
    return SecretTracking(
        addresses=(), branches=(), latencies=(), selects=(), gaps=(why,), coverage="none", runs=0
    )


def _is_health_test(site: Site) -> bool:
    """The lab's own driver compares the RNG's words, and touches no secret if they repeat."""
    return site.shipped and str(site.file).startswith(("firmware/hal/", "firmware/harness/"))


def _jobs_to_follow(bench: EmulatedBench, stimuli: Stimuli) -> tuple[Bytes, Bytes]:
    """Jobs and their outputs, with one of each length first."""
    machine, random = bench.machine, np.random.default_rng(0)
    calls = stimuli.take(slice(min(bench.batch_size, LANES) if machine.is_batch else 1))
    for argument in bench.image.signature.with_role(Role.PUBLIC):
        public = calls.buffers[argument.name].copy()
        public[1:] = random.integers(0, 256, public[1:].shape, np.uint8)
        calls = calls.with_buffers(**{argument.name: public})
    jobs, execution = machine.jobs(calls), machine.run(calls, NO_LEAKAGE)
    longest_first = np.unique(execution.cycles, return_index=True)[1][::-1].tolist()
    order = list(dict.fromkeys([*longest_first, *range(len(jobs))]))[:_MOST_RUNS]
    return jobs[order], execution.outputs[order]


def _coverage(
    runs: int, instructions: int, branches: tuple[SecretUse, ...], partial: bool, foreign: bool
) -> str:
    ran = f"the paths that ran while the trigger was high ({plural(runs, 'run')}, "
    ran += f"{plural(instructions, 'instruction')})"
    if branches:
        ran += "; other secrets may take other paths, and what a branch implies is not followed"
    elif partial:
        ran += "; other paths may exist"
    else:
        ran += "; no input steers a branch, so every input takes this path"
    if foreign:
        ran += "; secret is whatever the inputs had changed when the trigger rose"
    return ran
