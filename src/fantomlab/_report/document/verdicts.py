"""What a result means, for a reader who does not know the field."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fantomlab._analysis import SnrResult, TimingResult
from fantomlab._assessment import (
    Assessment,
    Assumptions,
    AttackOutcome,
    Audit,
    CacheAttackResult,
    Changes,
    Comparison,
    RankCurve,
    Repair,
    SuccessResult,
    TimingReport,
    TimingSweep,
    TvlaResult,
)
from fantomlab._core import Result, Verdict, plural

HEADLINES = {
    Verdict.LEAK: "A leak was found",
    Verdict.INCONCLUSIVE: "The evaluation is inconclusive",
    Verdict.NO_LEAK_FOUND: "No leak was found",
}
_LUCK = 1e-9
_POWER = "the power drawn depends on the data being processed"
_TIME = "the time taken, or the path through the code, depends on the data being processed"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict | None
    """None for a result that neither shows a leak nor could rule one out."""
    summary: str
    """A clause, for a sentence or a table."""
    key_found: bool = False


def judge(result: Result) -> Judgement:
    if isinstance(result, Assessment) and result.verdict == Verdict.LEAK:
        attack = _of_attack(result.attack) if result.attack else None
        if attack and attack.key_found:
            return attack
        power = any(run.power.leaks for run in result.runs) or any(x.terms for x in result.leaks)
        timing = any(run.timing_leaks for run in result.runs)
        return Judgement(Verdict.LEAK, _TIME if timing and not power else _POWER)
    if {"verified", "keys_tried"} <= result.to_json().keys():  # also one of which only JSON is kept
        return _of_attack(result)
    if isinstance(result, CacheAttackResult):
        if result.key:
            return Judgement(Verdict.LEAK, "an attack on the cache recovered the secret key", True)
        return Judgement(Verdict.INCONCLUSIVE if result.key_bits else None, result.reason)
    if isinstance(result, SnrResult) and result.significant.any():
        # Its labels may be public, so this is no verdict; but nothing may pass beside it.
        return Judgement(Verdict.INCONCLUSIVE, f"the traces depend on {result.labels}")
    if indirect := _of_study(result):
        return indirect
    if getattr(result, "secure", None) is False:
        return Judgement(Verdict.LEAK, "the proof found probes that reveal a secret")
    verdict = getattr(result, "verdict", None)
    if not isinstance(verdict, Verdict):
        return Judgement(None, "a measurement, which neither shows a leak nor rules one out")
    if verdict == Verdict.LEAK:
        timed = isinstance(result, TimingResult | TimingReport | TimingSweep)
        timed |= isinstance(result, TvlaResult) and not result.leaks
        return Judgement(verdict, _TIME if timed else _POWER)
    if verdict == Verdict.INCONCLUSIVE:
        return Judgement(verdict, "the tests could neither show a leak nor rule one out")
    if limits := assumptions_of(result).summary:
        return Judgement(verdict, f"nothing that counts was found{_extent(result)} ({limits})")
    return Judgement(verdict, f"nothing was found{_extent(result)}")


def assumptions_of(result: Result) -> Assumptions:
    if isinstance(result, Changes):
        return assumptions_of(result.results[1])
    if isinstance(result, Repair):
        return result.after.assumptions
    if isinstance(result, Assessment | Audit | TimingReport | TimingSweep):
        return result.assumptions
    return Assumptions()


def _of_study(result: Result) -> Judgement | None:
    """Results that have no verdict, yet may show that something leaks."""
    facts = result.to_json()
    if isinstance(result, Changes):
        return judge(result.results[1])
    if facts.get("new_verdict") not in (None, Verdict.NO_LEAK_FOUND):  # a diff that was saved
        return Judgement(Verdict(facts["new_verdict"]), f"against an older run: {facts['summary']}")
    if "perceived_information" in facts:
        bits, errors = (
            np.array(facts[x], float) for x in ("perceived_information", "standard_error")
        )
        if (bits > 3 * errors).any() or bits.sum() > 2 * np.linalg.norm(errors):
            return Judgement(Verdict.INCONCLUSIVE, "a profile learnt its labels from the traces")
    if isinstance(result, RankCurve) and result.traces_needed:
        return Judgement(Verdict.INCONCLUSIVE, "an attack ranked the right key first")
    if isinstance(result, SuccessResult) and result.success_rate.any():
        if result.budget < _LUCK * 2.0**result.key_bits:
            return Judgement(Verdict.LEAK, "repeated attacks recovered the secret key", True)
        return Judgement(Verdict.INCONCLUSIVE, "an attack succeeded, as luck might have")
    if isinstance(result, Comparison) and any(
        row.first_order
        or row.second_order
        or row.cache_bits
        or any(row.to_key)
        or any(row.profiled)
        or row.timing == "leak"
        for row in result.rows
    ):
        return Judgement(Verdict.INCONCLUSIVE, "some of the variants compared leak")
    return None


def _of_attack(attack: Result) -> Judgement:
    outcome, traces = AttackOutcome.of(attack), plural(attack.to_json()["traces"], "power trace")
    if outcome.verified:
        return Judgement(Verdict.LEAK, f"an attack recovered the secret key from {traces}", True)
    if outcome.leak:
        text = f"an attack on {traces} singled out much or all of the secret key"
        return Judgement(Verdict.LEAK, text, True)
    if outcome.doubt:
        return Judgement(Verdict.INCONCLUSIVE, "an attack gave no key, but did better than chance")
    return Judgement(None, f"an attack on {traces} failed, which does not rule out a leak")


def _extent(result: Result) -> str:
    if isinstance(result, Assessment):
        return f" in tests of {plural(result.traces, 'power trace')}"
    if isinstance(result, TvlaResult):
        return f" in {plural(sum(result.traces), 'power trace')}"
    if isinstance(result, Repair):
        return f"{_extent(result.after)} of the repaired code"
    if isinstance(result, Audit):
        return f" in {plural(result.tested.instructions, 'instruction')}"
    timed = isinstance(result, TimingResult | TimingReport | TimingSweep)
    return " in the timing" if timed else ""


def overall(judgements: Sequence[Judgement]) -> Verdict:
    """The gravest. Results without a verdict cannot make a pass."""
    return Verdict.gravest([j.verdict for j in judgements if j.verdict] or [Verdict.INCONCLUSIVE])


def opening(judgements: Sequence[Judgement], lines: int) -> tuple[str, str]:
    """What was found and means, and what to do next."""
    verdict = overall(judgements)
    deciding = [each for each in judgements if each.verdict == verdict]
    if not deciding:
        return (
            "None of these results is a test that could rule a leak out.",
            "Make a leakage test before relying on this implementation.",
        )
    found = max(deciding, key=lambda each: each.key_found)
    text = found.summary[:1].upper() + found.summary[1:] + "."
    if len(judgements) > 1:
        word = {Verdict.LEAK: "a leak", Verdict.INCONCLUSIVE: "an open question"}.get(verdict)
        verb = "shows" if len(deciding) == 1 else "show"
        text = f"{len(deciding)} of {len(judgements)} results {verb} {word or 'no leak'}. {text}"
    if verdict == Verdict.LEAK:
        can = "could do the same" if found.key_found else "may be able to work out the secret key"
        mend = "Protect the implementation"
        if lines:
            mend = f"Mend the {plural(lines, 'line')} of code listed below"
        return (
            f"{text} Someone who can measure a device that behaves like this {can}.",
            f"{mend}, and evaluate again before relying on it.",
        )
    if verdict == Verdict.INCONCLUSIVE:
        return f"{text} This is not a pass.", "Remove the causes listed below, and evaluate again."
    return (
        f"{text} This is no proof of security: more measurements, better equipment or other "
        "tests may still find a leak.",
        "Check that the limits listed below are acceptable for the product.",
    )
