"""tvla, cpa and snr on batches and datasets, from Python and from the command line."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import fantomlab
from fantomlab._assessment.attacks import scoring
from fantomlab._assessment.attacks.cpa import cpa
from fantomlab._assessment.leakage.labels import snr
from fantomlab._assessment.leakage.tvla import tvla
from fantomlab._core.errors import InputError
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store.writer import DatasetWriter
from fantomlab._report.figures.axes import draw_curve
from fantomlab.analysis import hamming_weight, timing_test
from fantomlab.ciphers import get_cipher
from support import public_data

KEY = bytes(range(100, 116))


def batch_of(traces, **fields):
    return Batch(traces=traces, lengths=np.full(len(traces), traces.shape[1]), **fields)


def noise(count=2000, samples=30, leak=0.0):
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 2, count, np.uint8)
    traces = rng.normal(500, 10, (count, samples))
    traces[groups == 0, 12] += 10 * leak
    return batch_of(traces.astype(np.int16), groups=groups)


def aes_weights(count=600, sigma=1.0, fixed_half=False):
    """Sample 4 + i is the weight of byte i after the first S-box."""
    rng, cipher = np.random.default_rng(0), get_cipher("aes128")
    plaintexts = rng.integers(0, 256, (count, 16), np.uint8)
    groups = (np.arange(count) % 2).astype(np.uint8) if fixed_half else None
    if fixed_half:
        plaintexts[groups == 0] = 7
    traces = rng.normal(0, sigma, (count, 24))
    traces[:, 4:20] += hamming_weight(cipher.intermediate("round1.sbox_out", plaintexts, KEY))[0]
    return batch_of(
        traces,
        plaintexts=plaintexts,
        ciphertexts=cipher.encrypt(plaintexts, KEY),
        keys=np.tile(np.frombuffer(KEY, np.uint8), (count, 1)),
        groups=groups,
    )


@pytest.fixture
def store(tmp_path):
    numbers = itertools.count()

    def write(batch, source="measured", **options):
        path = tmp_path / f"traces{next(numbers)}"
        with DatasetWriter.create(path, source=source, **options) as writer:
            writer.append(batch)
        return path

    return write


def test_the_command_gives_each_verdict_its_status(cli, store):
    leak = cli("tvla", store(noise(leak=1)), "--window", "10:", "--json")
    assert (leak.status, leak.json["verdict"], leak.json["sample"]) == (3, "leak", 12)
    assert leak.json["max_abs_t"] > leak.json["threshold"]
    clean = cli("tvla", store(noise()), "--order", 4, "--chi-squared", "--tuple", "1,2,3")
    assert clean.status == 0
    assert all(words in clean.out for words in ("measured", "--pairs", "151 tests"))
    clipped = cli("tvla", store(noise(), limits=(0, 536)), "--json")
    expected = np.flatnonzero((noise().traces >= 536).any(axis=0)).tolist()
    assert (clipped.status, clipped.json["untested"]) == (4, expected)


def test_a_constant_sample_is_stuck_unless_simulated(cli, store):
    batch = noise()
    batch.traces[:, 5] = 0
    assert cli("tvla", store(batch, "emulated")).status == 0
    imported = store(batch, "imported")
    assert cli("tvla", imported, "--json").json["untested"] == [5]
    assert cli("tvla", imported, "--noise-free").status == 0


def test_a_measurement_at_the_limit_of_its_type_is_clipped(store):
    batch = noise()
    batch.traces[9, 3] = 32767
    assert tvla(store(batch)).untested == [3]


def test_cycle_counts_leak_where_the_scope_pads_to_one_length(store):
    batch = noise()
    result = tvla(store(replace(batch, cycles=100 + batch.groups.astype(np.int64))))
    assert (result.verdict, result.timing_leak) == ("leak", True)
    assert "100 cycles and class 1 takes 101" in result.reasons[0]
    assert tvla(replace(batch, cycles=100 + np.arange(2000) % 3)).verdict == "no-leak-found"
    unreset = tvla(replace(batch, cycles=1000 * np.arange(1, 2001)))
    assert unreset.verdict == "no-leak-found"
    assert "counter fault" in unreset.warnings[0]


def test_an_unfit_capture_never_passes(store):
    provenance = {"unfit_for_tvla": "the target shares its inputs"}
    result = tvla(store(noise(), provenance=provenance))
    assert result.verdict == "inconclusive"
    assert "shares its inputs" in result.reasons[0]
    assert "shares its inputs" in str(tvla(store(noise(leak=1), provenance=provenance)))


def test_pairs_in_several_passes_equal_one_pass():
    batch = noise(600, 520)
    masks = np.random.default_rng(1).integers(0, 2, 600)
    batch.traces[:, 20] += 100 * masks
    batch.traces[:, 515] += 100 * (masks ^ batch.groups)
    assert tvla(batch, order=2).verdict == "no-leak-found"
    whole, split = tvla(batch, pairs=True), tvla(batch, pairs=True, memory=8 << 20)
    assert whole.to_json() == split.to_json()
    assert [leak.samples for leak in whole.leaks] == [(20, 515)]
    assert whole.tests == 2 * 520 + 520 * 519 // 2
    assert tvla(batch, pairs=True, max_distance=494).verdict == "no-leak-found"
    assert tvla(batch, pairs=True, max_distance=495, rule="two-set").verdict == "leak"


def test_pairs_of_unequal_traces():
    batch = replace(noise(), lengths=30 - np.arange(2000) % 3)
    assert tvla(batch, pairs=True).verdict == "no-leak-found"
    batch.traces[batch.groups == 0, 29] = batch.traces[batch.groups == 0, 4]
    assert [leak.samples for leak in tvla(batch, pairs=True).leaks] == [(4, 29)]


def test_two_sets_are_the_two_halves():
    batch = noise(leak=1)
    assert tvla(batch, rule="two-set").verdict == "leak"
    batch.traces[1000:] = noise().traces[1000:]
    assert tvla(batch).verdict == "leak"
    assert tvla(batch, rule="two-set").verdict == "no-leak-found"


@pytest.mark.parametrize("part", ["bit26", "byte3", "byte3=0x00"])
def test_specific_tests_find_their_byte(part):
    result = tvla(aes_weights(20_000), specific=f"round1.sbox_out:{part}", cipher="aes128")
    assert [leak.samples for leak in result.leaks] == [(7,)]
    other = tvla(aes_weights(20_000), specific=f"round5.sbox_out:{part}", cipher="aes128")
    assert other.verdict == "no-leak-found"


def test_a_bad_sample_is_numbered_within_the_source():
    batch = aes_weights(fixed_half=True)
    batch.traces[450, 2] = np.nan
    with pytest.raises(InputError, match="trace 450, sample 2"):
        tvla(batch, rule="two-set")


def test_snr_finds_each_byte(cli, store):
    path = store(aes_weights(5000), cipher="aes128")
    variables = cli("snr", path, "--weights", "--json").json["variables"]
    assert [variable["sample"] for variable in variables] == list(range(4, 20))
    assert variables[0]["snr"] == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("variant", ["table", "ct"])
def test_cpa_recovers_the_key_of_emulated_fantomas(variant):
    plaintexts = np.random.default_rng(0).integers(0, 256, (1000, 16), np.uint8)
    batch = fantomlab.simulate(f"fantomas/{variant}", plaintexts, KEY, seed=0)
    result = cpa(replace(batch, keys=None), window=(0, 600))
    assert (result.key, result.verified, result.source) == (KEY, True, "emulated")


def test_cpa_leaves_out_a_fixed_class_and_ignores_recorded_keys(cli, store):
    batch = aes_weights(fixed_half=True)
    found = cli("cpa", store(replace(batch, keys=batch.keys ^ 1), cipher="aes128"), "--json")
    assert (found.status, found.json["key"], found.json["verified"]) == (0, KEY.hex(), True)
    assert found.json["traces"] == 300


def test_cpa_searches_when_the_top_key_is_wrong():
    batch = aes_weights()
    batch.traces[:, 9] = 0
    assert cpa(batch, cipher="aes128", search=1).verified is False
    result = cpa(batch, cipher="aes128")
    assert (result.key, result.verified) == (KEY, True)
    assert result.keys_tried > 1
    hopeless = cpa(aes_weights(sigma=100), cipher="aes128", search=100)
    assert (hopeless.verified, hopeless.keys_tried) == (False, 100)
    assert "no key found" in str(hopeless)


def test_cpa_scans_wide_traces_in_pieces(monkeypatch):
    monkeypatch.setattr(scoring, "SAMPLES_PER_PASS", 20)
    batch = aes_weights()
    wide = np.random.default_rng(1).normal(size=(600, 75))
    wide[:, 3::3] = batch.traces
    result = cpa(
        replace(batch, traces=wide, lengths=np.full(600, 75)), cipher="aes128", window=(2, 75)
    )
    assert result.key == KEY
    assert [peak["sample"] for peak in result.to_json()["peaks"]] == list(range(15, 63, 3))


def test_the_published_key_of_a_measured_aes(cli, tmp_path):
    folder, path = public_data("stm32f3-tinyaes/premade"), tmp_path / "aes"
    cli("import", folder / "traces.npy", "--plaintexts", folder / "textins.npy", "--out", path)
    found = cli("cpa", path, "--cipher", "aes128", "--json").json
    assert (bytes.fromhex(found["key"]), found["verified"]) == (b"H4ck3rm4n-l33t42", None)
    assert found["peaks"][0] == {"sample": 1317, "correlation": pytest.approx(-0.905, abs=5e-4)}

    batch = next(fantomlab.open_dataset(path).batches())
    batch = replace(batch, keys=np.tile(np.frombuffer(b"H4ck3rm4n-l33t42", np.uint8), (100, 1)))
    result = tvla(batch, specific="round1.sbox_out:byte0", cipher="aes128")
    assert (result.verdict, result.traces) == ("leak", (34, 28))
    assert result.t[0, 1317] == pytest.approx(14.07, abs=0.005)
    assert tvla(replace(batch, groups=np.arange(100) % 2)).max_abs_t == pytest.approx(
        3.92, abs=0.005
    )


def test_the_known_t_of_two_measured_classes():
    folder = public_data("stm32f3-two-class")
    traces, plaintexts = (np.load(next(folder.glob(f"*{n}*.npy"))) for n in ("traces", "textin"))
    batch = batch_of(traces, plaintexts=plaintexts.astype(np.uint8))
    result = tvla(batch, specific="plaintext:byte0=0", rule="classic")
    assert (result.sample, len(result.leaks)) == (1017, 66)
    assert result.t[0, 1017] == pytest.approx(-53.857, abs=5e-4)


def results():
    classes = np.arange(400) % 2
    return {
        "tvla": tvla(noise(leak=1), pairs=True),
        "cpa": cpa(aes_weights(), cipher="aes128"),
        "snr": snr(aes_weights(), cipher="aes128", weights=True),
        "timing": timing_test(1000 + classes * (np.arange(400) % 3), classes, source="emulated"),
    }


def test_results_keep_the_fields_of_version_1_and_show_in_jupyter():
    stored = json.loads(Path(__file__).with_name("results_version1.json").read_text())
    for name, result in results().items():
        fields = json.loads(json.dumps(result.to_json(), allow_nan=False))
        assert fields["version"] == 1
        assert {key: type(fields[key]) for key in stored[name]} == {
            key: type(value) for key, value in stored[name].items()
        }
        ax = result.plot(Figure().add_subplot())
        assert result.source in ax.get_title("left")
        assert "" not in (ax.get_xlabel(), ax.get_ylabel())
        assert "image/png;base64" in result._repr_mimebundle_()["text/html"]


def test_a_long_curve_keeps_its_peaks():
    values = np.zeros(1_000_003)
    values[[123_457, -1]] = 9, -4
    ax = Figure().add_subplot()
    draw_curve(ax, values, 10)
    x, y = ax.lines[0].get_data()
    assert len(x) <= 4000
    assert (x[y.argmax()], y.max(), x[y.argmin()], y.min()) == (123_467, 9, 1_000_012, -4)


def test_the_planner_command(cli):
    planned = cli("plan", "--level", 3, "--samples", 1000, "--json").json
    assert planned["threshold"] == pytest.approx(5.73, abs=0.005)
    assert planned["traces"] == pytest.approx(4 * (5.731 + 1.645) ** 2 / 0.04**2, rel=1e-3)
    back = cli("plan", "--traces", planned["traces"], "--samples", 1000, "--json").json
    assert back["effect"] == pytest.approx(0.04, rel=1e-4)
    assert "too few" in cli("plan", "--traces", 10).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tvla missing", "missing"),
        ("tvla DATA --window 5", "START:STOP"),
        ("tvla DATA --window 9:3", "window must be"),
        ("tvla DATA --window 0:31", "have 30 samples"),
        ("tvla DATA --order 5", "--order"),
        ("tvla DATA --alpha 2", "alpha"),
        ("tvla DATA --tuple 1,30", "sample 30"),
        ("tvla DATA --max-distance 3", "pairs"),
        ("tvla DATA --specific sbox", "NAME:bitN"),
        ("tvla DATA --plot figure.doc", ".png"),
        ("tvla AES", "no groups"),
        ("tvla AES --specific plaintext:bit128", "bits 0 to 127"),
        ("cpa DATA", "--cipher"),
        ("cpa DATA --cipher aes128", "plaintexts"),
        ("snr AES --cipher aes128 --intermediate sbox", "no intermediate value"),
        ("plan", "--effect"),
    ],
)
def test_bad_input_gets_one_line(cli, store, arguments, message):
    paths = {"DATA": store(noise()), "AES": store(aes_weights())}
    outcome = cli(*(paths.get(word, word) for word in arguments.split()))
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
