"""Views give what NumPy gives for the same rows, from every kind of source."""

import pickle
from dataclasses import replace

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import signal

import fantomlab
from fantomlab import InputError, concat, from_arrays
from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store import layout
from fantomlab._datasets.store.writer import DatasetWriter
from fantomlab.datasets import export_traces, import_traces

COUNT, SAMPLES = 200, 300
KINDS = ["memory", "memmap", "h5py", "dataset", "batch"]
RANDOM = np.random.default_rng(0)
TRACES = RANDOM.integers(-500, 500, (COUNT, SAMPLES), np.int16)
FIELDS = {
    "plaintexts": RANDOM.integers(0, 256, (COUNT, 16), np.uint8),
    "groups": RANDOM.integers(0, 2, COUNT, np.uint8),
    "heat": RANDOM.normal(size=(COUNT, 2, 3)),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    # Backwards, by column, big-endian and after a spare row: a worker must find all that again.
    np.save(folder / "t.npy", np.vstack([TRACES, TRACES[:1]])[::-1].T.astype(">i2"))
    mapped = np.load(folder / "t.npy", mmap_mode="r").T[:0:-1]
    with h5py.File(folder / "t.h5", "w") as file:
        for name, array in {"traces": TRACES, **FIELDS}.items():
            file.create_dataset(name, data=array, chunks=(7, *array.shape[1:]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_TRACE_CHUNK_ROWS", 32)
        dataset = from_arrays(TRACES, **FIELDS).save(folder / "d")
    with h5py.File(folder / "t.h5", "r") as file:
        yield {
            "memory": from_arrays(TRACES, **FIELDS),
            "memmap": from_arrays(mapped, **FIELDS),
            "h5py": from_arrays(**file),
            "dataset": dataset,
            "batch": Batch.of({"traces": TRACES, "lengths": np.full(COUNT, SAMPLES), **FIELDS}),
        }


def some_index(random, count):
    ends = random.integers(-count - 2, count + 3, 2).tolist()
    return [
        slice(*sorted(map(abs, ends))),
        slice(*ends, int(random.choice([-3, -1, 2, 5]))),
        slice(None, None, -1),
        random.random(count) < 0.7,
        random.integers(-count, count, 60) if count else [],
    ][random.integers(5)]


def assert_holds(view, rows, part=slice(None)):
    assert len(view) == len(rows)
    span = range(len(rows))[part]
    for source, wanted in ((view, span), pickle.loads(pickle.dumps(view.for_worker(span)))):
        batches = list(source.read(wanted, 23))
        for name, array in {"traces": TRACES, **FIELDS}.items():
            found = np.concatenate([array[:0], *(batch.arrays[name] for batch in batches)])
            np.testing.assert_array_equal(found, array[rows[part]], strict=True)


def test_views_of_views_hold_the_rows_that_numpy_chooses(sources):
    random = np.random.default_rng(1)
    pool = [(source, np.arange(COUNT)) for source in sources.values()]
    for _ in range(150):
        picked = [pool[each] for each in random.integers(0, len(pool), random.integers(1, 4))]
        view, rows = picked[0]
        if len(picked) > 1:
            view, rows = concat([v for v, _ in picked]), np.concatenate([r for _, r in picked])
        index = some_index(random, len(rows))
        view, rows = view[index], rows[index]
        assert_holds(view, rows, slice(len(rows) // 5, len(rows) - len(rows) // 7))
        np.testing.assert_array_equal(view.traces[::-2, 3:9], TRACES[rows][::-2, 3:9])
        np.testing.assert_array_equal(view.fields["heat"], FIELDS["heat"][rows])
        pool.append((view, rows))


@pytest.mark.parametrize("kind", KINDS)
def test_a_worker_is_sent_its_own_rows_at_most(sources, kind):
    view = concat([sources[kind][::-1], sources[kind].with_(groups=1)])
    view.fields["heat"], view.traces[5]
    sent = len(pickle.dumps(view.for_worker(range(190, 210))))
    own = 20 * TRACES[0].nbytes
    assert sent < (own * 1.5 if kind in ("memory", "batch") else own / 2)


@pytest.mark.parametrize("kind", KINDS)
def test_changing_what_was_read_leaves_the_source_alone(sources, kind):
    view = sources[kind][:]
    next(view.batches()).traces[:] = 0
    view.values()[:] = 0
    np.testing.assert_array_equal(view.values(), TRACES)
    assert not view.plaintexts.flags.writeable
    assert FIELDS["plaintexts"].flags.writeable


def test_nothing_is_read_until_it_is_needed():
    class Counted:
        shape, dtype, chunks, rows = (10**7, 10**5), np.dtype(np.int8), None, 0

        def __getitem__(self, rows):
            self.rows += rows.stop - rows.start
            return np.ones((rows.stop - rows.start, self.shape[1]), np.int8)

    huge = Counted()
    view = concat([from_arrays(huge, key=bytes(16))[::1000]] * 2).with_(groups=0)[9990:10020]
    assert huge.rows == 0
    assert np.asarray(view.traces).shape == (30, 10**5)
    assert huge.rows == 30


def test_scattered_rows_are_checked_again_once_their_chunk_changes(tmp_path):
    data = from_arrays(TRACES).save(tmp_path / "d")
    for _ in range(2):
        np.testing.assert_array_equal(data.traces[[9, 2]], TRACES[[9, 2]])
    chunk = tmp_path / "d" / "traces" / "c.0.0"
    chunk.write_bytes(chunk.read_bytes()[:5000])
    with pytest.raises(InputError, match="is damaged"):
        data.traces[[9, 2]]


def test_a_view_is_as_wide_as_its_longest_trace():
    data = from_arrays(np.ones((3, 9)), lengths=[2, 4, 8], scale=2, offset=1)
    assert (data.samples, data[:2].samples, data[:2].traces.shape) == (8, 4, (2, 4))
    np.testing.assert_array_equal(data[:2].values(), [[3, 3, np.nan, np.nan], [3, 3, 3, 3]])
    assert concat([data[:1], data[1:]]).lengths.tolist() == [2, 4, 8]


def test_fields_take_the_forms_in_which_people_keep_them():
    data = from_arrays(
        np.ones((2, 4), np.float16),
        plaintexts=["00ff", b"\x01\x02"],
        ciphertexts=np.array([[-1, 1], [2, 3]], np.int8),
        tweaks=[7.0, 8.0],
        groups=[[True], [False]],
        key="0a0b",
        session=3,
    )
    assert {name: array.tolist() for name, array in data.fields.items()} == {
        "plaintexts": [[0, 255], [1, 2]],
        "ciphertexts": [[255, 1], [2, 3]],
        "tweaks": [[7], [8]],
        "groups": [1, 0],
        "session": [3, 3],
        "keys": [[10, 11], [10, 11]],
    }
    assert (data.traces.dtype, data.groups.dtype) == (np.float32, np.uint8)
    assert data.with_(key=None, session=None).keys is None
    assert data.keys is not None
    assert from_arrays(np.arange(50)).traces.shape == (1, 50)


SMALL = from_arrays(np.zeros((4, 6), np.int8), limits=(-100, 100))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: from_arrays("traces.npy"), "must be an array"),
        (lambda: from_arrays(np.zeros((2, 3, 4))), r"\(traces, samples\), not \(2, 3, 4\)"),
        (lambda: from_arrays(np.zeros((2, 3), complex)), "integers or floats"),
        (lambda: from_arrays([[1, 2], [3]]), "differ in length"),
        (lambda: from_arrays(np.ma.masked_equal([[1, 2]], 2)), "masked entries"),
        (lambda: from_arrays(TRACES, lengths=999), r"0\.\.300"),
        (lambda: SMALL.with_(plaintexts=np.zeros((16, 4))), "transpose"),
        (lambda: SMALL.with_(plaintexts=[0, 1, 2, 256]), "0 to 255, not 256"),
        (lambda: SMALL.with_(groups=[0, 1, 0.5, 1]), "whole numbers"),
        (lambda: SMALL.with_(groups=np.zeros((4, 2))), "one number"),
        (lambda: SMALL.with_(plaintext=np.zeros((4, 16))), "called plaintexts"),
        (lambda: SMALL.with_(keys=np.zeros(16)), "as key="),
        (lambda: SMALL.with_(key=np.zeros((4, 16), int)), "as keys="),
        (lambda: SMALL.with_(key="00", keys=np.zeros((4, 1))), "only one"),
        (lambda: SMALL.with_(key="00", cipher="aes128"), "keys of 16 bytes"),
        (lambda: SMALL.with_(cipher="aes"), "unknown cipher"),
        (lambda: SMALL.with_(Masks=0), "lower-case"),
        (lambda: SMALL.with_(notes=list("abcd")), "numbers"),
        (lambda: SMALL.with_(sample_rate=0), "sample_rate must be"),
        (lambda: SMALL.with_(limits=(-0.5, 0.5)), "in codes"),
        (lambda: SMALL.with_(limits=None), "limits must be"),
        (lambda: SMALL.with_(traces=np.zeros((4, 6))), "steps="),
        (lambda: SMALL[2], r"data\.traces\[2\]"),
        (lambda: SMALL[:, 2:4], "window="),
        (lambda: SMALL["groups"], r"data\.fields"),
        (lambda: SMALL[[0, 4]], "trace 4 is outside"),
        (lambda: SMALL[[True, False]], "4 booleans"),
        (lambda: SMALL[::0], "step"),
        (lambda: SMALL[:0].save("nowhere"), "no traces"),
        (lambda: concat(SMALL), "a list"),
        (lambda: concat([]), "at least one"),
        (lambda: concat([TRACES]), "from_arrays"),
        (lambda: concat([SMALL, SMALL.with_(groups=0)]), "source 0 has no groups"),
        (lambda: concat([SMALL.with_(key="00"), SMALL.with_(key="0000")]), "shape of their keys"),
        (lambda: concat([SMALL, SMALL.with_(scale=2)]), "differ in scale"),
        (lambda: concat([SMALL, SMALL.with_(offset=2)]), "differ in offset"),
        (lambda: concat([SMALL, SMALL.with_(limits=(-9, 9))]), "differ in limits"),
        (lambda: concat([SMALL.with_(sample_rate=r) for r in (1, 2)]), "differ in sample_rate"),
        (lambda: concat([SMALL.with_(cipher=c) for c in ("aes128", "robin")]), "differ in cipher"),
        (lambda: concat([SMALL, from_arrays(np.zeros((4, 6), np.int16))]), "differ in type"),
        (lambda: concat([SMALL, from_arrays(np.zeros((4, 7), np.int8))]), "ragged=True"),
        (lambda: concat([SMALL, replace(next(SMALL.batches()), source="emulated")]), "emulated"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()


def test_a_closed_file_is_named(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        data = from_arrays(file.create_dataset("traces", data=TRACES))
    with pytest.raises(InputError, match="must stay open"):
        data.traces[:3]


def test_saving_keeps_everything(tmp_path):
    facts = {"cipher": "aes128", "sample_rate": 2e6, "units": "V", "scale": 0.5, "offset": 1.0}
    batch = next(from_arrays(TRACES, limits=(-512, 511), **FIELDS, **facts).batches())
    batch = replace(batch, source="emulated", doubts=("odd",), steps=[{"step": "Crop"}])
    view = concat([batch[::2], batch[1::2]]).with_(key=bytes(range(16)))
    saved = view.save(tmp_path / "d")
    assert saved.info == view.info == batch.info
    assert (saved.sample_rate, saved.units) == (2e6, "V")
    assert_holds(saved, np.r_[0:COUNT:2, 1:COUNT:2])
    assert saved.keys[-1].tolist() == list(range(16))
    with pytest.raises(InputError, match="never overwritten"):
        view.save(tmp_path / "d")


def test_a_failed_save_leaves_nothing(tmp_path):
    data = from_arrays(TRACES).save(tmp_path / "a")
    (tmp_path / "a" / "traces" / "c.0.0").unlink()
    with pytest.raises(InputError, match="is damaged"):
        concat([from_arrays(TRACES), data]).save(tmp_path / "b")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def noise(count=2000):
    random = np.random.default_rng(count)
    return random.normal(0, 10, (count, 20)).astype(np.int8), random.integers(0, 2, count)


@pytest.mark.parametrize(
    ("fault", "reason"), [(None, "no"), ("stuck", "stuck"), ("rail", "clip"), ("copy", "dupl")]
)
def test_plain_arrays_are_checked_as_measured_traces_are(fault, reason):
    traces, groups = noise()
    if fault == "stuck":
        traces[:, 3] = 5
    elif fault == "rail":
        traces[:, 3] = np.minimum(traces[:, 3].astype(int) + 125, 127)
    elif fault == "copy":
        traces[1000:] = traces[:1000]
    result = fantomlab.tvla(from_arrays(traces, groups=groups))
    assert result.verdict == ("inconclusive" if fault else "no-leak-found")
    assert reason in str(result)


def test_a_doubt_about_a_part_outlives_joining_saving_and_exporting(tmp_path):
    traces, groups = noise()
    unfit = {"unfit_for_tvla": "cut short"}
    with DatasetWriter.create(tmp_path / "a", source="measured", provenance=unfit) as writer:
        writer.append(next(from_arrays(traces, groups=groups).batches(500)))
    data = concat([from_arrays(traces, groups=groups)[500:], tmp_path / "a"])[::-1]
    saved = data.save(tmp_path / "b")
    export_traces(saved, tmp_path / "b.npz")
    for source in (data, saved, import_traces(tmp_path / "b.npz", tmp_path / "c")[1:]):
        result = fantomlab.tvla(source)
        assert (result.verdict, result.source) == ("inconclusive", "imported")
        assert "cut short" in str(result)


@pytest.mark.parametrize("kind", KINDS)
def test_every_source_has_a_spectrum_and_a_plot(sources, kind):
    data = sources[kind]
    welch = signal.welch(TRACES[:7].astype(float), nperseg=64)[1].mean(axis=0)
    np.testing.assert_allclose(data.spectrum(segment=64, traces=7).power, welch)
    np.testing.assert_allclose(data.spectrogram(segment=64, traces=7).power.mean(axis=1), welch)
    lines = data.plot(Figure().add_subplot(), traces=2).lines
    np.testing.assert_array_equal([line.get_ydata() for line in lines], TRACES[:2])


def test_a_plot_shows_values_and_no_padding():
    facts = {"scale": 0.5, "offset": 1, "units": "mV", "sample_rate": 1e6}
    data = from_arrays(TRACES[:3], lengths=[300, 120, 50], groups=[0, 1, 1], **facts)
    ax = data.plot(Figure().add_subplot(), window=(100, 200))
    whole, cut, none = ax.lines
    np.testing.assert_array_equal(whole.get_data(), [range(100, 200), TRACES[0, 100:200] / 2 + 1])
    assert (len(cut.get_xdata()), len(none.get_xdata())) == (20, 0)
    assert (cut.get_label(), ax.get_ylabel()) == ("trace 1, group 1", "value (mV)")
    for wrong in ({"traces": 0}, {"window": (0, 301)}, {"ax": 3}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            data.plot(**wrong)


def test_slips_that_would_give_other_traces_or_no_rate_are_refused():
    data = from_arrays(np.zeros((20, 4)), groups=np.arange(20) % 2)
    with pytest.raises(InputError, match="a mask must be of booleans"):
        data[data.groups]
    for name in ("fs", "samplerate", "sampling_rate", "sample_interval"):
        with pytest.raises(InputError, match="give sample_rate="):
            data.with_(**{name: 1e9})
