"""Steps in `tvla` and `snr` must neither make a leak nor hide one in silence."""

import numpy as np
import pytest

import fantomlab
from fantomlab import concat, from_arrays, preprocess, snr, tvla
from fantomlab.analysis import Align, Crop, Filter, Integrate, RejectOutliers, Resample

COUNT, SAMPLES = 1200, 60
SMOOTH = Filter("lowpass", 0.1)
PATTERN = 6 * np.random.default_rng(9).normal(size=SAMPLES + 20)


def noise():
    random = np.random.default_rng(0)
    return random.normal(size=(COUNT, SAMPLES)), random.integers(0, 2, COUNT)


def delayed(traces, delays):
    return traces + PATTERN[10 - delays[:, None] + np.arange(SAMPLES)]


def outcome(traces, groups, steps, **options):
    result = tvla(from_arrays(traces, groups=groups), steps=steps, **options)
    return result.verdict, " ".join(result.reasons)


@pytest.mark.parametrize(
    "steps", [[SMOOTH], [Crop(5, 50), Integrate(3)], [RejectOutliers(), np.abs], [np.fliplr]]
)
def test_steps_give_what_preprocessing_first_gives(steps):
    traces, groups = noise()
    data = from_arrays(traces, groups=groups)
    result, copy = tvla(data, steps=steps), preprocess(data, steps)
    assert result.verdict == "no-leak-found"
    np.testing.assert_allclose(result.t, tvla(copy).t)
    np.testing.assert_allclose(
        snr(data, labels="groups", steps=steps).snr, snr(copy, labels="groups").snr, atol=1e-12
    )
    assert "may have weakened a leak" in str(result)


def test_alignment_uncovers_a_leak_and_sample_numbers_are_explained():
    traces, groups = noise()
    delays = np.r_[0, np.random.default_rng(1).integers(-8, 9, COUNT - 1)]
    clean = delayed(traces, delays)
    traces[np.arange(COUNT), 30 + delays] += groups
    data, steps = from_arrays(delayed(traces, delays), groups=groups), [Align(), Crop(20, 40)]
    assert tvla(data).verdict == "inconclusive"
    assert outcome(clean, groups, steps)[0] == "no-leak-found"
    result, ratios = tvla(data, steps=steps), snr(data, labels="groups", steps=steps)
    assert (result.verdict, result.sample, ratios.snr.argmax()) == ("leak", 10, 10)
    for each in (result, ratios):
        assert "recorded sample s + 20" in each.to_json()["sample_numbers"]
        assert each.sample_numbers in str(each)


def test_a_leak_that_a_filter_removes_bars_a_pass():
    traces, groups = noise()
    traces[:, 38:44] += 0.5 * groups[:, None] * [1, -2, 2, -2, 2, -1]
    verdict, reasons = outcome(traces, groups, [SMOOTH])
    assert (verdict, "remove a leak" in reasons) == ("inconclusive", True)
    # Unless it lies in samples that the user has left out.
    assert outcome(traces, groups, [SMOOTH, Crop(0, 30)])[0] == "no-leak-found"
    assert outcome(traces, groups, [SMOOTH, Integrate(2)], window=(0, 19))[0] == "no-leak-found"
    assert outcome(traces, groups, [SMOOTH, Integrate(2)], window=(0, 20))[0] == "inconclusive"


def test_a_delay_that_alignment_removes_bars_a_pass():
    traces, groups = noise()
    verdict, reasons = outcome(delayed(traces, 3 * groups), groups, [Align(), Crop(10, 50)])
    assert (verdict, "remove a leak" in reasons) == ("inconclusive", True)


def test_lengths_that_cropping_makes_equal_bar_a_pass():
    traces, groups = noise()
    result = tvla(from_arrays(traces, groups=groups, lengths=55 + groups), steps=[Crop(0, 50)])
    assert (result.verdict, "timing leak" in result.reasons[0]) == ("inconclusive", True)


