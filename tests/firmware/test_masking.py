"""The compilers keep the masks: no value that `fantomas/masked` computes depends on a secret."""

import numpy as np
import pytest
from scipy import stats

import fantomlab
from fantomlab._options.setup import OPT_LEVELS

TRACES = 1000


def leaking_samples(**options):
    """Welch's test of a fixed block and key against random ones, at a false-alarm rate of 1e-5."""
    blocks, keys = np.random.default_rng(0).integers(0, 256, (2, 2 * TRACES, 16), np.uint8)
    blocks[:TRACES] = keys[:TRACES] = 0
    options = {"model": "value", "noise": 0, "seed": 1} | options
    traces = fantomlab.simulate("fantomas/masked", blocks, keys, **options).traces
    groups = traces[:TRACES], traces[TRACES:]
    difference = groups[0].mean(axis=0) - groups[1].mean(axis=0)
    error = np.sqrt(sum(group.var(axis=0, dtype=np.float32) for group in groups) / TRACES)
    threshold = stats.t.isf(1e-5 / 2 / traces.shape[1], TRACES - 1)
    return np.count_nonzero(np.abs(difference) > threshold * error)


@pytest.mark.parametrize("opt", OPT_LEVELS)
@pytest.mark.parametrize("toolchain", ["zig", "gcc"])
def test_no_first_order_leak_of_values(toolchain, opt, needs):
    assert leaking_samples(toolchain=needs(toolchain), opt=opt) == 0


@pytest.mark.parametrize("options", [{"masks": False}, {"model": "pipeline"}], ids=str)
def test_the_same_test_finds_what_must_leak(options):
    assert leaking_samples(**options) > 100
