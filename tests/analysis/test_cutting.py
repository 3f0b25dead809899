"""`cut` finds the operations in a long capture, or says that it did not."""

import json
import pickle
import tracemalloc

import h5py
import numpy as np
import pytest

import fantomlab
from fantomlab import InputError, concat, cut, from_arrays
from fantomlab._analysis.signal import matching
from fantomlab._datasets.store import layout
from support import public_data

PATTERN = np.random.default_rng(0).normal(size=64)


def capture_with(starts, length, seed=1):
    capture = np.random.default_rng(seed).normal(0, 0.2, length)
    for start in starts:
        capture[start : start + len(PATTERN)] += PATTERN
    return capture


STARTS = (40 + 200 * np.arange(20) + np.random.default_rng(2).integers(0, 30, 20)).tolist()
CAPTURE = capture_with(STARTS, 4200)


def test_pieces_and_correlations_are_those_of_numpy():
    capture = 1000 + CAPTURE * np.linspace(1, 3, len(CAPTURE))
    pieces = cut(capture, PATTERN, samples=100, before=10)
    assert (pieces.starts + 10).tolist() == STARTS
    np.testing.assert_array_equal(pieces.traces, [capture[s - 10 : s + 90] for s in STARTS])
    pearson = [np.corrcoef(capture[s : s + 64], PATTERN)[0, 1] for s in STARTS]
    np.testing.assert_allclose(pieces.correlations, pearson)
    assert pieces.doubts == ()
    assert json.loads(json.dumps(pieces.to_json()))["traces"] == 20
    assert len(pieces.plot().lines[0].get_xdata()) == 20


@pytest.mark.parametrize("places", [97, 240, 1000])
def test_matches_do_not_depend_on_where_a_pass_ends(places, monkeypatch):
    monkeypatch.setattr(matching, "_PLACES_PER_PASS", places)
    assert cut(CAPTURE, (STARTS[0], STARTS[0] + 64)).starts.tolist() == STARTS


@pytest.fixture(params=["list", "half", "memmap", "hdf5", "hdf5 row", "dataset", "joined"])
def kept(request, tmp_path, monkeypatch):
    """A capture as users keep one, and its samples."""
    codes = np.rint(100 * CAPTURE).astype(np.int16)
    monkeypatch.setattr(layout, "_TRACE_CHUNK_COLUMNS", 470)
    np.save(tmp_path / "capture.npy", codes)
    with h5py.File(tmp_path / "capture.h5", "w") as file:
        file["flat"], file["row"] = codes, codes[None]
    with h5py.File(tmp_path / "capture.h5") as file:
        kinds = {
            "list": codes.tolist,
            "half": lambda: codes.astype(np.float16),
            "memmap": lambda: np.load(tmp_path / "capture.npy", mmap_mode="r"),
            "hdf5": lambda: file["flat"],
            "hdf5 row": lambda: file["row"],
            "dataset": lambda: from_arrays(codes).save(tmp_path / "set").path,
            "joined": lambda: concat([from_arrays(codes[:50]), from_arrays(codes)], ragged=True)[
                ::-1
            ],
        }
        yield kinds[request.param](), codes


def test_every_kind_of_capture_gives_the_same_pieces_also_on_a_worker(kept):
    capture, codes = kept
    pieces, right = cut(capture, PATTERN, samples=150), [codes[s : s + 150] for s in STARTS]
    np.testing.assert_array_equal(pieces.traces, right)
    np.testing.assert_array_equal(pieces[[7, 3]].traces, [right[7], right[3]])
    source, rows = pickle.loads(pickle.dumps(pieces.for_worker(range(5, 9))))
    np.testing.assert_array_equal(next(source.read(rows, 4)).traces, right[5:9])


