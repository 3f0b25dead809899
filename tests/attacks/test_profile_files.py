import io
import json
import pickle
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError, _analysis
from fantomlab._analysis import Step
from fantomlab._assessment.attacks import profile_files
from fantomlab.analysis import Align, Crop, Filter, Integrate, RejectOutliers, hamming_weight
from fantomlab.ciphers import get_cipher

SAMPLE = Path(__file__).with_name("profile_version1.zip")
"""Of `planted(1000, many_keys=True)`, with `Crop(2, 40)` and `RejectOutliers()`."""


def learn(known, **options):
    return fantomlab.profile(known, cipher="aes128", **options)


def assert_same_after_loading(learnt, attacked, folder, **options):
    learnt.save(folder / "profile", overwrite=True)
    loaded = fantomlab.load(folder / "profile")
    first, second = (each.attack(attacked, search=1, **options) for each in (learnt, loaded))
    np.testing.assert_array_equal(first.scores, second.scores)
    assert first.to_json() == second.to_json()


def edited(source, target, edit, **options):
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["fantomlab.json"])
    edit(header, members)
    with zipfile.ZipFile(target, "w", **options) as archive:
        for name, data in (members | {"fantomlab.json": json.dumps(header)}).items():
            archive.writestr(name, data)
    return target


def test_version_1_still_loads(planted):
    loaded = fantomlab.load(SAMPLE)
    assert loaded.attack(planted(60, 1), search=1).verified
    assert (loaded.method, loaded.points[5].tolist()) == ("templates", [7])


def test_fitted_steps_are_kept(planted, tmp_path):
    known, attacked = planted(300, many_keys=True), planted(30, 1)
    for steps in (
        [Crop(1, 43), Filter("bandstop", (0.2, 0.3)), Integrate(1.5)],
        [RejectOutliers(limit=np.inf), Align((0, 20), max_shift=2)],
        [_analysis.Warp()],
        [_analysis.PCA(5)],
    ):
        assert_same_after_loading(learn(known, steps=steps), attacked, tmp_path)
    clock = np.sin(np.arange(44 * 4) * np.pi / 2)
    known, attacked = (
        replace(each, traces=each.traces.repeat(4, axis=1) + 9 * clock, lengths=4 * each.lengths)
        for each in (known, attacked)
    )
    learnt = learn(known, steps=[_analysis.Resample(1, period=4, smoothing=20)])
    assert_same_after_loading(learnt, attacked, tmp_path)


def test_every_shipped_step_can_be_saved():
    exported = {name: getattr(_analysis, name) for name in _analysis.__all__}
    steps = {n for n, kind in exported.items() if isinstance(kind, type) and issubclass(kind, Step)}
    assert steps - {"Step", "FunctionStep"} == set(profile_files._STEPS)


def test_each_method_is_kept(emulate, planted, tmp_path):
    known = emulate("fantomas/masked", 400, 0, many_keys=True)
    attacked = emulate("fantomas/masked", 5, 1, gain=0.5)
    for method in ("shares", "propagation"):
        learnt = fantomlab.profile(known, method=method, window=(0, 200), points=5)
        assert_same_after_loading(learnt, attacked, tmp_path)
    learnt = learn(planted(200, many_keys=True), round="last", model=lambda values: values & 3)
    assert_same_after_loading(learnt, planted(9, 1), tmp_path)
    learnt = fantomlab.profile(planted(200), labels=lambda fields: fields["plaintexts"] >> 5)
    predict = {"predict": lambda fields, guess: fields["plaintexts"] >> 5 ^ guess, "guesses": 8}
    assert_same_after_loading(learnt, planted(9, 1), tmp_path, **predict)


@pytest.mark.parametrize("round", ["first", "last"])
def test_the_distance_model_is_learnt_and_kept(planted, tmp_path, round):
    def overwriting(batch):
        def state(name):
            return get_cipher("aes128").intermediate(name, batch.plaintexts, batch.keys)

        old = state("round1.sbox_in" if round == "first" else "round10.sbox_in")
        new = state("round1.sbox_out") if round == "first" else batch.ciphertexts
        batch.traces[:, 4:20] = batch.traces[:, :1] + hamming_weight(old ^ new)[0]
        return batch

    known, attacked = overwriting(planted(600, many_keys=True)), overwriting(planted(80, 1))
    learnt = learn(known, model="distance", round=round)
    assert learnt.attack(attacked, search=1).verified
    assert not learn(known, model="weight", round=round).attack(attacked, search=1).verified
    assert_same_after_loading(learnt, attacked, tmp_path)
    with pytest.raises(InputError, match="'distance' is for templates"):
        learn(known, model="distance", method="shares")


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_estimators_are_kept_and_only_known_types_are_built(planted, tmp_path):
    skops = pytest.importorskip("skops.io")
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler
    from sklearn.tree import DecisionTreeClassifier

    known, network = planted(100, many_keys=True), MLPClassifier(4, max_iter=2)
    learnt = learn(known, method=make_pipeline(StandardScaler(), network), multilabel=True)
    assert_same_after_loading(learnt, planted(9, 1), tmp_path)
    for unsafe, name in [
        (DecisionTreeClassifier(), "DecisionTreeClassifier"),
        (make_pipeline(FunctionTransformer(np.copy), network), "copy"),
    ]:
        with pytest.raises(InputError, match=f"{name}.* cannot be saved"):
            learn(known, method=unsafe, multilabel=True).save(tmp_path / "unsafe")
    assert not list(tmp_path.glob("unsafe*"))
    for foreign, name in [
        (FunctionTransformer(print), "builtins.print"),
        (FunctionTransformer(StandardScaler().fit_transform), "a bound method"),
        (DecisionTreeClassifier(), "DecisionTreeClassifier"),
    ]:

        def swap(header, members, foreign=foreign):
            members[header["fitted"]["estimators"]["estimators"]["$bytes"]] = skops.dumps([foreign])

        with pytest.raises(InputError, match=f"{name}.*never loaded"):
            fantomlab.load(edited(tmp_path / "profile", tmp_path / "foreign", swap))


