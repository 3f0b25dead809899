"""Sums that the emulator takes in its lanes are those of the traces that it would have stored."""

import pickle
from copy import deepcopy

import numpy as np
import pytest

from fantomlab._analysis import LongTTest, TimingTest, TTest
from fantomlab._assessment.leakage.two_class import TwoClassSums, sum_classes
from fantomlab._assessment.run.fold import Subtotal, Workers, fold
from fantomlab._capture import Campaign, Schedule, SummedCampaign, load_image, open_emulator
from fantomlab._capture.oracle import WrongOutputError
from support.targets import write_target

LOOP = "for (int i = 0; i < {}; i++) out[i & 15] = (x += in[i & 15] ^ key[i & 15]);"
START = "volatile uint8_t x = 0;"
BODIES = {
    # Lanes part, and then go on in step for several buffers with different lengths.
    "ragged": START + LOOP.format("(in[0] & 7)") + LOOP.format(70),
    # Few calls get to this code, which is found only by running it, and they are the longest.
    "late": START + LOOP.format(40) + "if (in[0] == 1 && in[1] < 80) chosen(out);",
}
RARE = """
static void rare(uint8_t *out) { for (volatile int i = 0; i < 50; i++) out[1] += i; }
static void (*volatile chosen)(uint8_t *) = rare;
"""
HEAVY = dict.fromkeys(["result", "load", "store", "register", "operand_a", "operand_b", "alu"], 50)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    paths = {k: write_target(folder, v, before=RARE, name=f"{k}.c") for k, v in BODIES.items()}
    return {name: load_image(x, {}) for name, x in (paths | {"table": "fantomas/table"}).items()}


def campaign_of(image, **options):
    bench = open_emulator(image, options)
    bench.batch_size = 64  # for several stretches
    return Campaign(bench, Schedule.create(image, inputs="fixed-vs-random", seed=3))


def empty_sums(campaign, kind=TTest, **options):
    return TwoClassSums([kind(limits=campaign.info.limits, **options)], TimingTest(noise_free=True))


def summed(campaign, empty, rows, **options):
    return sum_classes(campaign, empty, rows, **{"task": "", "workers": Workers()} | options)


def stored(campaign, empty, rows):
    exact = isinstance(empty.statistics[0], LongTTest)
    return fold(campaign, lambda: deepcopy(empty), rows, task="", workers=Workers(), exact=exact)


def assert_same(ours, theirs):
    (found,), (expected,) = (each.statistics[0].compute().evidence() for each in (ours, theirs))
    for name in ("t", "score", "samples", "constant", "stuck"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_array_equal(found.summary.clipped, expected.summary.clipped)
    assert found.summary.has_lengths_of(expected.summary)
    np.testing.assert_array_equal(ours.timing.compute().history, theirs.timing.compute().history)
    assert ours.doubts == theirs.doubts


@pytest.mark.parametrize("target", ["table", "ragged", "late"])
@pytest.mark.parametrize(
    "options",
    [
        {"noise": 0},
        {"noise": 0, "weights": HEAVY},
        {"drift": 20},
        {"adc_bits": 15, "noise": 50},
        {"gain": 8},
        {"gain": 100, "noise": 100, "adc_bits": 4},
    ],
    ids=["exact", "large sums", "drift", "large codes", "clipped", "clipped at both ends"],
)
def test_they_are_those_of_the_traces(images, monkeypatch, target, options):
    campaign, rows = campaign_of(images[target], **options), range(5, 2400)
    with monkeypatch.context() as patch:
        patch.delattr(Campaign, "acquire")
        ours = summed(campaign, empty_sums(campaign), rows)
    theirs = stored(campaign, empty_sums(campaign), rows)
    assert_same(ours, theirs)
    for a, b in zip(ours.statistics[0].moments, theirs.statistics[0].moments, strict=True):
        np.testing.assert_array_equal(a.sums, b.widened(len(a.centre)).sums)
    assert ours.timing.compute().constant == (target == "table")
    if "gain" in options:
        assert len(ours.statistics[0].compute().untested)


@pytest.mark.parametrize("target", ["table", "ragged"])
@pytest.mark.parametrize("kind", [TTest, LongTTest])
@pytest.mark.parametrize("window", [None, (0, 1), (3, 261), (300, 10**6)])
def test_in_windows_and_for_long_calls(images, target, kind, window):
    campaign = campaign_of(images[target], gain=6)
    empty = empty_sums(campaign, kind, window=window)
    assert_same(summed(campaign, empty, range(301)), stored(campaign, empty, range(301)))


def test_threads_and_resuming_change_nothing(images):
    campaign, rows, subtotal = campaign_of(images["ragged"]), range(3333), Subtotal()
    empty = empty_sums(campaign)

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        summed(campaign, empty, rows, subtotal=subtotal, checkpoint=interrupt)
    assert subtotal.traces == campaign.stretch
    resumed = summed(campaign, empty, rows, subtotal=subtotal, workers=Workers(threads=3))
    assert_same(resumed, summed(campaign, empty, rows, workers=Workers(threads=1)))


def test_a_worker_gives_the_same_sums(images):
    source = SummedCampaign(campaign_of(images["ragged"]), 100, 300)
    here, there = (
        next(x.read(range(300), 300)) for x in (source, pickle.loads(pickle.dumps(source)))
    )
    np.testing.assert_array_equal(here.powers, there.powers)


def test_the_reference_engine_takes_over_within_a_stretch(images, tmp_path):
    stimuli = campaign_of(images["table"]).schedule.draw(range(256, 266))
    rare = "in[0] == {} && in[1] == {}".format(*stimuli.values["plaintext"][stimuli.groups == 1][0])
    body = f"out[0] = {rare} ? *(volatile uint32_t *)0x40021000 : in[2];"  # the clock tree
    campaign = campaign_of(load_image(write_target(tmp_path, body), {}))
    empty, rows = empty_sums(campaign, LongTTest), range(266)
    summed(campaign, empty, rows[:256])
    assert campaign.bench.can_sum
    ours = summed(campaign, empty, rows, workers=Workers(threads=1))
    assert not campaign.bench.can_sum
    assert_same(ours, stored(campaign, empty, rows))


@pytest.mark.parametrize(
    "options", [{"jitter": 2}, {"samples_per_cycle": 2}, {"noise": 0, "drift": 9}]
)
def test_other_sensors_store_their_traces(images, options):
    campaign = campaign_of(images["ragged"], **options)
    empty = empty_sums(campaign)
    assert_same(summed(campaign, empty, range(300)), stored(campaign, empty, range(300)))


def test_the_outputs_are_checked(tmp_path):
    path = write_target(tmp_path, "out[0] = in[0];")
    campaign = campaign_of(load_image(path, {"cipher": "aes128"}))
    with pytest.raises(WrongOutputError, match="trace 7,"):
        summed(campaign, empty_sums(campaign), range(7, 300))