@pytest.mark.parametrize("stored", [False, True])
def test_a_capture_on_disk_is_never_held_whole(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(matching, "_PLACES_PER_PASS", 1 << 12)
    monkeypatch.setattr(layout, "_TRACE_CHUNK_COLUMNS", 1 << 15)
    monkeypatch.setattr(layout, "_TRACE_CHUNK_BYTES", 1 << 18)
    np.save(tmp_path / "long.npy", capture_with(range(0, 600_000, 10_000), 600_000))
    capture = np.load(tmp_path / "long.npy", mmap_mode="r")
    size, capture = (
        capture.nbytes,
        from_arrays(capture).save(tmp_path / "set") if stored else capture,
    )
    cut(CAPTURE, PATTERN)  # so that imports do not count
    tracemalloc.start()
    traces = cut(capture, PATTERN, expected=60, threads=1).traces[:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert traces.shape == (60, 64)
    assert peak < size / 3


def test_pieces_inherit_the_fields_and_facts_of_their_capture(tmp_path):
    captures = np.array([capture_with([10, 300], 600), capture_with([100], 600, seed=3)])
    source = from_arrays(captures, groups=[0, 1], sample_rate=1e6, units="V")
    saved = cut(source, PATTERN).save(tmp_path / "set")
    assert saved.groups.tolist() == saved.fields["cut_captures"].tolist() == [0, 0, 1]
    assert (saved.sample_rate, saved.units) == (1e6, "V")
    assert saved.info.steps[-1]["step"] == "Cut"


def test_a_missed_operation_is_refused_and_located():
    capture = capture_with(STARTS[:7] + STARTS[8:], 4200)
    with pytest.raises(InputError, match=r"19 traces, but expected is 20.*missing after trace 6"):
        cut(capture, PATTERN, expected=20)
    pieces = cut(capture, PATTERN)
    assert "missing after trace 6" in str(pieces)
    with pytest.raises(InputError, match=r"but the plaintexts are 20.*missing after trace 6"):
        pieces.with_(plaintexts=np.zeros((20, 16), np.uint8))
    with pytest.raises(InputError, match="19 traces"):
        pieces.with_(masks=np.zeros(20))
    assert cut(capture, PATTERN, expected=19).doubts == ()


def test_a_false_match_that_makes_up_for_a_missed_one_is_a_doubt():
    capture = capture_with([*STARTS[:7], *STARTS[8:], STARTS[14] + 95], 4200)
    (doubt,) = cut(capture, PATTERN, expected=20).doubts
    assert "missing after trace 6" in doubt
    assert "false next to trace 13" in doubt


def test_a_likeness_in_every_operation_is_a_doubt():
    capture = 5 * CAPTURE
    for start in STARTS:
        capture[start + 100 : start + 164] += PATTERN + 0.5 * PATTERN[::-1]
    capture -= 4.9 * capture_with([], 4200)
    assert "trace 1, 3, 5" in cut(capture, PATTERN).doubts[-1]


def test_other_doubts():
    assert "too near an end" in cut(CAPTURE, PATTERN, before=90).doubts[0]
    assert "overlaps" in cut(CAPTURE, PATTERN, samples=210).doubts[0]
    noisy = CAPTURE.copy()
    noisy[STARTS[4] : STARTS[4] + 64] += np.random.default_rng(4).normal(0, 0.85, 64)
    assert f"nearly matches at sample {STARTS[4]:,}" in cut(noisy, PATTERN).doubts[0]
    assert "trace 4 matches far less" in cut(noisy, PATTERN, min_correlation=0.6).doubts[0]


@pytest.mark.parametrize(
    ("capture", "pattern", "options", "message"),
    [
        (capture_with([], 4000), PATTERN, {}, "nothing in the capture"),
        (np.zeros(4000), PATTERN, {}, "nothing in the capture"),
        (np.r_[CAPTURE, np.nan], PATTERN, {}, "sample 4200 of capture 0 is not finite"),
        (CAPTURE[:, None], PATTERN, {}, "give the column"),
        (PATTERN, CAPTURE, {}, "the capture comes first"),
        (CAPTURE, np.ones(50), {}, "flat"),
        (CAPTURE, (4100, 4300), {}, "runs past"),
        (CAPTURE, (10, 12), {}, "pattern's length"),
        (CAPTURE, "abc", {}, "pattern"),
        (None, PATTERN, {}, "must be"),
        (CAPTURE, PATTERN, {"samples": 0}, "samples"),
        (CAPTURE, PATTERN, {"samples": 4200}, "gives 0 traces"),
        (CAPTURE, PATTERN, {"min_correlation": 2}, "min_correlation"),
    ],
)
def test_bad_input(capture, pattern, options, message):
    with pytest.raises(InputError, match=message):
        cut(capture, pattern, **options)


def test_measured_traces_laid_end_to_end_give_their_key_again():
    folder, random = public_data("stm32f3-tinyaes/premade"), np.random.default_rng(5)
    traces, plaintexts = np.load(folder / "traces.npy"), np.load(folder / "textins.npy")
    pauses = [random.normal(traces.mean(), 0.003, random.integers(200, 2000)) for _ in traces]
    capture = np.concatenate([part for pair in zip(traces, pauses, strict=True) for part in pair])
    pieces = cut(capture, (0, 1500), samples=5000, min_correlation=0.97, expected=100)
    np.testing.assert_array_equal(pieces.traces, traces)
    result = fantomlab.cpa(
        pieces.with_(plaintexts=plaintexts), cipher="aes128", window=(1300, 2000)
    )
    assert bytes(result.best.tolist()) == b"H4ck3rm4n-l33t42"
