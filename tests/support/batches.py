"""Made-up traces that depend on their index alone, for tests of the store."""

import numpy as np

from fantomlab._datasets.batch import Batch
from fantomlab._datasets.store.header import ARRAYS
from fantomlab._datasets.store.writer import DatasetWriter
from fantomlab.datasets import open_dataset


def numbered_batch(start, stop, *, ragged=False):
    """Ragged traces tend to grow, and carry rubbish as their padding."""
    index = np.arange(start, stop)
    lengths = 5 + index * 7 % 3 * (index // 4 % 9) if ragged else np.full(len(index), 5)
    samples = np.arange(lengths.max(initial=5))
    traces = ((index[:, None] * 31 + samples) % 30011 + 1).astype(np.int16)
    traces[samples >= lengths[:, None]] = -1

    def block(salt, *shape):
        values = index[:, None] * salt + np.arange(np.prod(shape))
        return values.astype(np.uint8).reshape(len(index), *shape)

    return Batch(
        traces=traces,
        lengths=lengths,
        plaintexts=block(3, 16),
        ciphertexts=block(5, 16),
        keys=block(7, 16),
        groups=(index % 3 == 0).astype(np.uint8),
        cycles=lengths + 1000,
        plaintext_shares=block(11, 2, 16),
    )


def write_numbered(path, count, *, ragged=False, **options):
    with DatasetWriter.create(path, **{"source": "emulated"} | options) as writer:
        writer.append(numbered_batch(0, count, ragged=ragged))
    return open_dataset(path)


def assert_numbered(data, count, *, ragged=False):
    assert len(data) == count
    if count:
        expected = numbered_batch(0, count, ragged=ragged)
        np.testing.assert_array_equal(data.traces[:], expected.traces.clip(0))
        assert set(data.fields) == set(expected.fields)
        for name in ARRAYS[1:]:
            np.testing.assert_array_equal(getattr(data, name), getattr(expected, name))
