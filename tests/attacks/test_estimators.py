import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import fantomlab
from fantomlab import InputError
from fantomlab._analysis import EstimatorModel
from fantomlab.analysis import Crop, each_bit, hamming_weight
from fantomlab.ciphers import get_cipher

SBOX = get_cipher("aes128").sbox
WEIGHTS = hamming_weight(SBOX)[0]


class NearestMean:
    """Has neither `classes_` nor `get_params`, and `fit` returns nothing."""

    def fit(self, traces, labels):
        self.seen, self.sizes = np.unique(labels, return_counts=True)
        self.means = np.array([traces[labels == label].mean(axis=0) for label in self.seen])
        traces[:] = 0  # An estimator may work in place.

    def predict_proba(self, traces):
        logs = np.log(self.sizes) - ((traces[:, None] - self.means) ** 2).sum(axis=2) / 2
        return special.softmax(logs, axis=1)


class Reshaped(NearestMean):
    def __init__(self, reshape):
        self.reshape = reshape

    def predict_proba(self, traces):
        return self.reshape(self, super().predict_proba(traces))


def every_class(estimator, chances):
    wide = np.zeros((len(chances), 256))
    wide[:, estimator.seen] = chances
    return wide


def backwards(estimator, chances):
    estimator.classes_ = estimator.seen[::-1]
    return chances[:, ::-1]


def learn(known, method, **options):
    return fantomlab.profile(known, cipher="aes128", method=method, **options)


def test_a_plain_class_learns_about_as_much_as_templates(planted):
    known, mine = planted(3000, many_keys=True), NearestMean()
    before = known.traces.copy()
    learnt, templates = learn(known, mine, points=1), learn(known, "templates")
    gap = learnt.perceived_information - templates.perceived_information
    assert abs(gap.mean()) < 0.02 < templates.perceived_information.min()
    assert (vars(mine), learnt.method, learnt.traces) == ({}, "NearestMean", 2400)
    np.testing.assert_array_equal(known.traces, before)
    result = learnt.attack(planted(60, 1), search=1)
    assert result.verified
    assert result.rank_curve([2, 60]).traces_needed == 60
    assert result.curves(3).values.shape[0] == 256
    assert [row["rank"] for row in result.table()] == [1] * 16


def test_missing_classes_are_placed_alike_in_each_layout(planted):
    known, attacked = planted(400, many_keys=True, sigma=0.3), planted(80, 1, sigma=0.3)
    plain, *others = (
        learn(known, method, model="value", window=(4, 6)).attack(attacked, search=1)
        for method in (NearestMean(), Reshaped(every_class), Reshaped(backwards))
    )
    assert (plain.profile._fitted.counts == 0).any()
    assert plain.best[:2].tolist() == attacked.keys[0, :2].tolist()
    for other in others:
        np.testing.assert_allclose(other.scores, plain.scores)


def test_zero_probabilities_rule_no_guess_out(planted):
    certain = Reshaped(lambda _, chances: chances == chances.max(axis=1, keepdims=True))
    learnt = learn(planted(1000, many_keys=True, sigma=0.5), certain, points=1)
    result = learnt.attack(planted(300, 1, sigma=0.5), search=1)
    assert result.verified
    assert np.isfinite(result.scores).all()


def test_the_training_shares_are_divided_out():
    blind = Reshaped(lambda _, chances: np.tile([0.1, 0.6, 0.3], (len(chances), 1)))
    blind.fit(np.zeros((3, 1)), np.array([0, 1, 3]))
    counts = np.array([[[10, 60, 0, 30]]])
    model = EstimatorModel([blind], [np.arange(1)], np.arange(4)[None], counts, False)
    np.testing.assert_allclose(np.exp(model.log_probabilities(np.zeros((2, 1)))), 0.25)


def test_noise_teaches_nothing_and_the_key_is_doubtful(planted):
    learnt = learn(planted(500, many_keys=True, sigma=30), NearestMean(), window=(0, 4))
    result = learnt.attack(planted(200, 1, sigma=30), search=1)
    assert (result.verified, result.doubtful) == (False, list(range(16)))
    assert "no information" in str(result)


