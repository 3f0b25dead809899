"""`tvla(groups=...)` and `snr(labels=...)`, against SciPy and plain NumPy."""

import numpy as np
import pytest
from scipy import stats

from fantomlab import InputError, from_arrays, snr, tvla
from fantomlab.ciphers import get_cipher

COUNT = 1500
RANDOM = np.random.default_rng(0)
MASKS = RANDOM.integers(0, 8, (COUNT, 2))
PLAINTEXTS = RANDOM.integers(0, 256, (COUNT, 16), np.uint8)
TRACES = RANDOM.normal(size=(COUNT, 12))
TRACES[:, 4] += MASKS[:, 0] & 1
DATA = from_arrays(TRACES, plaintexts=PLAINTEXTS, masks=MASKS, odd=MASKS[:, 0] % 2 == 1)


@pytest.mark.parametrize("groups", ["odd", MASKS[:, 0] & 1, lambda f: f["masks"][:, 0] & 1])
def test_groups_are_a_name_an_array_or_a_function(groups):
    odd, result = DATA.fields["odd"], tvla(DATA.with_(groups=0), groups=groups)
    expected = stats.ttest_ind(TRACES[~odd], TRACES[odd], equal_var=False).statistic
    np.testing.assert_allclose(result.t[0], expected)
    assert (result.verdict, result.sample) == ("leak", 4)
    assert "recorded groups" not in str(result)


def test_groups_that_are_tossed_stay_the_same_in_every_pass():
    coin = np.random.default_rng(1)
    result = tvla(DATA, groups=lambda f: coin.integers(0, 2, len(f["odd"])), steps=[np.negative])
    assert (result.verdict, result.warnings) == ("no-leak-found", [])


@pytest.mark.parametrize("labels", ["masks", MASKS, lambda fields: fields["masks"]])
def test_labels_are_a_name_an_array_or_a_function(labels):
    result = snr(DATA, labels=labels)
    for variable, classes in enumerate(MASKS.T):
        means = np.array([TRACES[classes == value].mean(axis=0) for value in range(8)])[classes]
        np.testing.assert_allclose(result.snr[variable], means.var(0) / (TRACES - means).var(0))
    assert result.significant.tolist() == [True, False]


def test_weights_of_wide_labels():
    words = MASKS[:, 0] << 30
    weights = [int(word).bit_count() for word in words]
    np.testing.assert_array_equal(
        snr(DATA, labels=words, weights=True).snr, snr(DATA, labels=weights).snr
    )


def test_a_cipher_may_be_given_as_a_model():
    data, aes = DATA.with_(key=bytes(16)), get_cipher("aes128")
    specific = {"specific": "round1.sbox_out:bit0"}
    by_name = tvla(data, cipher="aes128", **specific)
    np.testing.assert_array_equal(tvla(data, cipher=aes, **specific).t, by_name.t)
    np.testing.assert_array_equal(tvla(data.with_(cipher=aes), **specific).t, by_name.t)
    assert snr(data, cipher=aes, weights=True).snr.shape == (16, 12)


@pytest.mark.parametrize("fixed", [MASKS[:, 0] % 2 == 0, np.arange(COUNT) % 2 == 0])
def test_a_repeated_plaintext_makes_the_groups(fixed):
    plaintexts = np.where(fixed[:, None], PLAINTEXTS[7], PLAINTEXTS)
    plaintexts[7, 0] ^= ~fixed[7]
    result = tvla(from_arrays(TRACES, plaintexts=plaintexts))
    np.testing.assert_array_equal(result.t, tvla(DATA, groups=~fixed).t)
    assert PLAINTEXTS[7].tobytes().hex() in result.to_json()["classes"]


@pytest.mark.parametrize(
    "rows", [np.arange(COUNT), np.zeros(COUNT, int), np.arange(COUNT) % 2, np.arange(COUNT) // 3]
)
def test_plaintexts_that_are_not_fixed_and_random_make_no_groups(rows):
    with pytest.raises(InputError, match="have no groups"):
        tvla(from_arrays(TRACES, plaintexts=PLAINTEXTS[rows]))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: tvla(DATA, groups="od"), "did you mean odd"),
        (lambda: tvla(DATA, groups="masks"), r"one 0 or 1 for each trace.*shape \(2,\)"),
        (lambda: tvla(DATA, groups=MASKS[:, 0]), "gives trace 0 the value 6"),
        (lambda: tvla(DATA, groups=[0, 1]), "each of the 1,500 traces"),
        (lambda: tvla(DATA, groups=np.ones(COUNT)), "all 1,500 traces into group 1"),
        (lambda: tvla(DATA, groups=lambda f: f["keys"]), "field 'keys'.*plaintexts, masks"),
        (lambda: tvla(DATA, groups=lambda f, guess: 0), "must take one argument"),
        (lambda: tvla(DATA, groups=lambda f: None), "not None"),
        (lambda: tvla(DATA, groups="odd", specific="plaintext:bit0"), "only one"),
        (lambda: snr(DATA, labels=lambda f: f["masks"].T), r"not shape \(2, 1500\)"),
        (lambda: snr(DATA, labels=MASKS / 3), "whole numbers from 0 to 65535"),
        (lambda: snr(DATA, labels=MASKS - 1), "whole numbers from 0 to 65535"),
        (lambda: snr(DATA, labels="odd", intermediate="plaintext"), "only one"),
        (lambda: tvla(TRACES), "from_arrays"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
