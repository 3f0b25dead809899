"""How sources draw and show themselves."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import fantomlab
from fantomlab import InputError, from_arrays
from fantomlab._report.figures.envelope import Envelope
from fantomlab.analysis import Crop

TRACES = np.random.default_rng(0).normal(size=(30, 200))
GROUPS = np.arange(30) % 2


def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("seed", range(4))
def test_an_envelope_holds_true_samples_and_the_extremes_of_any_window(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=300_001)
    values[random.integers(0, len(values), 3000)] = np.nan
    spikes = np.arange(7, len(values), 20_011)
    values[spikes] = 50 * (-1) ** np.arange(len(spikes))
    envelope = Envelope.of(values, 1000)
    for _ in range(30):
        start = int(random.integers(0, len(values) - 5))
        stop = min(start + int(10 ** random.uniform(0.7, 5.6)), len(values))
        x, y = envelope.points(1000 + start, 1000 + stop, 100)
        assert len(x) <= 204
        assert (np.diff(x) >= 0).all()
        assert start <= x[0] - 1000 <= x[-1] - 1000 < stop
        np.testing.assert_array_equal(y, values[x - 1000])
        assert set(spikes[(start <= spikes) & (spikes < stop)]) <= set(x - 1000)
        assert np.nanmax(y) == np.nanmax(values[start:stop])
        assert np.nanmin(y) == np.nanmin(values[start:stop])


def test_a_long_trace_is_drawn_with_few_points_and_its_peak():
    trace = np.zeros((1, 3_000_000), np.int8)
    trace[0, 2_345_678] = 99
    x, y = from_arrays(trace).plot(axes()).lines[0].get_data()
    assert len(x) < 5000
    assert (x[y.argmax()], y.max()) == (2_345_678, 99)


@pytest.mark.parametrize("chosen", [[7, -1], slice(7, None, 22), np.isin(range(30), [7, 29])])
def test_chosen_rows(chosen):
    lines = from_arrays(TRACES).plot(axes(), traces=chosen).lines
    assert [line.get_label() for line in lines] == ["trace 7", "trace 29"]
    np.testing.assert_array_equal([line.get_ydata() for line in lines], TRACES[[7, 29]])


def test_mean_and_spread_leave_padding_out():
    lengths = np.where(GROUPS, 200, 150)
    ax = from_arrays(TRACES, lengths=lengths).plot(axes(), mean=True, window=(100, 200))
    values = np.where(np.arange(200) < lengths[:, None], TRACES, np.nan)[:, 100:]
    mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), mean)
    band = ax.collections[0].get_paths()[0].vertices
    tops = [band[band[:, 0] == sample, 1].max() for sample in range(100, 200)]
    np.testing.assert_allclose(tops, mean + spread)


def test_the_title_names_the_target_if_the_traces_know_it():
    data = fantomlab.simulate("fantomas/table", np.zeros((3, 16), np.uint8), bytes(16))
    title = data.plot(axes(), traces=2).get_title("left")
    assert title == "2 of 3 emulated traces of fantomas/table"
    assert from_arrays(TRACES).plot(axes()).get_title("left") == "5 of 30 imported traces"


def test_the_titles_of_statistics_name_the_target_also_once_saved(tmp_path):
    data = fantomlab.record("fantomas/table", traces=60, inputs="fixed-vs-random", seed=1)
    for name, result in {"t": fantomlab.tvla(data), "s": fantomlab.snr(data, weights=True)}.items():
        for each in (result, fantomlab.load(result.save(tmp_path / name))):
            assert "60 emulated traces of fantomas/table" in each.plot(axes()).get_title("left")
    title = fantomlab.tvla(from_arrays(TRACES, groups=GROUPS)).plot(axes()).get_title("left")
    assert title.startswith("TVLA of 30 imported traces: ")


def test_each_group():
    lines = from_arrays(TRACES, groups=GROUPS).plot(axes(), by="groups").lines
    assert [line.get_label() for line in lines] == ["group 0: 15 traces", "group 1: 15 traces"]
    for group, line in enumerate(lines):
        np.testing.assert_allclose(line.get_ydata(), TRACES[group::2].mean(axis=0))


@pytest.mark.parametrize(
    "wrong", [{"traces": [30]}, {"traces": []}, {"traces": "a"}, {"by": "keys"}, {"mean": "yes"}]
)
def test_bad_choices(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        from_arrays(TRACES, key=bytes(16)).plot(axes(), **wrong)


def test_preprocessed_traces_show_before_and_after():
    figure = fantomlab.preprocess(from_arrays(TRACES), [Crop(50, 80)]).plot().figure
    before, after = (ax.lines[0].get_ydata() for ax in figure.axes)
    pyplot.close(figure)
    np.testing.assert_array_equal(before, TRACES[0])
    np.testing.assert_array_equal(after, TRACES[0, 50:80])


def test_every_source_shows_a_summary_and_a_picture(tmp_path):
    data = from_arrays(TRACES, groups=GROUPS, units="<b>$x^$")
    stored = data.save(tmp_path / "<b>.zarr")
    cut = fantomlab.cut(TRACES[0], (20, 60))
    for source in (
        data[3:],
        stored,
        next(data.batches()),
        fantomlab.preprocess(data, [Crop(1, 9)]),
        cut,
    ):
        bundle = source._repr_mimebundle_()
        assert len(bundle["text/plain"]) < 400
        assert "data:image/png" in bundle["text/html"]
        assert "<b>" not in bundle["text/html"]
    assert data[:0]._repr_mimebundle_()["text/html"].startswith("<pre>0 imported traces")


def test_a_huge_source_shows_a_part():
    huge = from_arrays(np.broadcast_to(np.int8(1), (1000, 1 << 30)))
    assert "the picture ends at sample 10,000,000" in huge._repr_mimebundle_()["text/plain"]


def test_a_damaged_dataset_still_shows_its_summary(tmp_path):
    stored = from_arrays(TRACES).save(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/traces/c.0.0").write_bytes(b"damaged")
    assert "cannot be read" in stored._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize("chosen", [slice("a"), slice(0, 5, 0)])
def test_a_bad_slice_is_named(chosen):
    with pytest.raises(fantomlab.InputError, match="traces: slice"):
        fantomlab.from_arrays(np.zeros((4, 8))).plot(traces=chosen)


def test_a_sample_is_not_called_a_cycle(own, simulate):
    ax = fantomlab.tvla(simulate(own, samples_per_cycle=3)).plot()
    assert ax.get_xlabel() == "sample (emulated)"
