"""Chooses the runs to track, so that they cover every way that masks, inputs or statics open."""

from collections.abc import Sequence

import numpy as np

from fantomlab._assessment.constant_time import candidates
from fantomlab._assessment.constant_time.counts import try_counts
from fantomlab._assessment.constant_time.coverage import Coverage
from fantomlab._assessment.constant_time.detours import try_detours
from fantomlab._assessment.constant_time.later_calls import follow_later_calls
from fantomlab._assessment.constant_time.long_search import search_long_call
from fantomlab._assessment.constant_time.search import PathSearch
from fantomlab._core import Bytes, FantomlabError
from fantomlab._emulator import LANES, NO_LEAKAGE, Draw, Machine, Trail
from fantomlab._isa import WORD
from fantomlab._target import Calls, Role

_FEWEST_RUNS, _MOST_RUNS = 8, 32
_INSTRUCTIONS, _INSTRUCTIONS_FOR_FORCING = 60_000, 10_000_000
_FORCED_WORDS = [(word, last) for last in (1, 8) for word in (0, WORD)]
_FORCING_ROUNDS, _MOST_FORCED_CALLS = 2, 4


def explore(machine: Machine, stimuli: Calls) -> Coverage:
    coverage, first = Coverage(machine), stimuli.take([0])
    coverage.follow(first)
    indexed = coverage.wanders and candidates.public_names(machine.image.signature)
    if machine.is_batch and (coverage.ways or indexed):
        if coverage.is_long:
            search_long_call(coverage, first)
        else:
            PathSearch(coverage, first).run()
    if coverage.steered:
        _follow_stimuli(coverage, stimuli)
        coverage.drop_impossible_ways()
        _force_draws(coverage)
        coverage.drop_further_rounds()
        try_detours(coverage)
    follow_later_calls(coverage)
    if coverage.ways and not coverage.gaps:
        try_counts(coverage)
    return coverage


def _follow_stimuli(coverage: Coverage, stimuli: Calls) -> None:
    """Other secrets too, first in the calls of unlike lengths."""
    machine, signature = coverage.machine, coverage.machine.image.signature
    count = LANES
    if coverage.is_long:  # after a secret branch, the engine's lanes run one after the other
        count = _FEWEST_RUNS // 2 if coverage.has_secret_branch else 2 * _FEWEST_RUNS
    given = stimuli.take(slice(1, count))
    valid = {name: given.buffers[name] for name in candidates.generated_names(signature)}
    calls = candidates.with_random(given, signature, 0, Role.PUBLIC).with_buffers(**valid)
    order = list(range(len(calls)))
    chosen: list[tuple[Calls, Bytes | None]] = []
    answers: Sequence[Bytes | None] = [None] * len(calls)
    if not machine.is_batch:  # which is too slow for a search
        first = stimuli.take([0])
        chosen = [(candidates.filled(first, signature, b, Role.PUBLIC), None) for b in (0, 0xFF)]
    elif order:
        try:
            ran = machine.run(calls, NO_LEAKAGE)
        except FantomlabError as error:
            coverage.note_failure(error)
            return
        answers = list(ran.outputs)
        longest_first = np.unique(ran.cycles, return_index=True)[1][::-1].tolist()
        order = list(dict.fromkeys([*longest_first, *order]))
    chosen += [(calls.take([row]), answers[row]) for row in order[: _MOST_RUNS - 1]]
    limit = coverage.instructions + coverage.budget(_INSTRUCTIONS, _FEWEST_RUNS) - coverage.length
    for call, answer in chosen:
        if coverage.instructions > limit:
            break
        coverage.follow(call, answer)


def _force_draws(coverage: Coverage) -> None:
    """No seed gives the one word in 2^32 that a sampler rejects, so it is put in."""
    limit = coverage.instructions + coverage.budget(_INSTRUCTIONS_FOR_FORCING, _MOST_RUNS)
    for word, last in _FORCED_WORDS * _FORCING_ROUNDS:
        plans: dict[int, tuple[Calls, dict[Draw, int]]] = {}
        for call, forced, draws in coverage.unseen.values():
            if draws:
                plan = plans.setdefault(id(call), (call, {}))[1]
                plan |= {**forced, **dict.fromkeys(draws[-last:], word)}
        for call, plan in list(plans.values())[:_MOST_FORCED_CALLS]:
            if coverage.instructions > limit:
                return  # the ways stay unseen, and so are gaps
            trail = coverage.tracker.follow(coverage.machine.jobs(call)[0], forced=plan)
            coverage.add(trail, call, plan)
            coverage.firsts.append(Trail(statics=trail.statics))
