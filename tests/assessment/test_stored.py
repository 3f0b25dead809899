"""`assess` of stored traces."""

import json

import numpy as np
import pytest
from scipy import stats

import fantomlab
from fantomlab.ciphers import get_cipher
from support import public_data

AES, KEY = get_cipher("aes128"), bytes(range(3, 19))


def weights(state):
    return np.unpackbits(state[:, :, None], axis=2).sum(axis=2)


def capture(count=600, *, fixed=False, leak=None, seed=0):
    """Noise, to which `leak` adds the weights of a state at samples 8 to 23."""
    random = np.random.default_rng(seed)
    plaintexts = random.integers(0, 256, (count, 16), np.uint8)
    if fixed:
        plaintexts[random.random(count) < 0.5] = 0
    traces, ciphertexts = random.normal(size=(count, 32)), AES.encrypt(plaintexts, KEY)
    if leak == "register":
        traces[:, 8:24] += weights(
            AES.intermediate("round10.sbox_in", plaintexts, KEY) ^ ciphertexts
        )
    elif leak:
        state = plaintexts if leak == "plaintext" else AES.intermediate(leak, plaintexts, KEY)
        traces[:, 8:24] += weights(state)
    return fantomlab.from_arrays(
        traces, plaintexts=plaintexts, ciphertexts=ciphertexts, key=KEY, cipher="aes128"
    )


def assess(data, **options):
    return fantomlab.assess(data, progress=False, **options)


def test_a_repeated_plaintext_gives_welchs_t():
    data = capture(fixed=True, leak="round3.sbox_out")
    result = assess(data, attack=False)
    traces, fixed = data.values(), ~data.fields["plaintexts"].any(axis=1)
    expected = stats.ttest_ind(traces[fixed], traces[~fixed], equal_var=False).statistic
    assert result.verdict == "leak"
    np.testing.assert_allclose(result.runs[0].power.t[0], expected)
    np.testing.assert_array_equal(result.trace, traces[0])


def test_noise_passes_only_with_a_fixed_class_and_all_samples():
    data = capture(fixed=True)
    result = assess(data)
    assert (result.verdict, [c.passed for c in result.controls]) == ("no-leak-found", [True, True])
    assert "window 0:16" in assess(data, window=(0, 16), attack=False).reasons[0]
    assert assess(data, effect=0.05, attack=False).verdict == "inconclusive"
    assert "needs" in assess(data, traces=60, attack=False).reasons[0]


@pytest.mark.parametrize("dropped", [(), ("keys",), ("keys", "ciphertexts", "plaintexts")])
def test_a_failed_attack_is_no_pass(dropped):
    result = assess(capture().with_(**dict.fromkeys(dropped)))
    assert result.verdict == "inconclusive"
    assert "fixed-vs-random" in result.reasons[0]
    assert (result.to_json()["max_abs_t"] is None) == bool(dropped)


@pytest.mark.parametrize("count", [1, 7, 8, 12])
def test_a_handful_of_traces_is_inconclusive(count, tmp_path):
    result = assess(capture(fixed=True)[:count], out=tmp_path)
    assert (result.verdict, result.traces) == ("inconclusive", count)


@pytest.mark.parametrize(
    ("leak", "dropped", "end"),
    [("round1.sbox_out", ("keys", "ciphertexts"), "first"), ("register", ("keys",), "last")],
)
def test_a_key_that_is_found_is_a_leak(leak, dropped, end):
    result = assess(capture(leak=leak).with_(**dict.fromkeys(dropped)))
    assert (result.verdict, result.attack.key, result.attack.round) == ("leak", KEY, end)
    assert result.runs[0].leaks


def test_inputs_that_hardly_vary():
    data = capture()
    same, few = np.zeros((600, 16), np.uint8), np.zeros((600, 16), np.uint8)
    few[:, 3] = data.fields["plaintexts"][:, 3]
    for changes in ({"plaintexts": same}, {"plaintexts": few}, {"groups": np.arange(600) == 3}):
        result = assess(data.with_(ciphertexts=None, **changes))
        assert result.verdict == "inconclusive"
        assert "coin flip" in result.reasons[0]


def test_a_plaintext_in_the_open_gives_no_key():
    result = assess(capture(3000, leak="plaintext").with_(keys=None, ciphertexts=None))
    assert result.verdict == "inconclusive"


def test_inner_values_find_what_no_attack_reaches():
    result = assess(capture(leak="round6.sbox_out"), attack=False)
    assert result.verdict == "leak"
    assert "round6.sbox_out" in result.reasons[0]


def test_choosing_the_strongest_value_keeps_the_false_alarm_rate():
    results = [assess(capture(200, seed=seed), attack=False, alpha=0.05) for seed in range(12)]
    assert sum(result.runs[0].leaks for result in results) <= 2  # uncorrected, nearly all would


def test_a_specific_test_passes_only_under_a_confirmed_key():
    options = {"specific": "round1.sbox_out:bit0", "attack": False}
    assert assess(capture(), **options).verdict == "no-leak-found"
    leaking = capture(3000, leak="round1.sbox_out")
    assert assess(leaking, **options).verdict == "leak"
    wrong = assess(capture(), key="ff" * 16, **options)
    assert wrong.verdict == "inconclusive"
    assert "does not give the recorded ciphertexts" in wrong.reasons[0]
    assert assess(capture().with_(ciphertexts=None), **options).verdict == "inconclusive"


