"""`assess` with the ChipWhisperer bench under it."""

from dataclasses import replace

import numpy as np

import fantomlab
from fantomlab._capture.campaign import Campaign
from support.scope import ScopeDouble


def assess(image, **options):
    common = {"bench": "chipwhisperer", "seed": 1, "progress": False, "inputs": "fixed-vs-random"}
    return fantomlab.assess(
        image.elf, scope=ScopeDouble().device, fixed="00" * 16, **common | options
    )


def test_a_leak_on_a_board_has_samples_but_no_lines(small):
    result = assess(small(), traces=90, key="00" * 16)
    assert (result.verdict, result.source, result.leaks) == ("leak", "measured", [])
    assert result.runs[0].power.leaks


def test_a_window_that_cuts_the_operation_short_is_no_pass(small):
    result = assess(small(), traces=16, window_cycles=3)
    assert result.verdict == "inconclusive"
    assert "the window cuts the operation short" in result.reasons


def test_a_scope_that_returns_a_stale_trace_is_noticed(small, monkeypatch):
    acquire, taken, random = Campaign.acquire, {}, np.random.default_rng(0)

    def noisy_and_once_stale(self, stimuli):
        batch = acquire(self, stimuli)
        taken[stimuli.first] = batch.traces + random.binomial(16, 0.5, batch.traces.shape)
        return replace(batch, traces=taken[20 if stimuli.first == 70 else stimuli.first])

    monkeypatch.setattr(Campaign, "acquire", noisy_and_once_stale)
    result = assess(small(), traces=90, key="00" * 16)
    assert result.runs[0].power.suspect_traces == [70]
    assert "trace 70 equals trace 20" in str(result)
