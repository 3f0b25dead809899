"""Every accumulator against a slow, obvious twin, however the traces arrive."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

from fantomlab._core.errors import InputError
from fantomlab.analysis import (
    CPA,
    SNR,
    ChiSquared,
    PairTTest,
    TTest,
    TupleTTest,
    each_bit,
    sbox_output,
)
from fantomlab.ciphers import get_cipher

TUPLES = [(0, 3, 5), (2, 2, 9), (7, 1, 11)]
SBOX = sbox_output(get_cipher("aes128").sbox)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def make(dtype=np.int16, count=700, width=12, ragged=False, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 2, count)
    traces = rng.gamma(4, 3 + 0.3 * groups[:, None], (count, width)) + rng.normal(20, 2, (count, 1))
    lengths = rng.integers(width - 4, width + 1, count) if ragged else np.full(count, width)
    traces = traces.astype(dtype)
    traces[np.arange(width) >= lengths[:, None]] = np.nan if traces.dtype.kind == "f" else 127
    return traces, groups, lengths


def classes(traces, groups, lengths, columns):
    """Each class's centred values, over the traces that have all the columns."""
    chosen = [traces[(groups == g) & (lengths > max(columns))][:, columns] for g in (0, 1)]
    return [x.astype(np.float64) for x in chosen]


def single_sample_term(x, k):
    if k == 1:
        return x
    if k == 2:
        return (x - x.mean()) ** 2
    z = (x - x.mean()) / x.std()
    return z**k - k * np.mean(z ** (k - 1)) * z - k / 2 * np.mean(z**k) * (z**2 - 1)


def product_term(x):
    d = x - x.mean(axis=0)
    slopes = [np.delete(d, i, axis=1).prod(axis=1).mean() for i in range(d.shape[1])]
    return d.prod(axis=1) - d @ slopes


def welch(terms):
    return stats.ttest_ind(*terms, equal_var=False)


@pytest.mark.parametrize(
    ("dtype", "ragged"),
    [(np.int16, False), (np.int16, True), (np.uint8, False), (np.float32, True), (">f8", False)],
)
def test_orders_1_to_4_equal_scipy_on_two_pass_terms(dtype, ragged):
    data = make(dtype, ragged=ragged)
    test = TTest(4)
    test.update(*data)
    result = test.compute()
    for order, column in itertools.product(range(1, 5), range(12)):
        both = classes(*data, [column])
        expected = welch([single_sample_term(x[:, 0], order) for x in both])
        close(result.t[order - 1, column], expected.statistic)
        close(result.dof[order - 1, column], expected.df)
        close(result.minus_log10_p[order - 1, column], -np.log10(expected.pvalue))
        assert result.counts[:, column].tolist() == [len(x) for x in both]


@pytest.mark.parametrize(("dtype", "ragged"), [(np.int16, False), (np.float32, True)])
def test_pairs_equal_scipy_across_tiles(dtype, ragged):
    data = make(dtype, count=300, width=530, ragged=ragged)
    test = PairTTest((3, 530))
    test.update(*data)
    result = test.compute()
    assert result.pairs == 527 * 526 // 2
    assert np.array_equal(result.t, result.t.T)
    close(result.strongest_per_sample(), np.abs(result.t).max(axis=0))
    for i, j in itertools.combinations([3, 4, 258, 259, 300, 515, 526, 528, 529], 2):
        expected = welch([product_term(x) for x in classes(*data, [i, j])])
        close(result.t[i - 3, j - 3], expected.statistic)


def test_pairs_about_known_means_equal_one_pass():
    traces, groups, _ = make(np.float32, count=300, width=300)
    traces += 10_000
    traces[:, 7] = 0.1
    single, free = TTest(window=(2, 300)), PairTTest((2, 300))
    for test in (single, free):
        test.update(traces, groups)
    first, second = (PairTTest((2, 300), means=single.compute().means) for _ in range(2))
    first.update(traces[:100], groups[:100])
    second.update(traces[100:], groups[100:])
    with pytest.raises(InputError, match="exactly the traces"):
        first.compute()
    first.merge(second)
    close(first.compute().t, free.compute().t)
    first.update(traces[:1], groups[:1], [299])
    with pytest.raises(InputError, match="fill the window"):
        first.compute()