@pytest.mark.parametrize(("even", "verdict"), [(True, "no-leak-found"), (False, "inconclusive")])
def test_dropped_traces_are_counted_and_may_be_the_leak(even, verdict):
    traces, groups = noise()
    glitched = np.arange(300, 320) if even else np.flatnonzero(groups)[200:220]
    traces[glitched] += 8 * np.random.default_rng(2).normal(size=(20, SAMPLES))
    result = tvla(from_arrays(traces, groups=groups), steps=[RejectOutliers()])
    assert (result.verdict, sum(result.traces)) == (verdict, COUNT - 20)
    assert "the steps dropped" in str(result)


def test_suspects_keep_their_numbers_after_others_are_dropped():
    traces, groups = noise()
    traces[[10, 400]] += 500
    traces[700, 5] = 400
    traces[900] = traces[800]
    data, steps = from_arrays(traces, groups=groups), [RejectOutliers(limit=100)]
    assert tvla(data, steps=steps).suspect_traces == [700, 900]
    assert "trace 900 equals trace 800" in str(snr(data, labels="groups", steps=steps))


@pytest.mark.parametrize("fault", ["clipping", "stuck", "duplicates"])
def test_a_fault_that_a_step_erases_still_bars_a_pass(fault):
    traces, groups = noise()
    if fault == "clipping":
        traces[:, 20] = np.minimum(traces[:, 20] + 6, 5)
    elif fault == "stuck":
        traces[:, 20] = 0.5
    else:
        traces, groups = np.tile(traces[:60], (20, 1)), np.tile(groups[:60], 20)
    dither = np.random.default_rng(3)
    steps = [SMOOTH, lambda samples: samples + dither.normal(0, 0.01, samples.shape)]
    verdict, reasons = outcome(traces, groups, steps)
    assert (verdict, fault in reasons) == ("inconclusive", True)
    if fault != "stuck":
        assert fault in str(snr(from_arrays(traces), labels=groups, steps=steps))


def test_a_step_that_learns_from_one_group_only_bars_a_pass():
    traces, groups = noise()
    verdict, reasons = outcome(traces, np.sort(groups), [RejectOutliers()])
    assert (verdict, "256 of group 0 and 0 of group 1" in reasons) == ("inconclusive", True)


def test_sets_that_were_aligned_apart_cannot_pass():
    traces, groups = noise()
    data, steps = from_arrays(delayed(traces, 0 * groups), groups=groups), [Align((20, 40))]
    whole = preprocess(data, steps)
    assert tvla(concat([whole[600:], whole[:600]])).verdict == "no-leak-found"
    apart = tvla(concat([preprocess(data[600:], steps), preprocess(data[:600], steps)]))
    assert (apart.verdict, "by itself" in apart.reasons[0]) == ("inconclusive", True)


def test_an_emulation_without_noise_is_not_taken_for_duplicates():
    data = fantomlab.record(
        "fantomas/table", traces=200, inputs="fixed-vs-random", noise=0, seed=1, progress=False
    )
    result = tvla(data, steps=[Integrate(2)])
    assert (result.verdict, result.source, result.suspect_traces) == ("leak", "emulated", [])


