"""The multi-block vector variants at the edges of their batches, against the NumPy model."""

import ctypes

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab.ciphers import get_cipher
from fantomlab.firmware import HostCipher
from support.targets import blocks
from support.variants import EVERYTHING, count, ctr

CIPHERS, VARIANTS = ["fantomas"], ["avx2-x32", "ssse3-x128", "fastest"]
if EVERYTHING:
    CIPHERS += ["robin-star"]
    VARIANTS += ["ssse3-x16", "avx2-x256", "gfni-x64"]
WIDEST = 256
KEY = bytes(range(16))


@pytest.fixture(scope="module", params=[f"{c}/{v}" for c in CIPHERS for v in VARIANTS])
def host(request):
    try:
        return HostCipher(request.param)
    except InputError as error:
        if "use the variant fastest" not in str(error):
            raise
        pytest.skip(str(error))


def cipher_of(host):
    return host.name.split("/")[0]


def test_ctr_at_every_length_and_alignment_writes_no_further(host):
    message, start = blocks(2 * WIDEST + 2).tobytes(), count(bytes(16), 2**16 - 300)
    expected = ctr(cipher_of(host), message, KEY, start)
    for size in range(len(message)):
        before = size % 67
        source = ctypes.create_string_buffer(bytes(size % 61) + message[:size])
        output = ctypes.create_string_buffer(before + size + 64)
        counter = ctypes.create_string_buffer(start, 16)
        pointers = ctypes.byref(output, before), ctypes.byref(source, size % 61)
        host._library.target_ctr(*pointers, ctypes.c_size_t(size), counter, KEY)
        assert output.raw == bytes(before) + expected[:size] + bytes(64)
        assert counter.raw == count(start, -(-size // 16))


@pytest.mark.parametrize("bits", [16, 24, 128])
def test_a_carry_within_or_between_later_batches(host, bits):
    """Most bytes of the counters are kept from one batch to the next."""
    message = bytes(16 * 5 * WIDEST)
    for before in (2 * WIDEST - 1, 2 * WIDEST, 2 * WIDEST + 1, 2 * WIDEST + 77):
        start = count(bytes(16), 2**bits - before)
        assert host.ctr(message, KEY, start).tobytes() == ctr(cipher_of(host), message, KEY, start)


def test_a_key_is_found_at_every_place(host):
    keys, plaintext = blocks(WIDEST + 70), bytes(range(16, 32))
    search = host._library.target_find_key
    search.restype = ctypes.c_size_t
    found = [
        search(keys.tobytes(), ctypes.c_size_t(len(keys)), plaintext, ciphertext.tobytes())
        for ciphertext in get_cipher(cipher_of(host)).encrypt(plaintext, keys)
    ]
    np.testing.assert_array_equal(found, np.arange(len(keys)))