def test_pairs_too_large_are_refused_and_their_parts_add_up():
    data = make(count=200, width=600)
    with pytest.raises(InputError, match=r"600 samples need 24 MiB.*split"):
        PairTTest((0, 600), memory=8 << 20)
    whole, near = PairTTest((0, 600)), PairTTest((0, 600), max_distance=20)
    parts = PairTTest.split((0, 600), memory=8 << 20)
    for test in [whole, near, *parts]:
        test.update(*data)
    assert len(parts) == 3
    close(sum(part.compute().t for part in parts), whole.compute().t)
    distance = np.abs(np.subtract.outer(np.arange(600), np.arange(600)))
    close(near.compute().t, whole.compute().t * (distance <= 20))
    assert near.compute().pairs == np.sum((distance > 0) & (distance <= 20)) // 2


@pytest.mark.parametrize("tuples", [TUPLES, [(1, 10)], [(0, 1, 2, 11), (4, 4, 5, 5)]])
def test_tuples_equal_scipy(tuples):
    data = make(np.float32, ragged=True)
    test = TupleTTest(tuples)
    test.update(*data)
    expected = [welch([product_term(x) for x in classes(*data, list(t))]) for t in tuples]
    close(test.compute().t, [result.statistic for result in expected])


@pytest.mark.parametrize("scale", [1, -1 / 1024, 1e6 + 0.3])
def test_chi_squared_equals_scipy(scale):
    rng = np.random.default_rng(1)
    groups = rng.integers(0, 2, 3000)
    codes = rng.binomial(4, 0.5 + 0.02 * groups[:, None], (3000, 5))
    test = ChiSquared()
    test.update(codes * scale, groups)
    result = test.compute()
    for column in range(5):
        table = [np.bincount(codes[groups == g, column]) for g in (0, 1)]
        expected = stats.chi2_contingency(table, correction=False)
        close(result.statistic[column], expected.statistic)
        close(result.minus_log10_p[column], -np.log10(expected.pvalue))
        assert result.dof[column] == 4


@pytest.mark.parametrize(
    ("dtype", "ragged"), [(np.int16, False), (np.float32, False), (np.int16, True)]
)
def test_snr_and_correlations_equal_their_definitions(dtype, ragged):
    traces, _, lengths = make(dtype, count=9000, ragged=ragged)
    labels = np.random.default_rng(2).binomial(40, 0.4, (9000, 2))
    snr, cpa = SNR(), CPA(SBOX, model=each_bit)
    for accumulator in (snr, cpa):
        accumulator.update(traces, labels, lengths)
    result = snr.compute()
    for variable, column in itertools.product(range(2), range(12)):
        x, y = traces[lengths > column, column].astype(float), labels[lengths > column, variable]
        means = (np.bincount(y, x) / np.maximum(np.bincount(y), 1))[y]
        np.testing.assert_allclose(
            result.snr[variable, column], means.var() / (x - means).var(), 1e-9
        )
        np.testing.assert_allclose(result.nicv[variable, column], means.var() / x.var(), 1e-9)
        close(cpa.correlations(variable)[3, 77, column], np.corrcoef(x, SBOX[77, y] >> 3 & 1)[0, 1])


ACCUMULATORS = {
    "t": (lambda **o: TTest(4, **o), lambda a: a.compute().t),
    "window": (lambda **o: TTest(4, window=(9, 12), **o), lambda a: a.compute().t),
    "pairs": (lambda **o: PairTTest((1, 12), **o), lambda a: a.compute().t),
    "tuples": (lambda **o: TupleTTest(TUPLES, **o), lambda a: a.compute().t),
    "chi": (lambda **o: ChiSquared(bins=16, **o), lambda a: a.compute().statistic),
    "snr": (lambda **o: SNR(**o), lambda a: a.compute().snr),
    "cpa": (lambda **o: CPA(SBOX, **o), lambda a: a.correlations(0)),
}


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("name", ACCUMULATORS)
def test_batches_merges_and_pickles_change_nothing(name, dtype):
    new, read = ACCUMULATORS[name]
    traces, groups, lengths = make(dtype, ragged=True)
    order = np.argsort(lengths, kind="stable")  # so that later batches are wider
    traces, groups, lengths = traces[order], groups[order], lengths[order]
    whole = new()
    whole.update(traces, groups, lengths)
    streamed, merged = new(threads=1), new()
    for start, stop in itertools.pairwise([0, 0, 1, 2, 9, 100, 101, 430, 700]):
        width = lengths[start:stop].max(initial=0)
        batch = traces[start:stop, :width], groups[start:stop], lengths[start:stop]
        streamed.update(*batch)
        streamed = pickle.loads(pickle.dumps(streamed))
        part = new()
        part.update(*batch)
        part.merge(merged)
        merged = part
    close(read(streamed), read(whole))
    close(read(merged), read(whole))


