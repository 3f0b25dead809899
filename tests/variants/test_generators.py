"""The three sources of masks."""

import ctypes
import hashlib
import subprocess

import numpy as np
import pytest

import fantomlab
from fantomlab import FantomlabError, InputError
from fantomlab._firmware.build.load import load_target
from support import ROOT, require_program
from support.scope_targets import boot, random_job, run
from support.targets import blocks, write_target

# Words 0, 1, 64 and 65 go to share 0.
DRAWS = """for (int i = 0; i < 66; i++) {
        uint32_t word = random_word();
        if (i % 64 < 2)
            ((uint32_t *)out)[i / 32 + i % 2] = word;
    }"""


class HashDrbg:
    """SP 800-90A, sections 10.1.1 and 10.3.1, in whole numbers."""

    def __init__(self, seed):
        self.seed(seed)

    @staticmethod
    def derive(text):
        parts = (hashlib.sha256(bytes([i]) + (440).to_bytes(4) + text).digest() for i in (1, 2))
        return int.from_bytes(b"".join(parts)[:55])

    @staticmethod
    def text(number):
        return (number % 2**440).to_bytes(55)

    def seed(self, material):
        self.v = self.derive(material)
        self.c, self.counter = self.derive(b"\0" + self.text(self.v)), 1

    def reseed(self, entropy):
        self.seed(b"\1" + self.text(self.v) + entropy)

    def generate(self, size):
        hashes = (hashlib.sha256(self.text(self.v + i)).digest() for i in range(size // 32 + 1))
        output = b"".join(hashes)[:size]
        h = int.from_bytes(hashlib.sha256(b"\3" + self.text(self.v)).digest())
        self.v, self.counter = self.v + h + self.c + self.counter, self.counter + 1
        return output


def test_the_model_gives_nists_first_vector():
    entropy = "a65ad0f345db4e0effe875c3a2e71f42c7129d620ff5c119a9ef55f05185e0fb"
    model = HashDrbg(bytes.fromhex(entropy + "8581f9317517276e06e9607ddbcbcc2e"))
    model.generate(128)
    assert model.generate(128).hex().startswith("d3e160c35b99f340b2628264d1751060e0045da383ff57a5")


def test_hash_drbg_follows_the_model(tmp_path):
    source, path = ROOT / "firmware" / "random" / "hash_drbg.c", tmp_path / "drbg.so"
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([require_program("gcc"), *flags, source, "-o", path], check=True)
    library, random, size = ctypes.CDLL(path), np.random.default_rng(0), ctypes.c_size_t
    library.hash_drbg_generate.restype = ctypes.c_bool
    state, out = ctypes.create_string_buffer(128), ctypes.create_string_buffer(1 << 17)
    assert not library.hash_drbg_generate(state, out, size(1))
    for length in range(32, 130):  # every way for the padding to fall
        seed = random.bytes(length)
        model = HashDrbg(seed)
        library.hash_drbg_instantiate(state, seed, size(length))
        for step, wanted in enumerate([0, 1, 33, 9000, 32] if length > 32 else [5] * 300):
            if step == 3:
                model.reseed(seed[::-1])
                library.hash_drbg_reseed(state, seed[::-1], size(length))
            assert library.hash_drbg_generate(state, out, size(wanted))
            assert out[:wanted] == model.generate(wanted)
    assert not library.hash_drbg_generate(state, out, size(65537))


def test_each_trace_gets_its_own_drbg(tmp_path):
    target = write_target(tmp_path, DRAWS, masked=True)
    batch = fantomlab.simulate(target, blocks(3), bytes(16), generator="drbg", board="stm32f0")
    for seed, words in zip(batch.mask_seeds, batch.ciphertexts, strict=True):
        model = HashDrbg(seed.tobytes())
        assert words.tobytes() == model.generate(256)[:8] + model.generate(256)[:8]
    assert len(set(batch.cycles)) == 1


def test_the_f4s_rng_is_fresh_for_each_trace_and_the_same_in_both_engines(tmp_path, caplog):
    target = write_target(tmp_path, DRAWS, masked=True)
    options = {"generator": "rng", "board": "stm32f4", "noise": 0, "seed": 1}
    batch = fantomlab.simulate(target, blocks(600), bytes(16), **options)
    assert not caplog.records
    assert len(np.unique(batch.ciphertexts.view("<u4"))) == 4 * 600
    assert abs(np.unpackbits(batch.ciphertexts).mean() - 0.5) < 0.01
    reference = fantomlab.simulate(
        target, blocks(600)[:2], bytes(16), engine="reference", **options
    )
    np.testing.assert_array_equal(reference.traces, batch.traces[:2])
    off = fantomlab.simulate(target, blocks(1), bytes(16), masks=False, **options)
    assert not off.ciphertexts.any()


def test_a_job_fails_if_the_rng_dies(tmp_path):
    target = write_target(tmp_path, DRAWS, masked=True)
    board, client = boot(load_target(target, board="stm32f4", generator="rng"))
    board.peripherals.rng_alive = False
    with pytest.raises(FantomlabError, match="generator has failed"):
        run(client, random_job(client.signature)[0])
    with pytest.raises(InputError, match="stm32f3 has none"):
        load_target(target, generator="rng")
