"""`simulate` emulates straight into its result, and gives what one plain batch holds."""

import numpy as np
import pytest

from fantomlab import simulate
from fantomlab._capture.campaign import Campaign
from fantomlab._capture.emulated import bench
from fantomlab._capture.schedule import Schedule
from fantomlab._capture.setup import load_image, open_emulator
from support.targets import blocks, write_target

AS_LONG_AS_TOLD = """
    for (unsigned i = 0; i <= in[0]; i++)
        ((volatile uint8_t *)out)[i % 16] = in[i % 16] ^ key[i % 16];
"""
COUNT, BATCH = 200, 64
TURNS = {
    "as the trial call": lambda trial, rows: trial,
    "all shorter": lambda trial, rows: rows % 3,
    "one batch shorter": lambda trial, rows: np.where(rows // BATCH == 1, 2, trial),
    "later ones longer": lambda trial, rows: trial + rows // 70,
}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    return write_target(tmp_path_factory.mktemp("target"), AS_LONG_AS_TOLD)


@pytest.mark.parametrize("turns", TURNS)
@pytest.mark.parametrize("options", [{"noise": 0}, {}, {"jitter": 2, "samples_per_cycle": 2}])
def test_traces_of_any_lengths_are_those_of_one_batch(target, turns, options, monkeypatch):
    monkeypatch.setattr(bench, "_MOST_TRACES", BATCH)
    image, plaintexts = load_image(target, {}), blocks(COUNT)
    trial = int(image.signature.trial_calls(1).values["plaintext"][0, 0])
    assert 3 < trial < 253
    plaintexts[:, 0] = TURNS[turns](trial, np.arange(COUNT))
    schedule = Schedule.create(image, seed=1, key=bytes(16))
    stimuli = schedule.share(range(COUNT), {"plaintext": plaintexts})
    expected = Campaign(open_emulator(image, options), schedule).acquire(stimuli)

    found = simulate(target, plaintexts, bytes(16), seed=1, threads=2, **options)
    assert found.arrays.keys() == expected.arrays.keys()
    for name, array in expected.arrays.items():
        np.testing.assert_array_equal(found.arrays[name], array, name)


def test_traces_of_the_usual_length_lie_in_the_room_that_is_offered():
    image = load_image("fantomas/table", {})
    campaign = Campaign(open_emulator(image, {}), Schedule.create(image, seed=1))
    room = np.empty((5, campaign.bench.samples), np.int16)
    campaign.acquire(campaign.schedule.draw(range(5)), room)
    np.testing.assert_array_equal(room, campaign.batch(range(5)).traces)
