"""Released keywords are accepted and keep their defaults, spelled out or in `**options`."""

from dataclasses import replace

import numpy as np
import pytest
from compatibility.examples import COMPARED, IMAGE, KEY, RELEASED, STORED, TABLE, blocks, parameters

import fantomlab
from fantomlab import analysis
from fantomlab.capture import EmulatedScope

BUILD = {
    "board": "stm32f3",
    "core": None,
    "shares": None,
    "toolchain": "zig",
    "opt": "2",
    "cipher": None,
    "protocol": "2.1",
    "generator": None,
}
EMULATOR = {
    "bench": "emulator",
    "model": "pipeline",
    "weights": {},
    "noise": 4.5,
    "adc_bits": 10,
    "gain": 1.0,
    "samples_per_cycle": 1,
    "jitter": 0,
    "drift": 0.0,
    "wait_states": 0,
    "data_cache": False,
    "uncached_tables": False,
    "rng_period": None,
    "max_cycles": 5_000_000,
    "engine": "batch",
}
HARDWARE = dict.fromkeys(["scope", "serial_number", "clock_hz", "window_cycles", "stream", "flash"])
PLAN = {
    **dict.fromkeys(["key", "tweak", "inputs", "fixed", "intermediate", "max_distance", "window"]),
    **dict.fromkeys(["looks", "effect", "level"]),
    "specific": (),
    "order": 1,
    "pairs": False,
    "tuples": (),
    "chi_squared": False,
    "attack": True,
    "alpha": 1e-5,
    "rule": "corrected",
    "power": 0.95,
}
SETUP = BUILD | EMULATOR | HARDWARE
OPTIONS = {
    "assess": SETUP | PLAN,
    "cache_attack": BUILD,
    "compare": BUILD,
    "cost": SETUP,
    "explain": SETUP,
    "record": SETUP,
    "simulate": SETUP,
    "timing": SETUP,
}


def defaults(name):
    lines = (RELEASED / "names.txt").read_text().splitlines()
    (line,) = (line for line in lines if line.startswith(f"fantomlab.{name}("))
    declared = parameters(line[line.index("(") :]).values()
    spelled_out = {p.name: p.default for p in declared if p.default is not p.empty}
    return OPTIONS.get(name, {}) | spelled_out


def outcome(result):
    if hasattr(result, "to_json"):
        fields = result.to_json()
        fields.get("plan", {}).pop("setup", None)  # it lists the options that were given
        return fields
    return np.asarray(result.trace if hasattr(result, "trace") else result.traces).tolist()


@pytest.fixture(scope="module")
def calls(objects):
    batch = objects["simulate()"]
    short = replace(batch, traces=batch.traces[:, :120], lengths=np.full(len(batch), 120))
    examples = {
        "assess": ([STORED / "own.c"], {"traces": 100, "seed": 1}),
        "cache_attack": ([TABLE], {"seed": 1}),
        "compare": ([[TABLE]], COMPARED),
        "cost": ([TABLE], {}),
        "cpa": ([short], {}),
        "explain": ([TABLE, KEY, KEY], {"seed": 1}),
        "preprocess": ([short, [analysis.Crop(0, 9)]], {}),
        "profile": ([short], {}),
        "record": ([TABLE], {"traces": 4, "seed": 1}),
        "simulate": ([TABLE, blocks(4), KEY], {"seed": 1}),
        "snr": ([short], {}),
        "success_rate": ([short, [200]], {}),
        "timing": ([TABLE], {"measurements": 100, "seed": 1}),
        "tvla": ([objects["Dataset"]], {}),
    }
    plain = {name: outcome(objects[f"{name}()"]) for name in ("compare", "cache_attack", "timing")}

    def call(name, /, **keywords):
        arguments, chosen = examples[name]
        if keywords:
            return outcome(getattr(fantomlab, name)(*arguments, **keywords | chosen))
        if name not in plain:
            plain[name] = outcome(getattr(fantomlab, name)(*arguments, **chosen))
        return plain[name]

    return call


@pytest.mark.parametrize(
    "name", [*OPTIONS, "cpa", "preprocess", "profile", "snr", "success_rate", "tvla"]
)
def test_giving_every_default_changes_nothing(calls, name):
    assert calls(name, **defaults(name)) == calls(name)


@pytest.mark.parametrize("name", ["assess", "cost", "explain", "record", "simulate", "timing"])
def test_none_stands_for_an_option_s_default(calls, name):
    assert calls(name, **dict.fromkeys(OPTIONS[name])) == calls(name)


def test_options_that_are_passed_on():
    EmulatedScope(TABLE, model="pipeline", noise=0.0, seed=None, **BUILD)
    EmulatedScope(IMAGE)
    times, classes = blocks(200)[:, 0], blocks(200)[:, 1] & 1
    options = {"noise_free": False, "threshold": 10.0, "alpha": 1e-5}
    explicit = analysis.timing_test(times, classes, source="unlabelled", unit="cycles", **options)
    assert explicit.to_json() == analysis.timing_test(times, classes).to_json()
    options = dict.fromkeys(["max_distance", "means", "limits", "threads"])
    assert len(list(analysis.PairTTest.split((0, 8), memory=1 << 29, **options))) == 1
