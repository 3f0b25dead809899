"""What a run could have seen. That it lists no leak on a line means something only then."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from fantomlab._assessment.auditing.result import Audit, TermAudit
from fantomlab._assessment.constant_time.result import TimingReport
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._assessment.narrowing.rules import Narrowing
from fantomlab._assessment.plan.result import Assessment, RunResult

_CLEAR = 2
"""Times the threshold. That leaves five standard errors for chance."""
_OF_THE_BUILD = ("board", "core", "toolchain", "opt", "shares", "call", "signature")
_OF_THE_MODEL = ("model", "weights")
_OF_THE_PLAN = (
    *("inputs", "fixed", "intermediate", "specific", "window", "order", "pairs", "max_distance"),
    *("tuples", "chi_squared", "audit", "rule", "unused", "randomised"),
)
_FOR_TEST = {
    "pair": ("pairs", "max_distance"),
    "tuple": ("tuples",),
    "chi-squared": ("chi_squared",),
}


@dataclass(frozen=True, kw_only=True)
class Reach:
    image: str | None = None
    """The hash of its flash."""
    build: dict[str, Any] = field(default_factory=dict)
    bench: dict[str, Any] = field(default_factory=dict)
    plan: dict[str, Any] = field(default_factory=dict)
    key: str | None = None
    runs: list[RunResult] = field(default_factory=list)
    audit: TermAudit | None = None
    tracked: bool = False
    """Whether it lists all that secret tracking found."""
    thorough: bool = False
    """Whether its plan went on past the first leak."""
    narrowing: Narrowing = field(default_factory=Narrowing)
    revision: int | None = None
    """Of the emulator's model."""

    @property
    def traces(self) -> int:
        return max((sum(run.power.traces) for run in self.runs), default=0)

    def same_program(self, other: "Reach") -> bool:
        """Then each has the other's leaks, whichever of them it happened to list."""
        return bool(self.image) and self.image == other.image and not self.differences(other)

    def differences(self, new: "Reach") -> list[str]:
        """Of the settings that both have. Seeds and counts are left out."""
        pairs = ((self.build, new.build), (self.bench, new.bench), (self.plan, new.plan))
        texts = [text for old, now in pairs for text in _differences(old, now)]
        texts += self._revisions(new)
        return texts + ([] if self.narrowing == new.narrowing else ["only or allow"])

    def other_model(self, new: "Reach") -> str | None:
        """How the emulator's model differs, if it does. Then the same code may leak otherwise."""
        before, now = ({name: x.bench.get(name) for name in _OF_THE_MODEL} for x in (self, new))
        named = list(_differences(before, now)) if self.revision and new.revision else []
        # Another revision or model has other weights anyway.
        return next(iter(self._revisions(new) + (named if self.bench and new.bench else [])), None)

    def _revisions(self, new: "Reach") -> list[str]:
        if not (self.revision and new.revision) or self.revision == new.revision:
            return []
        return [f"model revision ({self.revision} and {new.revision})"]

    def sees(self, leak: Leak, finder: "Reach", *, with_any_key: bool = False) -> bool:
        """Whether this run would have listed a leak of `finder`'s, had its code had the leak.

        How much a fixed class leaks depends on its value, so t carries over only with the key.
        """
        if any(_differences(self.bench, finder.bench)) or self._revisions(finder):
            return False
        if leak.test in ("timing", "audit, path") and self.runs:  # which track secrets too
            return self.traces >= finder.traces
        if leak.z is not None:
            return finder.audit is not None and self._audit_sees(leak.z, finder.audit.runs)
        for theirs, t in finder._showing(leak):
            traces = sum(theirs.power.traces)
            if leak.test == "order 1" and self._audit_sees(t, traces):
                return True
            for ours in self.runs if self._makes(leak.test, finder) else ():
                alike = ours.name == theirs.name and self.key == finder.key
                if with_any_key:
                    alike = ours.name.partition(",")[0] == theirs.name.partition(",")[0]
                start, stop = ours.power.window
                if (
                    alike
                    and (not self.plan.get("window") or start <= leak.samples[0] < stop)
                    and _clear(t, traces, sum(ours.power.traces), ours.power.threshold)
                ):
                    return True
        return False

    def secrets_of(self, leaks: Iterable[Leak], *, clearly: bool = False) -> set[str]:
        """The secrets on which these leaks of the audit depend."""
        if self.audit is None:
            return set()
        least = self.audit.threshold * (_CLEAR if clearly else 1)
        return {
            name
            for leak in leaks
            for name, scores in self.audit.by_secret.items()
            if scores.get(leak.address, 0) > least
        }

    def _audit_sees(self, score: float, runs: int) -> bool:
        return self.audit is not None and _clear(score, runs, self.audit.runs, self.audit.threshold)

    def _makes(self, test: str, finder: "Reach") -> bool:
        if test in _FOR_TEST:
            return all(self.plan.get(name) == finder.plan.get(name) for name in _FOR_TEST[test])
        return test in [f"order {k + 1}" for k in range(self.plan.get("order") or 1)]

    def _showing(self, leak: Leak) -> Iterator[tuple[RunResult, float]]:
        samples = tuple(leak.samples)
        for run in self.runs:
            same = (p for p in run.power.leaks if tuple(p.samples) == samples and p.t == leak.t)
            if any(True for _ in same):
                yield run, leak.t


def reach_of(result: Any) -> Reach:
    return replace(_reach(result), revision=getattr(result, "model_revision", None))


def _reach(result: Any) -> Reach:
    match result:
        case Assessment():
            # Version 1 had no audit to switch off.
            plan, provenance = {"audit": True, **result.plan}, result.provenance
            return Reach(
                **_setup(provenance),
                plan={name: plan.get(name) or None for name in _OF_THE_PLAN}
                | {"audit": bool(plan["audit"])},
                key=provenance.get("key"),
                runs=result.runs,
                audit=result.audit or result._line_audit,
                thorough=bool(plan.get("keep_going")),
                narrowing=result.assumptions.narrowing,
            )
        case Audit():
            return Reach(
                **_setup(result.settings),
                audit=result.tested,
                narrowing=result.assumptions.narrowing,
            )
        case TimingReport():
            return Reach(
                **_setup(result.settings),
                tracked=result.secrets is not None,
                narrowing=result.assumptions.narrowing,
            )
    return Reach()


def _setup(settings: dict[str, Any]) -> dict[str, Any]:
    image, bench = settings.get("image") or {}, settings.get("bench") or {}
    return {
        "image": image.get("sha256"),
        "build": {name: image.get(name) for name in _OF_THE_BUILD},
        "bench": {name: value for name, value in bench.items() if name != "model_revision"},
    }


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for name in dict.fromkeys([*old, *new]) if old and new else ():
        before, now = (_comparable(each.get(name)) for each in (old, new))
        if before != now:
            yield name if isinstance(now, dict) else f"{name} ({before} and {now})"


def _comparable(value: Any) -> Any:
    return [_comparable(each) for each in value] if isinstance(value, list | tuple) else value


def _clear(score: float, count: int, other_count: int, threshold: float) -> bool:
    return abs(score) * math.sqrt(other_count / max(count, 1)) > _CLEAR * threshold
