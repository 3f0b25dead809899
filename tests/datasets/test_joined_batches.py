"""Joining batches, also into memory in which some of them lie already."""

import numpy as np
import pytest

from fantomlab._datasets import Batch, Info, join


@pytest.mark.parametrize("widths", [(8, 8, 8), (5, 7, 6), (8, 5, 11), (11, 8, 12), (8, 3, 8)])
@pytest.mark.parametrize("place", ["no room", "elsewhere", "in the room"])
def test_traces_are_padded_with_zeros_to_the_widest(widths, place):
    random, expected = np.random.default_rng(0), np.zeros((12, max(widths)), np.int16)
    room = None if place == "no room" else np.full((13, 8), -1, np.int16)
    batches = []
    for number, width in enumerate(widths):
        rows = slice(4 * number, 4 * number + 4)
        traces = np.empty((4, width), np.int16)
        if place == "in the room" and width <= 8:  # closed up, as the engine leaves them
            traces = room[rows].reshape(-1)[: 4 * width].reshape(4, width)
        expected[rows, :width] = traces[:] = random.integers(1, 1000, traces.shape)
        batches.append(Batch(traces=traces, lengths=np.full(4, width)))
    whole = join(batches, 13, Info(), room)
    np.testing.assert_array_equal(whole.traces, expected)
    np.testing.assert_array_equal(whole.lengths, np.repeat(widths, 4))
    assert whole.traces.flags.c_contiguous
    assert room is None or np.shares_memory(whole.traces, room) == (max(widths) <= 8)