def test_meaningless_groups_hide_no_leak():
    data = capture(leak="round6.sbox_out").with_(groups=np.arange(600) % 2)
    assert assess(data, attack=False).verdict == "leak"


@pytest.mark.parametrize("wrong", ["groups", "plaintexts"])
def test_one_split_hides_no_other(wrong):
    data, other = capture(fixed=True, leak="round3.sbox_out"), capture(fixed=True, seed=1)
    blocks, unrelated = data.fields["plaintexts"], other.fields["plaintexts"]
    fields = {"plaintexts": blocks, "groups": unrelated.any(axis=1)}
    if wrong == "plaintexts":
        fields = {"plaintexts": unrelated, "keys": blocks}
    result = assess(fantomlab.from_arrays(data.values(), **fields))
    assert (result.verdict, [run.leaks for run in result.runs]) == ("leak", [False, True])


def test_groups_pass_only_if_their_inputs_may_differ():
    data = capture().with_(keys=None, ciphertexts=None)
    blocks, turns = data.fields["plaintexts"], np.arange(600) % 2
    idle = assess(data.with_(groups=turns), attack=False)
    assert idle.verdict == "inconclusive"
    assert "inputs do not differ" in idle.reasons[0]
    same = data.with_(groups=turns, plaintexts=0 * blocks, key=KEY)
    assert assess(same, attack=False).verdict == "inconclusive"
    for sound in ({"groups": blocks[:, 5] & 1}, {"groups": turns, "plaintexts": None}):
        assert assess(data.with_(**sound), attack=False).verdict == "no-leak-found"


def test_drift_between_blocks_is_no_leak():
    traces, blocks = capture().values(), np.arange(600) >= 300
    drifting = fantomlab.from_arrays(traces + np.linspace(0, 1.5, 600)[:, None], groups=blocks)
    assert assess(drifting).verdict == "inconclusive"
    traces[blocks, 4] += 1
    assert assess(fantomlab.from_arrays(traces, groups=blocks)).verdict == "leak"


@pytest.mark.parametrize("fault", ["clipping", "stuck", "duplicate"])
def test_faulty_traces_never_pass(fault):
    data = capture(fixed=True)
    traces = data.values()
    if fault == "clipping":
        traces = np.minimum(traces, 0.5)
    elif fault == "stuck":
        traces[:, 5] = 0
    else:
        traces[300:] = traces[:300]
    result = assess(fantomlab.from_arrays(traces, plaintexts=data.fields["plaintexts"]))
    assert (result.verdict, result.controls[0].passed) == ("inconclusive", False)


@pytest.mark.parametrize(
    ("model", "inputs", "verdict"),
    [
        ("value", "fixed-vs-random", "no-leak-found"),
        ("pipeline", "fixed-vs-random", "leak"),
        ("pipeline", "random-vs-random", "inconclusive"),
    ],
)
def test_an_emulated_masked_cipher(model, inputs, verdict):
    data = fantomlab.record(
        "fantomas/masked", traces=400, model=model, inputs=inputs, seed=1, progress=False
    )
    result = assess(data.with_(keys=None), attack=False)
    assert (result.verdict, result.source) == (verdict, "emulated")


def test_the_command_writes_a_record(tmp_path, cli):
    data, out = (
        capture(fixed=True, leak="round1.sbox_out").save(tmp_path / "data"),
        tmp_path / "out",
    )
    outcome = cli("assess", data.path, "--out", out, "--json")
    assert (outcome.status, outcome.json["target"], outcome.json["leaks"]) == (3, "data", [])
    assert outcome.json == json.loads((out / "result.json").read_text())
    loaded = fantomlab.load(out)
    assert loaded.to_json() == outcome.json
    assert loaded.plot().lines
    assert KEY.hex() in (out / "report.html").read_text()
    assert cli("assess", data.path, "--out", out).status == 2
    assert cli("assess", data.path, "--out", data.path).status == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": 3}, "shares does not apply to stored traces"),
        ({"inputs": "semi-fixed"}, "inputs does not apply"),
        ({"trace": 5}, "trace"),
        ({"traces": 601}, "only 600"),
        ({"window": (40, 50)}, "32 samples"),
        ({"cipher": "rot13"}, "rot13"),
        ({"specific": "round99.sbox_out:bit0", "attack": False}, "round99"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(fantomlab.InputError, match=message):
        assess(capture(), **options)


@pytest.mark.parametrize(
    ("name", "verdict", "key"),
    [
        ("premade", "leak", b"H4ck3rm4n-l33t42"),
        ("exercise-2", "inconclusive", None),
    ],
)
def test_measured_traces(name, verdict, key):
    folder = public_data("stm32f3-tinyaes") / name
    traces, inputs = (np.load(folder / f"{each}.npy") for each in ("traces", "textins"))
    result = assess(fantomlab.from_arrays(traces, plaintexts=inputs), cipher="aes128")
    assert result.verdict == verdict
    assert (None if result.attack.doubtful else result.attack.key) == key
