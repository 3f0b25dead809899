"""What the bench asks of a scope, against what the scope's registers then hold."""

from dataclasses import replace

import numpy as np
import pytest

from fantomlab._capture.chipwhisperer.bench import ChipWhispererBench
from fantomlab._capture.chipwhisperer.scope import SCOPE_MODELS
from fantomlab._core.errors import FantomlabError
from support.scope import ScopeDouble


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("cwlite", {"clock_hz": 3.2e6, "samples_per_cycle": 1, "gain": -6.5}),
        ("cw1200", {"clock_hz": 3.2e6, "samples_per_cycle": 1, "gain": 12}),
        ("cwhusky", {"clock_hz": 5e6, "samples_per_cycle": 27, "gain": 14.9}),
        ("cwhuskyplus", {"clock_hz": 23.3e6, "samples_per_cycle": 7, "gain": 30}),
    ],
)
def test_settings_at_the_limits_are_granted_and_lose_no_window(small, kind, options):
    scope = ScopeDouble(kind)
    bench = ChipWhispererBench(small(), scope=scope.device, **options)
    sampler = scope.sampler
    assert sampler.multiplier == options["samples_per_cycle"]
    actual = {"clock_hz": sampler.clock_hz, "sample_rate": sampler.rate, "gain_db": sampler.gain_db}
    assert bench.provenance()["granted"] == pytest.approx(actual)
    assert bench.lost_late_windows(3) == 0


def test_a_clock_that_the_library_refuses_only_in_its_log_is_refused(small, monkeypatch):
    monkeypatch.setitem(
        SCOPE_MODELS, "cwhusky", replace(SCOPE_MODELS["cwhusky"], slowest_clock_hz=0)
    )
    device = ScopeDouble("cwhusky").device
    with pytest.raises(FantomlabError, match=r"clkgen_freq is 73.*adc_mul is 4, not 1"):
        ChipWhispererBench(small(), scope=device, clock_hz=4e6, samples_per_cycle=1)


@pytest.mark.parametrize(
    ("kind", "register", "setting"),
    [
        ("cwlite", "GAIN_ADDR", "gain.db"),
        ("cwlite", "ADVCLOCK_ADDR", "clock.clkgen_freq"),
        ("cw1200", "SAMPLES_ADDR", "adc.samples"),
        ("cwhusky", "NUM_SEGMENTS", "adc.segments"),
        ("cwnano", 0x2A, "adc.samples"),
    ],
)
def test_a_setting_that_does_not_arrive_is_refused(small, kind, register, setting):
    scope = ScopeDouble(kind, stuck=[register])
    with pytest.raises(FantomlabError, match=f"did not take its settings: {setting} is"):
        ChipWhispererBench(small(board=scope.board_name), scope=scope.device)


def test_an_offset_that_does_not_arrive_is_refused(small):
    bench = ChipWhispererBench(small(), scope=ScopeDouble(stuck=["OFFSET_ADDR"]).device)
    with pytest.raises(FantomlabError, match=r"adc\.offset is 0, not 24400"):
        bench.lost_late_windows(1)


@pytest.mark.parametrize(
    ("kind", "earlier"),
    [
        ("cwlite", {"decimate": 2, "presamples": 30, "fifo_fill_mode": "segment"}),
        ("cw1200", {"decimate": 2, "stream_mode": True}),
        ("cwhusky", {"presamples": 30, "bits_per_sample": 8, "segment_cycles": 9}),
    ],
)
def test_an_earlier_experiment_leaves_nothing_behind(small, kind, earlier):
    image, traces = small(), []
    for settings in ({}, earlier):
        device = ScopeDouble(kind).device
        for name, value in settings.items():
            setattr(device.adc, name, value)
        bench = ChipWhispererBench(image, scope=device)
        traces.append(bench.acquire(image.signature.trial_calls(1)).traces)
        assert not [name for name, value in settings.items() if getattr(device.adc, name) == value]
    assert np.array_equal(*traces)