@pytest.mark.parametrize("method", ["templates", NearestMean()], ids=["templates", "estimator"])
def test_traces_that_the_profile_does_not_fit_give_no_sure_guess(planted, method):
    learnt = learn(planted(2000, many_keys=True), method, points=1)

    def attack(**options):
        return learnt.attack(replace(planted(300, **options), ciphertexts=None))

    assert attack(seed=1).doubtful == []
    for seed in range(8):
        result = attack(seed=seed, masked=True)
        assert result.doubtful == list(range(16))
    assert "fits these traces badly" in str(result)


@pytest.mark.parametrize("model", ["weight", "bits"])
def test_a_pipeline_of_scikit_learn_on_a_view_with_steps(planted, model):
    pytest.importorskip("sklearn")
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    mine = make_pipeline(StandardScaler(), GaussianNB())
    known = fantomlab.concat([planted(600, seed, many_keys=True) for seed in (2, 3)])[100:]
    steps = [Crop(2, 30), lambda traces: -traces]
    learnt = learn(known, mine, model=model, steps=steps, points=1)
    result = learnt.attack(planted(200, 1))
    assert result.verified
    assert "s + 2" in result.to_json()["sample_numbers"]
    assert not hasattr(mine[0], "mean_")


def test_the_core_never_imports_scikit_learn():
    code = (
        "import sys, fantomlab; fantomlab.profile, fantomlab.load, fantomlab.collision\n"
        "assert not {'sklearn', 'skops'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("method", ["templates", NearestMean()], ids=["templates", "estimator"])
def test_labels_by_name_or_by_function(planted, method):
    known, attacked = planted(1500, many_keys=True), planted(60, 1)

    def weights(fields):
        return WEIGHTS[fields["plaintexts"] ^ fields["keys"]][:, 2]

    def predict(fields, guess):
        return WEIGHTS[fields["plaintexts"][:, 2] ^ guess]

    keyless = fantomlab.from_arrays(known.traces, labels=weights(known.fields))
    named = fantomlab.profile(keyless, method=method, labels="labels", points=1)
    computed = fantomlab.profile(known, method=method, labels=weights, points=1)
    result = named.attack(attacked, predict=predict)
    assert result.best.tolist() == [attacked.keys[0, 2]]
    assert result.rank(attacked.keys[0, 2:3]).upper == 1
    np.testing.assert_allclose(computed.attack(attacked, predict=predict).scores, result.scores)
    # One sample tells 0.79 bits. Knowing that weights are binomial must not count.
    assert named.perceived_information[0] == pytest.approx(0.79, abs=0.15)


def test_misused_labels_are_refused(planted):
    known = planted(200, many_keys=True)
    for labels, message in [
        ("masks", "unknown field"),
        (np.zeros(20), "each of the 200 traces"),
        (lambda fields: fields["keys"][:3], "a row for each"),
        (lambda fields: fields["keys"].reshape(-1, 4, 4), r"shape \(n,\)"),
        (lambda fields: fields["keys"] / 2, "whole numbers"),
        (lambda fields: fields["keys"] * 0, "must vary"),
    ]:
        with pytest.raises(InputError, match=message):
            fantomlab.profile(known, labels=labels)
    with pytest.raises(InputError, match="cipher does not apply"):
        learn(known, "templates", labels="keys")
    learnt = fantomlab.profile(known, labels=lambda fields: fields["keys"][:, 0] & 3)
    for predict, message in [
        (None, "predict=lambda"),
        (lambda fields, guess: fields["plaintexts"] ^ guess, "1 part"),
        (lambda fields, guess: fields["plaintexts"][:, 0] ^ guess, "0 to 3"),
        (lambda fields, guess: fields["keys"][:, 0] & 3, "given no keys"),
    ]:
        with pytest.raises(InputError, match=message):
            learnt.attack(known, predict=predict)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (NearestMean, {}, r"NearestMean\(\)"),
        (object(), {}, "no fit and no predict_proba"),
        (Reshaped(threading.Lock()), {}, "deepcopy"),
        (Reshaped(lambda _, p: p[:, :3]), {}, r"must give shape \(20, \d\)"),
        (Reshaped(lambda _, p: p.T), {}, "must give shape"),
        (Reshaped(lambda _, p: p.argmax(axis=1)), {}, r"gave shape \(20,\)"),
        (Reshaped(lambda _, p: p * np.nan), {}, "gave nan"),
        (Reshaped(lambda _, p: p - 1), {}, "from 0 to 1"),
        (Reshaped(lambda _, p: None), {}, "gave None"),
        (Reshaped(lambda _, p: "sure"), {}, "one array"),
        (NearestMean(), {"model": lambda values: values / 3}, "whole numbers"),
        (NearestMean(), {"model": lambda values: values * 0}, "must vary"),
        (NearestMean(), {"model": "weight", "multilabel": True}, "from 0 to 1"),
        ("templates", {"multilabel": True}, "for an estimator"),
    ],
)
def test_a_wrong_estimator_is_refused(planted, method, options, message):
    with pytest.raises(InputError, match=message):
        learn(planted(100, many_keys=True), method, **options)


