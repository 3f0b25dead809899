"""Calls that are cut short give the first samples of the whole ones."""

import numpy as np
import pytest

from fantomlab._capture import Schedule, load_image, open_emulator


def check(target, count, lengths, **options):
    bench = open_emulator(load_image(target, {}), {"noise": 0, **options})
    calls = Schedule.create(bench.image, seed=1).draw(range(count))
    starts = [bench.machine.run_start(calls, bench.weights, cycles) for cycles in lengths]
    whole = bench.machine.run(calls, bench.weights).traces
    padded = np.pad(whole, ((0, 0), (0, max(lengths))))
    for start, cycles in zip(starts, lengths, strict=True):
        np.testing.assert_array_equal(start, padded[:, :cycles])


@pytest.mark.parametrize("count", [1, 300])
def test_starts_of_any_length(count):
    check("fantomas/masked", count, [1, 255, 1283, 14_300, 20_000])


def test_on_the_reference_engine():
    check("fantomas/table", 2, [100, 2000], engine="reference")


def test_calls_that_branch_apart(tmp_path):
    source = tmp_path / "uneven.c"
    source.write_text(
        """
        #include <stdint.h>
        void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])
        {
            volatile uint8_t sum = 0;
            for (unsigned i = 0; i < 100 + 4 * in[0]; i++)
                if (in[i % 16] & 1)
                    sum += key[i % 16];
            for (unsigned i = 0; i < 16; i++)
                out[i] = sum;
        }
        """
    )
    check(source, 70, [50, 700, 4000])
