import numpy as np
import pytest

import fantomlab
from fantomlab._datasets.batch import Batch
from fantomlab.analysis import hamming_weight
from fantomlab.ciphers import get_cipher
from fantomlab.datasets import import_traces


@pytest.fixture(scope="session")
def emulate():
    """Traces of random plaintexts, under one random key or under one a trace."""

    def run(target, count, seed, *, many_keys=False, **options):
        rng = np.random.default_rng(seed)
        keys = rng.integers(0, 256, (count if many_keys else 1, 16), np.uint8)
        plaintexts = rng.integers(0, 256, (count, 16), np.uint8)
        return fantomlab.simulate(target, plaintexts, keys, seed=seed, **options)

    return run


@pytest.fixture(scope="session")
def planted():
    """AES traces in which sample 4 + i is the weight of byte i after the first S-box.

    If `masked`, that byte has a fresh mask, whose own weight is at sample 24 + i.
    """

    def run(count, seed=0, *, sigma=1.0, many_keys=False, masked=False):
        rng, cipher = np.random.default_rng(seed), get_cipher("aes128")
        keys = rng.integers(0, 256, (count if many_keys else 1, 16), np.uint8)
        plaintexts, masks = rng.integers(0, 256, (2, count, 16), np.uint8)
        outputs = cipher.intermediate("round1.sbox_out", plaintexts, keys)
        traces = rng.normal(0, sigma, (count, 44))
        traces[:, 4:20] += hamming_weight(outputs ^ masks * masked)[0]
        traces[:, 24:40] += hamming_weight(masks)[0]
        return Batch(
            traces=traces,
            lengths=np.full(count, 44),
            plaintexts=plaintexts,
            ciphertexts=cipher.encrypt(plaintexts, keys),
            keys=np.broadcast_to(keys, (count, 16)),
        )

    return run


@pytest.fixture
def store(tmp_path):
    def run(batch, name="data"):
        np.save(tmp_path / f"{name}.npy", batch.traces)
        inputs = {field: getattr(batch, field) for field in ("plaintexts", "ciphertexts", "keys")}
        import_traces(tmp_path / f"{name}.npy", tmp_path / name, cipher="aes128", **inputs)
        return tmp_path / name

    return run