def test_a_training_set_past_the_limit_is_refused_unread():
    blocks = np.random.default_rng(0).integers(0, 256, (300_000, 16), np.uint8)
    traces = np.broadcast_to(np.zeros(1000, np.int8), (len(blocks), 1000))
    with pytest.raises(InputError, match="1,140 MiB"):
        learn(fantomlab.from_arrays(traces, plaintexts=blocks, keys=blocks[::-1]), NearestMean())


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_a_network_breaks_two_shares_that_templates_cannot(emulate):
    """analysis/masked_network.py, cut down to the first two rows of the key: 32 bits."""
    pytest.importorskip("sklearn")
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def without_shares(count, seed, **options):
        batch = emulate("fantomas/masked", count, seed, model="value", **options)
        inputs = {"plaintexts": batch.plaintexts, "keys": batch.keys}
        return fantomlab.from_arrays(batch.traces[:, 30:82].copy(), **inputs, cipher="fantomas")

    def input_bits(outputs):
        return each_bit(np.argsort(cipher.sbox)[outputs])[:2]

    cipher, attacked = get_cipher("fantomas"), without_shares(5000, 1)
    known = fantomlab.concat([without_shares(5000, seed, many_keys=True) for seed in range(2, 6)])
    settings = {"alpha": 1, "learning_rate_init": 0.01, "batch_size": 500, "max_iter": 20}
    network = make_pipeline(StandardScaler(), MLPClassifier(32, **settings, random_state=0))
    key, right = cipher.to_sbox_values(attacked.fields["keys"][0]), []
    for options in ({"method": network, "multilabel": True}, {}):
        best = fantomlab.profile(known, model=input_bits, **options).attack(attacked, search=1).best
        right.append(32 - int(hamming_weight((best ^ key) & 3).sum()))
    assert right[0] >= 30
    assert right[1] <= 24


def test_a_cluster_gives_the_same_profile(planted):
    distributed = pytest.importorskip("distributed")
    naive_bayes = pytest.importorskip("sklearn.naive_bayes")
    known, options = planted(300, many_keys=True), {"steps": [Crop(0, 20)], "points": 2}
    alone = learn(known, naive_bayes.GaussianNB(), **options)
    with distributed.Client(
        processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None
    ) as client:
        shared = learn(known, naive_bayes.GaussianNB(), **options, cluster=client)
        scores = shared.attack(attacked := planted(40, 1), search=1, cluster=client).scores
    np.testing.assert_allclose(scores, alone.attack(attacked, search=1).scores)
    np.testing.assert_allclose(shared.perceived_information, alone.perceived_information)
