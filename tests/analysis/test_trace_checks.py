"""Faults in stored traces must not give a pass or a false leak, and sound traces raise no doubt."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

import fantomlab
from fantomlab import tvla
from fantomlab._analysis.screening import duplicates
from fantomlab._analysis.screening.interleaving import GroupOrder
from fantomlab._assessment.leakage.two_class import TwoClassSums, sum_classes
from fantomlab._assessment.run.checkpoint import Checkpoint
from fantomlab._assessment.run.fold import Workers
from fantomlab._datasets import source
from fantomlab._datasets.batch import Batch
from fantomlab.analysis import Align, RejectOutliers, TTest
from fantomlab.datasets import export_traces, import_traces, open_dataset
from support import public_data

COUNT, SAMPLES = 4000, 50
PASS = "no-leak-found"


def batch_of(traces, groups, **fields):
    return Batch(
        **{"lengths": np.full(len(traces), traces.shape[1])} | fields,
        traces=traces,
        groups=np.asarray(groups, np.uint8),
    )


def noise(count=COUNT, samples=SAMPLES, leak=0.0, seed=0):
    rng = np.random.default_rng(seed)
    traces, groups = rng.normal(size=(count, samples)), rng.integers(0, 2, count)
    traces[:, 20] += leak * groups
    return traces, groups


def said(result):
    return " ".join(result.reasons + result.warnings)


def assert_quiet(result, verdict=PASS):
    assert (result.verdict, result.warnings, result.suspect_traces) == (verdict, [], [])


def clipped_codes(share, sign=1, sigma=8):
    """10-bit codes, with `share` of sample 20 beyond a rail, where a weak leak is lost."""
    traces, groups = noise(leak=0.2 if share > 0.99 else 0)
    traces *= sigma
    traces[:, 20] += sign * (511 - np.quantile(sign * traces[:, 20], 1 - share))
    return np.clip(np.rint(traces), -512, 511), groups


ENCODINGS = {
    "int16": lambda codes: codes.astype(np.int16),
    "uint16": lambda codes: (codes + 600).astype(np.uint16),
    "uint8": lambda codes: (codes // 4 + 128).astype(np.uint8),
    "left-aligned": lambda codes: (codes * 32).astype(">i2"),
    "fractions": lambda codes: codes / 1024,
    "volts": lambda codes: (codes * 0.00137 + 0.3).astype(np.float32),
    "standardised": lambda codes: codes / np.linspace(1, 40, SAMPLES) + 30 * np.arange(SAMPLES),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("share", [0.999, 0.5])
def test_a_rail_is_found_from_the_data(encoding, sign, share):
    codes, groups = clipped_codes(share, sign)
    if encoding == "standardised" and share > 0.99:
        codes[::400, 20] -= sign * np.arange(1, 11) * 3  # only its own values can show the grid
    result = tvla(batch_of(ENCODINGS[encoding](codes), groups))
    assert (result.verdict, result.untested) == ("inconclusive", [20])
    assert "clipping" in result.reasons[0]


def test_both_rails_and_every_sample_that_touches_them():
    traces, groups = noise()
    traces[:, 3] -= 6
    traces[:, 30] += 3.8
    traces[77, 9] = 6
    assert_quiet(tvla(batch_of(traces, groups)))
    result = tvla(batch_of(np.clip(traces, -6, 6), groups), window=(2, 40))
    assert (result.verdict, result.untested) == ("inconclusive", [3, 9, 30])
    assert "at -6 and 6" in result.reasons[0]


def test_a_rail_with_no_other_sample_to_compare():
    traces, groups = np.full((COUNT, 1), 100, np.uint8), noise()[1]
    traces[::100] = 101
    assert_quiet(tvla(batch_of(traces, groups)))
    traces[::300] = 102  # noise this wide would also reach 99
    assert tvla(batch_of(traces, groups)).untested == [0]


def test_an_amplifier_that_saturates_softly():
    traces, groups = noise(leak=1)
    traces[:, 20] += 40
    squeezed = 10 * np.tanh(traces / 10) + 0.02 * noise(seed=1)[0]
    result = tvla(batch_of(squeezed, groups))
    assert (result.verdict, result.untested) == ("inconclusive", [20])


def test_clipping_in_a_chipwhisperer_project(cli, tmp_path):
    codes, groups = clipped_codes(0.999)
    np.save(tmp_path / "traces.npy", codes / 1024)
    np.save(tmp_path / "groups.npy", groups)
    blocks = np.zeros((COUNT, 16), np.uint8)
    inputs = {"plaintexts": blocks, "ciphertexts": blocks, "keys": blocks}
    export_traces(
        import_traces(tmp_path / "traces.npy", tmp_path / "a", **inputs), tmp_path / "p.cwp"
    )
    cli("import", tmp_path / "p.cwp", "--groups", tmp_path / "groups.npy", "--out", tmp_path / "b")
    outcome = cli("tvla", tmp_path / "b")
    assert (outcome.status, "pile up at 0.499023 in 1 sample (20)" in outcome.out) == (4, True)


@pytest.mark.parametrize("kind", [np.float32, np.int16])
@pytest.mark.parametrize(
    ("rows", "samples", "value"),
    [
        ([100, 3000], slice(None), 0),
        ([3999], slice(20, 21), 30_000),
        ([0, 9, 700, 2500, 2501], slice(15, 25), -5000),
        (list(range(5, COUNT, 12)), slice(10, None), 0),
    ],
)
def test_wild_traces_that_drown_a_leak_are_named(kind, rows, samples, value):
    traces, groups = noise(leak=0.5)
    traces = (10_000 + 5 * traces).astype(kind)
    traces[rows, samples] = value
    assert abs(stats.ttest_ind(traces[groups == 0, 20], traces[groups == 1, 20])[0]) < 4
    batch = batch_of(traces, groups)
    result = tvla(batch)
    assert (result.verdict, result.to_json()["suspect_traces"]) == ("inconclusive", rows)
    assert "outliers" in result.reasons[0]
    assert_quiet(tvla(batch.take(np.delete(np.arange(COUNT), rows))), "leak")
    assert tvla(fantomlab.preprocess(batch, [RejectOutliers()])).verdict == "leak"


@pytest.mark.parametrize("rows", [slice(None, None, 3), slice(2100, None)])
def test_dropouts_that_are_too_common_to_stand_out(rows):
    traces, groups = noise(leak=0.5)
    assert_quiet(tvla(batch_of(traces + 1000, groups)), "leak")
    traces[rows] -= 1000
    result = tvla(batch_of(traces + 1000, groups))
    assert result.verdict == "inconclusive"
    named = re.search(r"outliers in many traces, among them (\d+)", result.reasons[0])[1]
    assert int(named) in range(COUNT)[rows]


def test_traces_that_end_before_the_window_are_no_duplicates():
    traces, groups = noise()
    lengths = np.where(np.arange(COUNT) % 500 == 3, 10, SAMPLES)
    assert_quiet(tvla(batch_of(traces, groups, lengths=lengths), window=(10, 40)))


def test_traces_keep_their_numbers_in_two_sets_and_in_specific_classes():
    traces, groups = noise()
    plaintexts = np.random.default_rng(1).integers(0, 256, (COUNT, 16), np.uint8)
    plaintexts[[3500, 3900], 0] = 0
    traces[3500, 30], traces[3900] = 500, traces[plaintexts[:, 0].argmax()]
    batch = batch_of(traces, groups, plaintexts=plaintexts)
    for options in ({"rule": "two-set"}, {"specific": "plaintext:byte0"}, {"window": (25, 45)}):
        assert tvla(batch, **options).suspect_traces == [3500, 3900]
    assert_quiet(tvla(batch.take(slice(3800)), window=(0, 30)))


def test_a_small_group_that_leaks_strongly_is_no_outlier():
    traces, groups = noise()[0], np.arange(COUNT) % 100 == 0
    traces[groups, 20] += 300
    assert_quiet(tvla(batch_of(traces, groups)), "leak")


@pytest.mark.parametrize("options", [{}, {"rule": "classic"}, {"chi_squared": True, "order": 2}])
@pytest.mark.parametrize("rows", [np.arange(COUNT) % 400, np.arange(COUNT) // 10])
def test_repeated_traces_are_no_leak(rows, options):
    traces, groups = noise(400)
    result = tvla(batch_of(traces[rows], groups[rows]), **options)
    assert result.max_abs_t > result.threshold
    assert (result.verdict, result.leaks) == ("inconclusive", [])
    assert "duplicates" in result.reasons[0]
    originals = np.unique(rows, return_index=True)[1]
    assert result.suspect_traces == np.delete(np.arange(COUNT), originals).tolist()


def test_a_leak_that_does_not_need_the_duplicates_stands():
    traces, groups = noise(400, leak=2)
    result = tvla(batch_of(np.tile(traces, (10, 1)), np.tile(groups, 10)))
    assert [point.samples for point in result.leaks] == [(20,)]
    assert "duplicates" in result.warnings[0]


@pytest.mark.parametrize("encoding", ["uint8", "fractions", "volts"])
@pytest.mark.parametrize("samples", [21, 700])
def test_the_same_traces_in_both_groups(encoding, samples):
    traces = ENCODINGS[encoding](np.rint(8 * noise(1000, samples)[0]))
    result = tvla(batch_of(np.repeat(traces, 2, axis=0), np.arange(2000) % 2))
    assert (result.verdict, result.max_abs_t < 1e-6) == ("inconclusive", True)
    assert "in both groups: trace 1 equals trace 0" in result.reasons[0]


def test_duplicates_among_more_traces_than_are_remembered(monkeypatch):
    monkeypatch.setattr(duplicates, "_MOST_KEPT", 300)
    traces, groups = noise()
    assert_quiet(tvla(batch_of(traces, groups)))
    twice = batch_of(np.tile(traces[:2000], (2, 1)), np.tile(groups[:2000], 2))
    whole = tvla(twice)
    assert 0 < len(whole.suspect_traces) <= 300
    assert min(whole.suspect_traces) >= 2000
    traces[::10] = traces[0]
    assert "duplicates" in said(tvla(batch_of(traces, groups)))
    monkeypatch.setattr(source, "_MOST_ROWS", 170)
    assert tvla(twice).suspect_traces == whole.suspect_traces


@pytest.mark.parametrize(
    "groups",
    [
        np.arange(COUNT) >= 2000,
        np.arange(COUNT) < 500,
        np.arange(COUNT) // 20 % 2,
        np.where(np.arange(COUNT) // 100 == 7, 1, noise()[1]),
    ],
)
def test_classes_in_blocks_get_a_warning(groups):
    drift = np.outer(np.linspace(0, 1, COUNT), np.linspace(-1, 1, SAMPLES))
    result = tvla(batch_of(noise()[0] + drift, groups))
    assert "not interleaved" in result.warnings[0]
    assert f"changes {np.count_nonzero(np.diff(groups)):,} time" in result.warnings[0]


@pytest.mark.parametrize("groups", [noise()[1], np.arange(COUNT) % 2, np.arange(COUNT) // 2 % 2])
def test_interleaved_classes_bear_drift(groups):
    drift = np.outer(np.linspace(0, 1, COUNT), np.linspace(-1, 1, SAMPLES))
    assert_quiet(tvla(batch_of(noise()[0] + drift, groups)))


def test_the_order_of_groups_is_the_same_in_any_pieces():
    rng = np.random.default_rng(0)
    for _ in range(200):
        groups = np.repeat(rng.integers(0, 2, 6), rng.integers(1, 5, 6))
        pieces = np.array_split(np.arange(len(groups)), rng.integers(1, 7))
        joined, *others = (GroupOrder.of(groups[rows], rows) for rows in pieces)
        for other in others:
            joined = joined.then(other)
        whole = GroupOrder.of(groups, np.arange(len(groups)))
        assert (joined.changes, set(joined.longest)) == (whole.changes, set(whole.longest))


PATTERNS = {
    "clock": lambda n: 3 * np.sin(np.arange(n) * 2 * np.pi / 10),
    "irregular": lambda n: np.random.default_rng(5).normal(0, 3, n),
    "pulse": lambda n: 12 * np.exp(-(((np.arange(n) - n / 2) / 3) ** 2)),
}


def delayed(pattern, samples, most, share=1.0, after=0):
    traces, groups = noise(1500, samples + most, leak=1)
    traces += PATTERNS[pattern](samples + most)
    rng = np.random.default_rng(1)
    delays = rng.integers(0, most + 1, (1500, 1)) * (rng.random((1500, 1)) < share)
    places = np.arange(samples) + delays * (np.arange(samples) >= after)
    return batch_of(np.take_along_axis(traces, places, axis=1), groups)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("samples", [50, 400])
def test_misaligned_traces_get_a_warning_and_no_pass(pattern, samples):
    assert_quiet(tvla(delayed(pattern, samples, 0)), "leak")
    result = tvla(delayed(pattern, samples, 15))
    assert result.verdict != PASS
    assert "misaligned" in result.warnings[0]


@pytest.mark.parametrize("options", [{"share": 0.3}, {"after": 280}])
def test_a_delay_in_some_traces_or_in_their_later_part(options):
    assert "misaligned" in said(tvla(delayed("irregular", 400, 15, **options)))


def test_aligning_is_the_cure():
    aligned = fantomlab.preprocess(delayed("irregular", 400, 15), [Align()])
    assert_quiet(tvla(aligned), "leak")


def test_batches_and_threads_change_no_finding(monkeypatch):
    batch = delayed("irregular", 300, 9)
    batch.traces[:, 60] = np.minimum(batch.traces[:, 60] + 30, 28)
    batch.traces[1400], batch.traces[700, 5], batch.groups[200:300] = batch.traces[3], -900, 1
    batch = replace(batch, lengths=300 - np.arange(1500) % 1397 % 3)
    whole = tvla(batch, threads=1)
    for word in ("clipping", "outliers", "duplicates", "interleaved", "misaligned"):
        assert word in said(whole)
    for rows in (7, 611):
        monkeypatch.setattr(source, "_MOST_ROWS", rows)
        assert said(tvla(batch, threads=2)) == said(whole)


SOUND = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "smooth": lambda rng, shape: signal.lfilter([1], [1, -0.95], rng.normal(size=shape)),
    "long tails": lambda rng, shape: rng.laplace(size=shape),
    "uniform": lambda rng, shape: rng.integers(1, 200, shape, np.uint8),
    "bits": lambda rng, shape: rng.integers(0, 2, shape, np.uint8),
    "byte weights": lambda rng, shape: rng.binomial(8, 0.5, shape).astype(np.int8),
    "one code of noise": lambda rng, shape: np.rint(rng.normal(90, 1, shape)).astype(np.uint8),
    "less": lambda rng, shape: np.rint(
        rng.normal(rng.uniform(80, 99, shape[1]), 0.3, shape)
    ).astype(np.uint8),
}


@pytest.mark.parametrize("kind", SOUND)
@pytest.mark.parametrize("shape", [(4000, 50), (4000, 3), (4000, 12), (500, 600)])
def test_sound_traces_pass(kind, shape):
    for seed in range(2):
        rng = np.random.default_rng(seed)
        traces, groups = SOUND[kind](rng, shape), rng.integers(0, 2, shape[0])
        assert_quiet(tvla(batch_of(traces, groups, source="imported")))


@pytest.mark.parametrize("options", [{}, {"noise": 0}, {"noise": 0.3}, {"drift": 20}])
@pytest.mark.parametrize(("target", "verdict"), [("table", "leak"), ("masked", PASS)])
def test_emulated_datasets_raise_no_doubt(tmp_path, target, verdict, options):
    options = options | {"inputs": "fixed-vs-random", "model": "value", "progress": False}
    data = fantomlab.record(f"fantomas/{target}", tmp_path / "data", traces=500, seed=1, **options)
    assert_quiet(tvla(data), verdict)
    assert_quiet(tvla(next(data.batches(500))), verdict)  # which does not say that it is emulated


def test_a_measured_group_that_is_one_trace_throughout_is_named():
    traces, groups = noise()
    traces[groups == 0] = traces[0]
    assert "duplicates" in said(tvla(batch_of(np.rint(9 * traces), groups, source="measured")))


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("stm32f3-tinyaes/premade", "traces.npy"),
        ("stm32f3-tinyaes/exercise-1", "traces.npy"),
        ("stm32f3-tinyaes/exercise-2", "traces.npy"),
        ("stm32f3-two-class", "*traces.npy"),
        ("stm32f3-mbedtls", "*.cwp"),
        ("cw-project-aes", "*.cwp"),
        ("cw-project-jitter", "*.cwp"),
        ("dpa-contest-v2", "*.ets"),
        ("opentitan-kmac-fvsr", "**/*.cfg"),
    ],
)
def test_measured_sets_raise_only_true_doubts(tmp_path, name, pattern):
    import_traces(next(public_data(name).glob(pattern)), tmp_path / "data")
    data = open_dataset(tmp_path / "data")
    data.groups = np.random.default_rng(0).permutation(len(data)) % 2
    result = tvla(data)
    if "jitter" in name:
        assert "misaligned" in result.warnings[0]
    else:
        assert_quiet(result, PASS if len(data) > 1000 else "inconclusive")
        assert len(result.reasons) == 1


def test_fifty_traces_do_not_clear_unprotected_aes(cli, tmp_path):
    cli("import", next(public_data("cw-project-aes").glob("*.cwp")), "--out", tmp_path / "data")
    outcome = cli("tvla", tmp_path / "data", "--specific", "round1.sbox_out:byte7")
    assert (outcome.status, "needs 266 in equal groups" in outcome.out) == (4, True)


def test_the_checks_of_a_board_survive_a_checkpoint(tmp_path):
    traces, groups = noise(600)
    traces[500] = traces[30]
    batch, halves = batch_of(traces, groups, source="measured"), []
    for rows in (range(300), range(300, 600)):
        sums = sum_classes(batch, TwoClassSums([TTest()]), rows, task="", workers=Workers())
        Checkpoint(tmp_path / "saved.npz").save({}, sums)
        halves.append(Checkpoint(tmp_path / "saved.npz").state())
    halves[0].merge(halves[1])
    faults = halves[0].screen.faults(halves[0].statistics[0].moments, expect_noise=True)
    assert faults.doubts == tvla(batch).reasons
    assert faults.suspects.tolist() == [500]
