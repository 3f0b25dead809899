"""The integer kernels against plain NumPy, at the limits of their ranges."""

import numpy as np
import pytest

from fantomlab._analysis.attacks.correlations import strongest
from fantomlab._analysis.attacks.cpa import view_of
from fantomlab._analysis.screening.hash_kernels import hash_traces
from fantomlab._analysis.sums import pair_kernels
from fantomlab._analysis.sums.class_sums import ClassSums
from fantomlab._analysis.sums.kernels import readable
from fantomlab._analysis.sums.pair_sums import PairSums
from fantomlab.analysis import CPA, PairTTest, each_bit, sbox_output

on_x86 = pytest.mark.skipif(not pair_kernels.AVAILABLE, reason="needs AVX2")


def pairs(traces, groups, lengths=None, **options):
    test = PairTTest((1, traces.shape[1]), **options)
    test.update(traces, groups, lengths)
    return test.compute().t


@on_x86
@pytest.mark.parametrize(
    ("size", "count", "fits"),
    [
        *[(size, 513, True) for size in (1, 45, 46, 181, 182, 2047)],
        *[(size, 1, True) for size in (181, 182, 8191)],
        (2048, 256, False),
        (8192, 1, False),
    ],
)
def test_products_of_pairs_are_exact_or_refused(size, count, fits):
    d = np.random.default_rng(0).integers(-size, size + 1, (count, 70))
    d[:, 0], d[:, 1], d[:, 64:] = size, -size, d[:, 64:] % 2
    centre = np.full(70, 32767.0 - size)
    source = readable((d + centre).astype(np.int16), np.arange(count), 0, 70)
    strip = pair_kernels.Strip(600, 70)
    sums = strip.fill(source, np.full(count, 70), np.zeros(count, int), centre)
    assert (sums is not None) == fits
    if fits:
        powers = np.stack([d, d * d])
        expected = np.einsum("pni,qnj->piqj", powers, powers)
        assert np.array_equal(sums[0], powers.sum(axis=1))
        for columns in (slice(0, 64), slice(64, 70)):
            assert np.array_equal(strip.products(70, strip, columns), expected[..., columns])


@pytest.mark.parametrize(
    ("dtype", "mean", "spread", "ragged"),
    [
        (np.int16, -32766, 2, False),
        (np.int16, 30000, 900, True),
        (np.int16, 0, 32767, False),
        (np.uint8, 128, 127, True),
    ],
)
def test_pairs_of_integers_equal_those_of_floats(dtype, mean, spread, ragged):
    rng = np.random.default_rng(1)
    traces = rng.integers(mean - spread, mean + spread + 1, (1111, 331)).astype(dtype)
    traces[:, 5] = np.iinfo(dtype).min
    groups = rng.integers(0, 2, 1111)
    lengths = rng.choice([0, 3, 200, 257, 331], 1111) if ragged else None
    found = pairs(traces, groups, lengths, threads=1)
    np.testing.assert_allclose(found, pairs(traces.astype(float), groups, lengths), atol=1e-9)
    assert np.array_equal(found, pairs(np.asfortranarray(traces), groups, lengths, threads=3))


@on_x86
def test_pairs_turn_to_floats_at_an_outlier_and_after_float_traces(monkeypatch):
    rng = np.random.default_rng(2)
    traces, groups = rng.integers(-9, 9, (9000, 7), np.int16), np.arange(9000) % 2
    traces[8998, 3] = -32768
    expected, left, add = pairs(traces.astype(float), groups), [], PairSums._add_floats
    monkeypatch.setattr(PairSums, "_add_floats", lambda *x: (left.append(len(x[2])), add(*x)))
    np.testing.assert_allclose(pairs(traces, groups), expected, atol=1e-9)
    assert left == [4500 - 4096, 0]
    test = PairTTest((1, 7))
    test.update(traces[:99].astype(float), groups[:99])
    test.update(traces[99:], groups[99:])
    np.testing.assert_allclose(test.compute().t, expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
@pytest.mark.parametrize(("variables", "width"), [(1, 33), (2, 3), (2, 97)])
def test_class_sums_are_exact_when_one_class_fills_a_pass(dtype, variables, width):
    count, limits = (1 << 16) + 9, np.iinfo(dtype)
    traces = np.random.default_rng(3).integers(limits.min, limits.max, (count, width), dtype)
    traces[:, 0], traces[:, -1] = limits.min, limits.max
    traces[0] = 5  # the centre is not at the limits
    labels = np.zeros((count, variables), int)
    labels[-5:] = 2
    sums = ClassSums()
    sums.update(traces, labels, None, "labels", 3)
    centred = traces - traces.mean(axis=0)
    last = centred[-5:].sum(axis=0)
    np.testing.assert_allclose(sums.deviations(variables - 1), [-last, 0 * last, last], atol=1e-5)
    np.testing.assert_allclose(sums.squares(), (centred**2).sum(axis=0), 1e-9)
    np.testing.assert_allclose(sums.squares_between(0), last**2 * (1 / 5 + 1 / (count - 5)), 1e-6)


@pytest.mark.parametrize(("size", "width"), [(2, 1), (4, 8), (8, 71), (32, 64), (256, 137)])
def test_correlations_equal_their_definition_far_from_the_centre(size, width):
    rng = np.random.default_rng(size)
    table = sbox_output(rng.permutation(size))
    values = rng.integers(0, max(size - 1, 2), 900)  # the last value is missing
    traces = rng.integers(32000, 32003, (900, width), np.int16)
    traces[:8] -= 500
    cpa = CPA(table, model=each_bit)
    cpa.update(traces, values)
    bits = each_bit(table)[..., values]
    a, b = bits - bits.mean(axis=-1, keepdims=True), traces - traces.mean(axis=0)
    spreads = np.linalg.norm(a, axis=-1)[..., None] * np.linalg.norm(b, axis=0)
    expected, view = a @ b / np.maximum(spreads, 1e-9), view_of(cpa)
    weights = rng.normal(size=(len(bits), width))
    for found, wanted in [
        (cpa.correlations(0), expected),
        (list(view.curves(0)), expected),
        (list(view.curves(0, slice(1, 2))), expected[:, 1:2]),
        (view.strengths(0), np.abs(expected).max(axis=2)),
        (view.matches(0, weights), np.einsum("pgs,ps->g", expected, weights)),
    ]:
        np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint64])
def test_a_hash_does_not_depend_on_the_traces_beside_it(dtype):
    rng = np.random.default_rng(4)
    words = rng.integers(0, np.iinfo(dtype).max, (7, 99), dtype)
    lengths, factors = np.array([99, 70, 98, 71, 0, 99, 5]), rng.integers(0, 1 << 63, 99, np.uint64)
    found = np.empty(7, np.uint64)
    hash_traces(*readable(words, np.arange(7), 0, 99)[:2], lengths, factors, found)
    for trace, length, hashed in zip(words.tolist(), lengths.tolist(), found, strict=True):
        terms = [(x ^ x >> 32) * int(factor) for x, factor in zip(trace, factors, strict=True)]
        assert int(hashed) == (length + sum(terms[:length])) % (1 << 64)


def test_rounding_does_not_choose_between_equally_strong_correlations():
    curves = np.array([[0.3, 0.3, 0.0], [-0.3 - 1e-16, -0.3001, -0.1]])
    assert strongest(curves).tolist() == [0.3, -0.3001, -0.1]
