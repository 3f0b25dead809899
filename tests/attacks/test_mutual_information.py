import pickle

import numpy as np
import pytest
from scipy import stats

import fantomlab
from fantomlab import InputError
from fantomlab._analysis.attacks.mutual_information import MutualInformation, bin_limits
from fantomlab.analysis import CPA, each_bit, hamming_weight, sbox_output
from fantomlab.ciphers import get_cipher

OUTPUTS = sbox_output(get_cipher("aes128").sbox)
WEIGHTS = hamming_weight(OUTPUTS)[0]


def slow_bits(traces, predicted, low, high, bins):
    """(guesses, samples) from (n, guesses) predictions, by the definition."""
    places = np.clip(np.floor((traces - low) * (bins / (high - low))), 0, bins - 1)

    def information(classes, place):
        joint = stats.contingency.crosstab(classes, place).count
        return stats.entropy(joint.ravel(), stats.contingency.expected_freq(joint).ravel(), base=2)

    return np.array([[information(each, place) for place in places.T] for each in predicted.T])


@pytest.mark.parametrize(
    ("count", "samples", "bins", "values", "kind"),
    [
        (2, 1, 2, 4, np.float64),
        (40, 19, 8, 256, np.int8),
        (900, 45, 3, 16, np.float32),
        (700, 3, 128, 2000, np.uint16),
        (9000, 15, 9, 4, ">i2"),
        (300_000, 1, 5, 2, np.uint8),
    ],
)
def test_the_kernels_agree_with_the_definition(count, samples, bins, values, kind):
    rng = np.random.default_rng(count)
    table = rng.integers(0, min(values, 5), (3, values))
    table[0], table[1, :2] = 1, (0, 1)
    known = np.vstack([[0, 0], [1, 1], rng.integers(0, values, (count - 2, 2))])
    traces = (rng.normal(50, 9, (count, samples)) + 4 * table[1, known[:, 1:]]).astype(kind)
    low, high = rng.uniform(35, 45, samples), rng.uniform(65, 75, samples)
    expected = slow_bits(traces, table.T[known[:, 1]], low, high, bins)
    for predictions, given in ((table / 4 - 7, known), (None, table.T[known])):
        first, second = (MutualInformation((low, high), predictions, bins=bins) for _ in range(2))
        first.update(traces[:1], given[:1])
        second.update(traces[1:], given[1:])
        first.merge(pickle.loads(pickle.dumps(second)))
        np.testing.assert_allclose(first.curves(1), expected, atol=1e-10)
        np.testing.assert_allclose(first.compute().scores[1], expected.max(axis=1), atol=1e-10)


def test_the_peaks_of_several_predictions_add_up():
    rng, table = np.random.default_rng(0), each_bit(sbox_output([0, 1, 3, 6, 7, 4, 5, 2]))
    traces, known = rng.normal(size=(99, 4)), rng.integers(0, 8, 99)
    attack = MutualInformation((-2, 2), table)
    attack.update(traces, known)
    peaks = [slow_bits(traces, bit.T[known], -2, 2, 8).max(axis=1) for bit in table]
    np.testing.assert_allclose(attack.compute().scores[0], np.sum(peaks, axis=0))


def test_a_leak_in_the_variance_is_found_where_correlation_fails():
    rng, key = np.random.default_rng(0), np.array([7, 200, 91])
    known = rng.integers(0, 256, (3000, 3))
    traces = rng.normal(size=(3000, 3)) * (1 + WEIGHTS[key, known])
    traces[5] = 1e6
    attack, linear = MutualInformation(bin_limits(traces[:256]), WEIGHTS), CPA(OUTPUTS)
    attack.update(traces, known)
    linear.update(traces[6:], known[6:])
    found = attack.compute()
    assert found.best.tolist() == key.tolist()
    assert found.scores.max(axis=1).min() > attack.noise(256 * 3)
    assert (linear.compute().best != key).all()


@pytest.mark.parametrize("count", [40, 300, 3000])
def test_pure_noise_comes_near_its_line_and_stays_below(count):
    rng = np.random.default_rng(count)
    traces = rng.normal(size=(count, 32))
    attack = MutualInformation(bin_limits(traces), WEIGHTS)
    attack.update(traces, rng.integers(0, 256, (count, 8)))
    assert 0.8 < attack.compute().scores.max() / attack.noise(256 * 32) < 1


@pytest.mark.parametrize(
    ("settings", "traces", "values", "message"),
    [
        (((0, 1), OUTPUTS), [[0], [1]], [0, 1], "predict a weight"),
        (((1, 0), WEIGHTS), [[0], [1]], [0, 1], "low <= high"),
        ((([0, 0], [1, 1]), WEIGHTS), [[0], [1]], [0, 1], "do not fit limits"),
        (((0, 1), np.arange(600).reshape(2, -1)), [[0], [1]], [0, 1], "at most 256"),
        (((0, 1), WEIGHTS), [[0], [np.nan]], [0, 1], "trace 1, sample 0"),
        (((0, 1), WEIGHTS), [[0], [1]], [0, 256], "0 to 255"),
        (((0, 1), WEIGHTS), [[0], [1]], [3, 3], "varies"),
        (((0, 1),), [[0], [1]], [0, 1], r"\(2, parts, guesses\)"),
        (((0, 1),), [[0], [1]], [[[0.5]], [[1]]], "not 0.5"),
        (((0, 1),), [[0], [1]], [[[-1]], [[1]]], "not -1"),
        (((0, 1),), np.zeros((2, 9000)), np.full((2, 16, 256), 8), "4 GiB"),
    ],
)
def test_misuse_is_refused(settings, traces, values, message):
    def run():
        attack = MutualInformation(*settings)
        attack.update(traces, values)
        attack.compute()

    with pytest.raises(InputError, match=message):
        run()


def test_a_long_window_gives_the_scores_of_its_pieces():
    rng = np.random.default_rng(0)
    plaintexts, traces = rng.integers(0, 256, (300, 16), np.uint8), rng.normal(size=(300, 240))
    traces[:, :200] += 3.0 * WEIGHTS[7, plaintexts[:, :1]]
    traces[:, 230] += WEIGHTS[9, plaintexts[:, 1]]
    data = fantomlab.from_arrays(traces, plaintexts=plaintexts, cipher="aes128")
    whole = fantomlab.cpa(data, distinguisher="information")
    pieces = fantomlab.cpa(
        data, distinguisher="information", predict=lambda f, guess: WEIGHTS[guess, f["plaintexts"]]
    )
    np.testing.assert_allclose(pieces.scores, whole.scores)
    assert pieces.best[:2].tolist() == [7, 9]
    assert pieces.doubtful == whole.doubtful == list(range(2, 16))
