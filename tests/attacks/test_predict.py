"""`cpa(predict=...)`, against NumPy's correlation and the attack that knows the cipher."""

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab.analysis import Crop, hamming_weight
from fantomlab.ciphers import get_cipher

SBOX = get_cipher("aes128").sbox
WEIGHTS = hamming_weight(np.arange(1 << 10) % 256)[0]


def outputs(fields, guess):
    return SBOX[fields["plaintexts"][:, :2] ^ guess]


def weights(fields, guess):
    return WEIGHTS[outputs(fields, guess)]


def test_it_gives_pearsons_correlation_for_any_field_and_guesses():
    rng = np.random.default_rng(0)
    nonces = rng.integers(0, 1009, 400)
    traces = rng.normal(0, 0.3, (400, 6)) + 1e6
    traces[:, 4] += np.sqrt(nonces * 700 % 1009 / 1009)
    data = fantomlab.from_arrays(traces, nonces=nonces)

    def predict(fields, guess):
        return np.sqrt(fields["nonces"] * guess % 1009)

    result = fantomlab.cpa(data, predict=predict, guesses=1009, polarity=1)
    assert (result.best.tolist(), result.key, result.verified) == ([700], b"\x02\xbc", None)
    assert (result.doubtful, result.rank(result.key).upper) == ([], 1)
    curves = result.curves(0).values
    for guess in (1, 700, 1008):
        expected = np.corrcoef(predict({"nonces": nonces}, guess), traces.T)[0, 1:]
        np.testing.assert_allclose(curves[guess], expected, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "weight"},
        {"model": "bits", "distinguisher": "regression"},
        {"model": "weight", "distinguisher": "difference"},
        {"model": "weight", "distinguisher": "information"},
        {"model": "weight", "steps": [Crop(2, 30), np.negative], "traces": 250},
    ],
)
def test_it_scores_as_the_built_in_attack(planted, options):
    batch = planted(300, sigma=0.5)
    own = fantomlab.cpa(batch, predict=outputs, **options)
    built_in = fantomlab.cpa(batch, cipher="aes128", **options)
    np.testing.assert_allclose(own.scores, built_in.scores[:2], atol=1e-6)
    assert (own.key, built_in.verified) == (batch.keys[0, :2].tobytes(), True)


def test_it_takes_any_source_and_a_cluster(planted, store):
    distributed = pytest.importorskip("distributed")
    batch = planted(200)
    stored = fantomlab.open_dataset(path := store(batch))
    expected = fantomlab.cpa(batch, predict=weights).scores
    options = {"processes": False, "set_as_default": False, "protocol": "tcp"}
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=2, threads_per_worker=1, **options) as client:
        for source, cluster in (
            (path, None),
            (fantomlab.concat([stored[:70], batch[70:]]), client),
        ):
            found = fantomlab.cpa(
                source, predict=lambda f, g: weights(f, g), steps=[np.negative], cluster=cluster
            )
            np.testing.assert_allclose(found.scores, expected, atol=1e-6)


def test_it_works_at_the_second_order(planted):
    batch = planted(2000, masked=True, sigma=0.3)
    result = fantomlab.cpa(batch, predict=weights, order=2)
    assert (result.key, result.doubtful) == (batch.keys[0, :2].tobytes(), [])
    assert result.pairs.tolist() == [[4, 24], [5, 25]]


def test_guesses_that_are_the_key_are_verified(planted):
    batch = planted(100)
    result = fantomlab.cpa(
        batch, cipher="aes128", predict=lambda f, g: WEIGHTS[SBOX[f["plaintexts"] ^ g]]
    )
    assert (result.key, result.verified) == (batch.keys[0].tobytes(), True)


def overwrite(fields, guess):
    fields["plaintexts"] ^= guess


@pytest.mark.parametrize(
    ("predict", "options", "message"),
    [
        (lambda f, g: weights(f, g).T, {}, r"\(n,\) or \(n, parts\).*shape \(2, 50\)"),
        (lambda f, g: g, {}, r"\(n,\) or \(n, parts\).*shape \(\)"),
        (lambda f, g: None, {}, "predict"),
        (lambda f, g: weights(f, g)[:, : 1 + g % 2], {}, "always return 1 part"),
        (lambda f, g: weights(f, g) * (np.nan if g == 9 else 1), {}, "finite.*guess 9"),
        (lambda f, g: np.ones(50), {}, "predicts the same for all 50 traces"),
        (lambda f, g: np.full(50, g), {}, "predicts the same for all 50 traces"),
        (lambda f, g: np.ones(50), {"distinguisher": "information"}, "needs one that varies"),
        (lambda f, g: weights(f, 0), {}, "must depend on the guess"),
        (lambda f, g: SBOX[:9][f["plaintexts"]], {}, r"IndexError.*plaintexts uint8 \(50, 16\)"),
        (overwrite, {}, "read-only"),
        (lambda f, g: f["keys"], {}, "gets plaintexts, ciphertexts; an attack is given no keys"),
        (lambda f: 0, {}, "two arguments"),
        ("weight", {}, "two arguments"),
        (lambda f, g: weights(f, g) / 3, {"model": "weight"}, "whole numbers"),
        (weights, {"guesses": 1}, "guesses"),
        (weights, {"round": "last"}, "round does not apply"),
        (weights, {"traces": 51}, "only 50"),
        (None, {"guesses": 16}, "guesses does not apply"),
    ],
)
def test_misuse_says_what_was_expected(planted, predict, options, message):
    with pytest.raises(InputError, match=message):
        fantomlab.cpa(planted(50), predict=predict, **options)