def test_a_cluster_changes_no_result(tmp_path):
    distributed = pytest.importorskip("distributed")
    traces, groups = noise()
    traces[:, 7] += groups
    traces[500] += 500
    traces[1100, 30] = 400
    stored = from_arrays(traces[:700], groups=groups[:700]).save(tmp_path / "d")
    data = concat([stored, from_arrays(traces[700:], groups=groups[700:])])
    steps = [RejectOutliers(limit=100), lambda samples: 2 * samples]
    local = {"processes": False, "n_workers": 1, "threads_per_worker": 3, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", protocol="tcp", **local) as client:
        shared, alone = (tvla(data, steps=steps, pairs=True, cluster=c) for c in (client, None))
        np.testing.assert_allclose(shared.t, alone.t)
        assert str(shared) == str(alone)
        assert shared.suspect_traces == [1100]
        options = {"labels": lambda fields: fields["groups"], "steps": steps}
        assert str(snr(data, cluster=client, **options)) == str(snr(data, **options))
        traces[1150, 3] = np.nan
        with pytest.raises(fantomlab.InputError, match="1150"):
            tvla(data, steps=steps, cluster=client)


@pytest.mark.parametrize("flag", ["--align", "--warp"])
def test_steps_and_a_count_as_flags(cli, tmp_path, flag):
    traces, groups = noise()
    delays = np.r_[0, np.random.default_rng(1).integers(-4, 5, COUNT - 1)]
    traces[np.arange(COUNT), 30 + delays] += 1.5 * groups
    path = tmp_path / "data"
    from_arrays(delayed(traces, delays), groups=groups, plaintexts=groups).save(path)
    assert cli("tvla", path, "--traces", 600).status == 4
    flags = flag, "--traces", 600, "--window", "20:", "--json"
    test, ratios = (
        cli("tvla", path, *flags),
        cli("snr", path, "--intermediate", "plaintext", *flags),
    )
    assert (test.status, test.json["traces"], test.json["sample"]) == (3, 600, 30)
    assert (ratios.status, ratios.json["traces"]) == (0, 600)
    assert all("trace" in each.json["sample_numbers"] for each in (test, ratios))
    refusal = cli("snr", path, "--traces", COUNT + 1)
    assert (refusal.status, "only 1,200" in refusal.err) == (2, True)


def test_a_pass_of_preprocessed_traces_says_that_the_recorded_ones_were_not_tested():
    traces, groups = noise()
    data, said = from_arrays(traces, groups=groups), "recorded traces were not tested"
    assert said in str(tvla(preprocess(data, [SMOOTH])))
    assert said not in str(tvla(preprocess(data, [Crop(0, 9)])))
    assert said not in str(tvla(data, steps=[SMOOTH]))


def test_shuffling_does_not_hide_that_the_groups_were_captured_in_blocks():
    traces, groups = noise()
    order = np.random.default_rng(1).permutation(COUNT)
    blocks = from_arrays(traces, groups=np.sort(groups))
    assert "before these traces were shuffled" in str(tvla(blocks[order][:1000].with_(x=1)))
    assert str(tvla(blocks[np.arange(COUNT)])).count("not interleaved") == 1
    assert "interleaved" not in str(tvla(from_arrays(traces, groups=groups)[order]))


def test_codes_of_different_scales_are_not_joined_after_steps(tmp_path):
    traces, _ = noise()
    fine, coarse, other = (
        preprocess(from_arrays((traces / scale).astype(np.int16), scale=scale), [Integrate(2)])
        for scale in (0.01, 0.02, 0.01)
    )
    fantomlab.datasets.export_traces(concat([fine, other.save(tmp_path / "a")]), tmp_path / "b.npz")
    again = fantomlab.datasets.import_traces(tmp_path / "b.npz", tmp_path / "c")
    assert len(concat([again, fine])) == 3 * COUNT
    for first in (fine, again):
        with pytest.raises(fantomlab.InputError, match="scale and offset before their steps"):
            concat([first, coarse])


def test_the_window_that_is_named_after_resampling_gives_a_pass():
    random = np.random.default_rng(0)
    phases = np.arange(400) * np.pi / 4 * random.uniform(0.97, 1.03, (COUNT, 1))
    data = from_arrays(np.sin(phases) + random.normal(0, 0.2, phases.shape), groups=noise()[1])
    result = tvla(data, steps=[Resample(2)])
    assert result.verdict == "inconclusive"
    end = int(result.warnings[-1].rpartition("end the window near ")[2])
    assert tvla(data, steps=[Resample(2)], window=(0, end)).verdict == "no-leak-found"


def test_an_unstable_filter_is_refused():
    with pytest.raises(fantomlab.InputError, match="unstable"):
        Filter("sos", [[1, 0, 0, 1, -3, 1]])