@pytest.mark.parametrize("name", ACCUMULATORS)
def test_a_refused_batch_adds_nothing(name):
    new, read = ACCUMULATORS[name]
    traces, groups, _ = make(np.float32)
    test = new()
    test.update(traces, groups)
    before = read(test)
    traces[5, 9] = np.inf
    with pytest.raises(InputError, match="trace 705, sample 9 is inf"):
        test.update(traces, groups)
    with pytest.raises(InputError, match="700 traces but 699"):
        test.update(traces, groups[1:])
    with pytest.raises(InputError, match=r"lengths must be .* 0 to 12, but entry 0 is 13"):
        test.update(traces, groups, np.full(700, 13))
    with pytest.raises(InputError, match="itself"):
        test.merge(test)
    assert np.array_equal(read(test), before)


def test_threads_and_layout_do_not_change_a_bit():
    traces, groups, _ = make(np.float32, count=2500, width=8300)
    found = []
    for threads, array in ((1, traces), (3, traces), (2, np.asfortranarray(traces))):
        test = TTest(4, threads=threads)
        test.update(array, groups)
        found.append(test.compute().t)
    assert np.array_equal(found[0], found[1])
    assert np.array_equal(found[0], found[2])
    close(found[0][0], welch([traces[groups == g].astype(float) for g in (0, 1)]).statistic)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, ">i2"])
@pytest.mark.parametrize(("count", "width"), [(66_000, 32), (500, 301), (40, 8200)])
def test_exact_integer_kernels_equal_the_float_ones(dtype, count, width):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    traces = rng.integers(limits.min, limits.max + 1, (count, width + 3)).astype(dtype)
    traces[9:, 4], traces[9:, 5] = limits.min, limits.max
    groups = np.arange(count) % 9 == 0
    labels = rng.integers(0, 5, (count, 3))
    found = []
    for array in (traces, traces.astype(np.float64)):
        test, many, one = (new(window=(2, width + 2)) for new in (TTest, SNR, SNR))
        test.update(array, groups)
        many.update(array, labels)
        one.update(array, labels[:, 0])
        found.append(np.vstack([test.compute().t, many.compute().snr, one.compute().snr]))
    close(*found)


def test_extreme_16_bit_samples_do_not_overflow_class_sums():
    traces = np.full((70_000, 1), 32767, np.int16)
    traces[::7] = -32768
    traces[:100] = 0
    labels = np.arange(70_000) % 7 == 0
    snr = SNR()
    snr.update(traces, labels)
    close(snr.compute().nicv[0, 0], np.corrcoef(traces[:, 0], labels)[0, 1] ** 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TTest(5), "order must be a whole number from 1 to 4, not 5"),
        (lambda: TTest(window=(5, 5)), "window must be"),
        (lambda: TTest(limits=(3, 1)), "limits must be"),
        (lambda: TTest(threads=0), "threads must be"),
        (lambda: TTest(1).merge(TTest(2)), r"differ in order \(1 and 2\)"),
        (lambda: TTest().merge(SNR()), "cannot merge a SNR"),
        (lambda: TTest().update([1, 2], [0, 1]), r"shape \(2,\)"),
        (lambda: TTest().update([[1], [2, 3]], [0, 1]), "differ in length"),
        (lambda: TTest().update([[1], [2]], [0, 0.5]), "entry 1 is 0.5"),
        (lambda: TTest().update([[1e200], [-1e200]], [0, 0]), "overflow"),
        (lambda: TupleTTest([(1, 2), (1, 2, 3)]), "differ in size"),
        (lambda: TupleTTest([(1, -2)]), "negative"),
        (lambda: SNR().update([[1]], [-1]), "entry 0 is -1"),
        (lambda: SNR(memory=1000).update([[1, 2]], [255]), "set a window"),
        (lambda: SNR().compute(), "at least 2 traces"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
