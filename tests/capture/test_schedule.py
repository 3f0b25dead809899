from dataclasses import replace

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab._capture.schedule import INPUTS, Schedule
from fantomlab._firmware.build.load import load_target
from fantomlab.ciphers import get_cipher


@pytest.fixture(scope="module")
def image():
    return load_target("fantomas/masked", shares=3)


def draw(image, inputs, **options):
    schedule = Schedule.create(image, inputs=inputs, seed=1, **options)
    return schedule, schedule.draw(range(4000))


def distinct(rows):
    return len(np.unique(rows, axis=0))


@pytest.mark.parametrize("inputs", INPUTS)
def test_a_trace_depends_on_seed_and_index_alone(image, inputs):
    schedule, whole = draw(image, inputs)
    part = schedule.draw(range(1234, 1241))
    for name in ("plaintext", "key", "mask_seed"):
        expected = whole.buffers[name][1234:1241]
        np.testing.assert_array_equal(part.buffers[name], expected)
    for other in (replace(schedule, seed=2), replace(schedule, run=1)):
        assert not np.array_equal(
            other.draw(range(1234, 1241)).values["mask_seed"], part.values["mask_seed"]
        )


def test_classes_are_a_coin_flip(image):
    _, inputs = draw(image, "fixed-vs-random", fixed="11" * 16)
    groups = inputs.groups
    assert abs(groups.mean() - 0.5) < 0.03
    assert abs((groups[1:] != groups[:-1]).mean() - 0.5) < 0.03  # neither blocks nor alternation
    assert (inputs.values["plaintext"][groups == 0] == 0x11).all()
    assert distinct(inputs.values["plaintext"][groups == 1]) == groups.sum()
    assert distinct(inputs.values["key"]) == 1


def test_the_key_test_holds_the_plaintext(image):
    schedule, inputs = draw(image, "fixed-vs-random-key")
    assert distinct(inputs.values["plaintext"]) == 1
    assert {key.tobytes() for key in inputs.values["key"][inputs.groups == 0]} == {
        schedule.fixed("key").tobytes()
    }
    assert distinct(inputs.values["key"]) == inputs.groups.sum() + 1


def test_semi_fixed_holds_half_of_an_inner_state(image):
    _, inputs = draw(image, "semi-fixed", intermediate="round3.sbox_out")
    states = get_cipher("fantomas").intermediate(
        "round3.sbox_out", inputs.values["plaintext"], inputs.values["key"]
    )
    assert not states[inputs.groups == 0, :8].any()
    assert states[inputs.groups == 1, :8].any(axis=1).all()
    assert distinct(inputs.values["plaintext"]) == 4000


def test_shares_are_fresh_for_every_trace_unless_masks_are_off(image):
    _, inputs = draw(image, "fixed-vs-random")
    _, off = draw(image, "fixed-vs-random", masks=False)
    np.testing.assert_array_equal(off.buffers["plaintext"][:, 0], inputs.values["plaintext"])
    np.testing.assert_array_equal(off.buffers["key"][:, 0], inputs.values["key"])
    shares = np.concatenate([inputs.buffers["plaintext"], inputs.buffers["key"]], axis=1)
    assert distinct(np.vstack([shares.reshape(-1, 16), inputs.values["mask_seed"]])) == 7 * 4000
    assert not off.buffers["key"][:, 1:].any()
    assert not off.masks_on


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": "fixed-vs-rnadom"}, "inputs must be one of"),
        ({"key": "00"}, "16 bytes"),
        ({"fixed": "00" * 16}, "no fixed class"),
        ({"intermediate": "round1.sbox_in"}, "semi-fixed"),
        ({"tweak": "00"}, "tweak must be 0 bytes"),
    ],
)
def test_bad_requests(image, options, message):
    with pytest.raises(InputError, match=message):
        Schedule.create(image, **options)