def test_code_cannot_be_saved(planted, tmp_path):
    @dataclass(frozen=True)
    class Mine(Crop):
        pass

    class Blind:
        def fit(self, traces, labels):
            pass

        def predict_proba(self, traces):
            return np.ones((len(traces), 9))

    for options, message in [
        ({"steps": [np.square]}, "the function square as a step"),
        ({"steps": [Mine(0, 30)]}, "Mine as a step"),
        ({"method": Blind()}, "Blind cannot be saved"),
    ]:
        with pytest.raises(InputError, match=message):
            learn(planted(100, many_keys=True), **options).save(tmp_path / "profile")
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(tmp_path):
    loaded, notes = fantomlab.load(SAMPLE), tmp_path / "notes"
    notes.write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        loaded.save(notes)
    with pytest.raises(InputError, match="already exists"):
        loaded.save(tmp_path, overwrite=True)
    assert notes.read_text() == "mine"


def test_damage_is_refused_or_harmless(tmp_path):
    data, rng, refused = SAMPLE.read_bytes(), np.random.default_rng(0), 0
    fantomlab.load(SAMPLE).save(tmp_path / "whole")
    for place in rng.integers(0, len(data), 40).tolist():
        flipped = data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :]
        for damaged in (data[:place], flipped):
            (tmp_path / "damaged").write_bytes(damaged)
            try:
                fantomlab.load(tmp_path / "damaged").save(tmp_path / "again", overwrite=True)
            except InputError:
                refused += 1
            else:
                assert (tmp_path / "again").read_bytes() == (tmp_path / "whole").read_bytes()
    assert refused > 60


def pickled_array(header, members):
    np.save(buffer := io.BytesIO(), np.array([{}]), allow_pickle=True)
    members["0.npy"] = buffer.getvalue()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.update(version=2), "version 2 of a profile"),
        (lambda header, _: header.pop("points"), "damaged"),
        (lambda header, _: header.update(units=[0, 0]), "scale"),
        (lambda header, _: header["steps"][0].update(step="FunctionStep"), "a step must be"),
        (lambda header, _: header["steps"][0]["state"].update(stop=-1), "window"),
        (lambda header, _: header["labels"].update(cipher="mine"), "add_cipher"),
        (lambda header, _: header["labels"].update(cipher="robin"), "another cipher"),
        (lambda header, _: [own.pop() for own in header["fitted"]["templates"].values()], "fit"),
        (lambda header, _: header["points"].append(header["points"][0]), "twice"),
        (pickled_array, "damaged"),
    ],
)
def test_an_edited_file_is_refused(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        fantomlab.load(edited(SAMPLE, tmp_path / "edited", edit))


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(fantomlab.load(SAMPLE)))
    np.savez(tmp_path / "arrays.npz", a=[1])
    edited(SAMPLE, tmp_path / "packed", lambda *_: None, compression=zipfile.ZIP_DEFLATED)
    for name, message in [
        ("pickle", "pickles are never loaded"),
        ("arrays.npz", "no file of Profile.save"),
        ("packed", "compressed"),
        ("missing", "is no file"),
        (".", "open_dataset"),
    ]:
        with pytest.raises(InputError, match=message):
            fantomlab.load(tmp_path / name)


def test_the_command_saves_and_reuses(cli, planted, store, tmp_path):
    known, attacked = store(planted(500, many_keys=True), "known"), store(planted(60, 1))
    saved = tmp_path / "aes.profile"
    assert cli("profile", known, "--save", saved, "--json").json["traces"] == 500
    assert cli("profile", saved, attacked, "--threads", 1, "--json").json == (
        cli("profile", known, attacked, "--json").json
    )
    assert cli("profile", known, "--save", saved).status == 2
    assert cli("profile", saved, attacked, "--align").status == 2
    assert cli("profile", known).status == 2
