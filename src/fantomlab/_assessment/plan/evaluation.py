"""Carries out an agenda: runs, looks, controls and the verdict."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fantomlab._analysis import PairResult, decide, widened
from fantomlab._assessment.attacks.cpa import CpaResult, cpa
from fantomlab._assessment.constant_time.secrets import track_secrets
from fantomlab._assessment.leakage.attribution import Leak, attribute
from fantomlab._assessment.leakage.tvla import TvlaResult
from fantomlab._assessment.plan.controls import (
    Control,
    Layout,
    find_layout,
    judge_masks_off,
    judge_random_against_random,
    quiet_regions,
)
from fantomlab._assessment.plan.result import Assessment, RunResult
from fantomlab._assessment.plan.runs import Agenda, Run
from fantomlab._assessment.run.tally import Tally, Workforce, stretches
from fantomlab._capture import Bench, Campaign, EmulatedBench, run_inputs
from fantomlab._ciphers import cipher_names
from fantomlab._core import Verdict, plural, progress_bar

_TRACKED_INPUTS = 64
_ATTACK_TRACES, _FEWEST_TO_ATTACK = 2000, 20
_ATTACK_BYTES = 256 << 20
_UNMARKED_CYCLES = 2048
_SEARCHED_KEYS = 1 << 12


@dataclass
class Progress:
    """What a checkpoint holds."""

    finished: list[RunResult] = field(default_factory=list)
    """In the order made: the runs, then the controls."""
    traces: int = 0
    """Of the current run."""
    tallies: list[Tally] = field(default_factory=list)
    """One, or two under the two-set rule."""
    doubts: set[str] = field(default_factory=set)


@dataclass
class Evaluation:
    agenda: Agenda
    bench: Bench
    workforce: Workforce
    progress: Progress
    save: Callable[[], object]
    show_progress: bool
    threads: int | None
    _made: int = 0

    def carry_out(self, provenance: dict[str, Any]) -> Assessment:
        agenda = self.agenda
        runs: list[RunResult] = []
        for run in agenda.runs:
            runs.append(self._make(run, agenda.looks(), lambda result: result.leaks))
            if runs[-1].leaks:
                break

        unmasked = agenda.masks_off or agenda.random_against_random
        layout = find_layout(self.bench, unmasked.schedule, agenda.samples)
        controls = []
        if agenda.masks_off:
            result = self._make(
                agenda.masks_off, agenda.looks(), lambda r: not quiet_regions(r.power, layout)
            )
            controls.append(judge_masks_off(result.power, layout))
        as_many = agenda.looks(sum(runs[-1].power.traces) if runs[-1].leaks else None)[-1:]
        result = self._make(agenda.random_against_random, as_many or agenda.looks()[:1], bool)
        controls.append(judge_random_against_random(result.power))

        doubts, warnings = self._secret_uses()
        verdict, reasons = self._verdict(runs, controls, doubts)
        attack = self._attack(layout)
        if attack and attack.verified and verdict != Verdict.LEAK:
            verdict, reasons = Verdict.LEAK, ["the key was recovered, and it fits a ciphertext"]
        return Assessment(
            verdict=verdict,
            reasons=reasons,
            notes=self._notes(verdict, runs, controls)
            + doubts * (verdict == Verdict.LEAK)
            + warnings,
            target=self.bench.image.name,
            source=self._source,
            runs=runs,
            controls=controls,
            leaks=self._leaks(agenda.runs[len(runs) - 1], runs[-1]),
            attack=attack,
            regions=layout.bands,
            plan=agenda.plan.to_json(),
            provenance=provenance,
        )

    @property
    def _source(self) -> str:
        return "emulated" if self.bench.emulated else "measured"

    def _make(self, run: Run, looks: list[int], enough: Callable[[RunResult], bool]) -> RunResult:
        """Take traces up to each look in turn, unless an earlier process already has."""
        progress, agenda = self.progress, self.agenda
        self._made += 1
        if self._made <= len(progress.finished):
            return progress.finished[self._made - 1]
        second_set = looks[-1] // 2 if agenda.plan.rule == "two-set" else None
        alpha = agenda.plan.alpha / (agenda.other_tests + 1) / len(agenda.looks())
        with progress_bar(
            self.show_progress, run.name[:40], looks[-1], initial=progress.traces
        ) as bar:
            for look in (look for look in looks if look >= progress.traces):
                split = max(second_set or 0, progress.traces)
                spans = stretches(self.bench, progress.traces, split) + stretches(
                    self.bench, split, look
                )
                for span, tally in self.workforce.tallies(run, alpha, spans, bar.update):
                    if span.start in (0, second_set):
                        progress.tallies.append(tally)
                    else:
                        progress.tallies[-1].merge(tally)
                    progress.traces = span.stop
                    progress.doubts |= tally.doubts
                    self.save()
                result = self._decide(run, progress.tallies)
                if enough(result):
                    break
        progress.finished.append(result)
        progress.traces, progress.tallies = 0, []
        return result

    def _decide(self, run: Run, tallies: list[Tally]) -> RunResult:
        plan = self.agenda.plan
        first, *second = ([test.compute() for test in tally.tests] for tally in tallies)
        single: Any = first[0]
        decision = decide(
            first,
            second_set=second[0] if second else None,
            alpha=plan.alpha,
            looks=plan.looks or 1,
            other_tests=self.agenda.other_tests,
            rule=plan.rule,
            power=plan.power,
            effect=plan.declared_effect,
            expect_noise=not self.bench.emulated,
        )
        peaks = None
        for result in first:
            if isinstance(result, PairResult):
                peaks = widened(result.strongest_per_sample(), single.t.shape[1])
        power = TvlaResult.from_decision(
            decision, single, source=self._source, pair_peaks=peaks, classes=run.name
        )
        timing = deepcopy(tallies[0].timing)
        for tally in tallies[1:]:
            timing.merge(tally.timing)
        retries = sum((Counter(tally.retries) for tally in tallies), Counter[str]())
        return RunResult(run.name, power, timing.compute(), dict(retries))

    def _attack(self, layout: Layout) -> CpaResult | None:
        agenda = self.agenda
        count = min(agenda.traces, _ATTACK_TRACES, _ATTACK_BYTES // (2 * agenda.samples))
        has_model = self.bench.image.cipher in cipher_names()
        if not agenda.plan.attack or not has_model or count < _FEWEST_TO_ATTACK:
            return None
        schedule = replace(agenda.random_against_random.schedule, inputs="random")
        inputs = schedule.draw(range(count)).values
        campaign = Campaign(self.bench, schedule)
        batch = run_inputs(campaign, inputs["plaintext"], inputs["key"], self.threads)
        unmarked = _UNMARKED_CYCLES * self.bench.signal.samples_per_cycle
        stop = next((stop for name, _, stop in layout.bands if name == "round 1"), unmarked)
        window = 0, min(stop, batch.traces.shape[1])
        return cpa(batch, window=window, search=_SEARCHED_KEYS, threads=self.threads)

    def _secret_uses(self) -> tuple[list[str], list[str]]:
        """Doubts and warnings from following secrets, which sees what no input happened to do."""
        bench = self.bench
        if not isinstance(bench, EmulatedBench):
            return [], []
        stimuli = self.agenda.random_against_random.schedule.draw(range(_TRACKED_INPUTS))
        found = track_secrets(bench, stimuli)
        cached = bench.options.data_cache
        doubts = [
            f"a secret or a share of it steers `{use.instruction}` ({use.kind}) in {use.location}; "
            "see `fantomlab timing`"
            for use in (found.branches + found.latencies + found.addresses * cached)[:1]
        ]
        warnings = [
            f"{plural(len(found.addresses), 'instruction')} with secret addresses, the first in "
            f"{use.location}: harmless to time here, but not on a chip with a cache"
            for use in found.addresses[: not cached]
        ]
        return doubts, warnings

    def _verdict(
        self, runs: list[RunResult], controls: list[Control], doubts: list[str]
    ) -> tuple[Verdict, list[str]]:
        failures = [f"the control {c.name} failed: {c.finding}" for c in controls if not c.passed]
        last = runs[-1]
        if last.leaks:
            found = list(last.power.reasons) if last.power.verdict == Verdict.LEAK else []
            if last.timing.verdict == Verdict.LEAK and not last.power.timing_leak:
                found.append(f"time depends on the inputs: {last.timing.reason}")
            found = [f"{last.name}: {reason}" for reason in found]
            # A set-up that tells equal classes apart makes any alarm meaningless.
            return (
                (Verdict.LEAK, found)
                if controls[-1].passed
                else (Verdict.INCONCLUSIVE, failures + found)
            )
        gaps = failures + doubts + self._blind_spots(runs)
        for run in runs:
            gaps += run.power.reasons if run.power.verdict == Verdict.INCONCLUSIVE else []
            gaps += [f"timing: {run.timing.reason}"] * (run.timing.verdict == Verdict.INCONCLUSIVE)
        if gaps:
            return Verdict.INCONCLUSIVE, list(dict.fromkeys(gaps))
        return Verdict.NO_LEAK_FOUND, max(
            runs, key=lambda run: run.power.detectable_effect
        ).power.reasons

    def _blind_spots(self, runs: list[RunResult]) -> list[str]:
        plan, samples = self.agenda.plan, self.agenda.samples
        longest = max(samples, *(run.power.window[1] for run in runs))
        spots = []
        if plan.window and (
            plan.window[0] > 0 or plan.window[1] < max(longest, self._longest(runs))
        ):
            spots.append(
                f"the window {plan.window[0]}:{plan.window[1]} leaves part of the operation's "
                f"{longest:,} samples untested"
            )
        if (plan.pairs or plan.chi_squared) and longest > samples:
            spots.append(
                f"some traces are longer than the {samples:,} samples that all tests cover"
            )
        return spots + sorted(self.progress.doubts)

    def _longest(self, runs: list[RunResult]) -> int:
        cycles = max(np.max(run.timing.values) for run in runs)
        return int(cycles) * self.bench.signal.samples_per_cycle if self.bench.emulated else 0

    def _notes(self, verdict: str, runs: list[RunResult], controls: list[Control]) -> list[str]:
        plan, last = self.agenda.plan, runs[-1]
        notes = [warning for run in runs for warning in run.power.warnings]
        if verdict == Verdict.LEAK:
            notes += [f"the control {c.name} failed: {c.finding}" for c in controls if not c.passed]
            if len(runs) < len(self.agenda.runs) or sum(last.power.traces) < self.agenda.traces:
                notes.append(
                    "testing stopped at the first leak; with these mended, others may show"
                )
            jitter = isinstance(self.bench, EmulatedBench) and self.bench.options.jitter
            if self.bench.emulated and (last.timing_leaks or not last.timing.constant or jitter):
                notes.append("traces are not aligned, so lines are those of one trace's path")
        else:
            if not plan.pairs:
                notes.append(
                    "only single samples were tested; shares in different cycles need --pairs"
                )
            elif plan.max_distance:
                notes.append(f"pairs more than {plan.max_distance} samples apart were not tested")
            if self.bench.emulated and verdict == Verdict.NO_LEAK_FOUND:
                notes.append("an emulated pass does not clear a real chip")
        return list(dict.fromkeys(notes))

    def _leaks(self, run: Run, result: RunResult) -> list[Leak]:
        if not result.leaks or not isinstance(self.bench, EmulatedBench):
            return []
        timing_t = result.timing.max_abs_t or np.inf if result.timing_leaks else None
        return attribute(self.bench, run, result.power, timing_t, self.threads)
