"""Repaired gadgets compute what they did, and pass a t-test that shares no code with the audit."""

import os

import numpy as np
import pytest

import fantomlab
from support.gadgets import DECLARATION, WORDS, Gadget
from support.variants import EVERYTHING

BOARDS = {"m0": {"board": "stm32f0"}, "m3": {"core": "m3"}, "m4": {}}
SEEDS = range(int(os.environ.get("FANTOMLAB_GADGETS", 6 if EVERYTHING else 3)))
TRACES = 10_000
THRESHOLD = 5.5


def run(path, words, options, seed):
    inputs = {"a": np.ascontiguousarray(words).view(np.uint8)}
    return fantomlab.simulate(path, inputs, seed=seed, noise=0, **DECLARATION, **options)


def largest_t(path, options):
    """Between secrets of all zeros and of all ones."""
    a, b = (
        run(path, np.full((TRACES, WORDS), word, np.uint32), options, seed).traces.astype(float)
        for seed, word in enumerate((0, 0xFFFFFFFF))
    )
    error = np.sqrt((a.var(axis=0) + b.var(axis=0)) / TRACES)
    return np.max(np.abs(a.mean(axis=0) - b.mean(axis=0)) / np.maximum(error, 1e-9))


@pytest.mark.parametrize("seed", SEEDS)
def test_outputs_stay_and_leaks_go(tmp_path, seed):
    core = list(BOARDS)[seed % 3]
    gadget, options = Gadget(seed, core), BOARDS[core] | {"model": ("pipeline", "strict")[seed % 2]}
    source, out = tmp_path / "gadget.S", tmp_path / "repaired.S"
    source.write_text(gadget.text)
    result = fantomlab.repair(
        source, out=out, seed=seed, runs=4000, progress=False, **DECLARATION, **options
    )
    assert result.verdict == "no-leak-found", result

    words = np.random.default_rng(seed).integers(0, 1 << 32, (200, WORDS), np.uint32)
    outputs = run(out, words, options, seed).fields["outs"]
    np.testing.assert_array_equal(np.ascontiguousarray(outputs).view("<u4"), gadget.compute(words))
    assert largest_t(out, options) < THRESHOLD < largest_t(source, options)
