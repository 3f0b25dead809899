"""The compiled LS-designs, which check a campaign's outputs, against the NumPy models."""

import numpy as np
import pytest

from fantomlab._capture.oracle import WrongOutputError, cipher_oracle
from fantomlab._ciphers import encrypt_compiled, get_cipher
from fantomlab._target import Calls, Target, block_cipher


@pytest.mark.parametrize("name", ["fantomas", "robin", "fantomas-star", "robin-star"])
@pytest.mark.parametrize("count", [1, 255, 256, 777])
def test_it_encrypts_as_the_model_does(name, count):
    cipher = get_cipher(name)
    blocks, keys = np.random.default_rng(count).integers(256, size=(2, count, 16), dtype=np.uint8)
    blocks[::7], keys[::5], blocks[1::7], keys[1::5] = 255, 255, 0, 0
    blocks.flags.writeable = keys.flags.writeable = False
    for given in (keys, keys[0], np.asfortranarray(keys)):
        expected = cipher.encrypt(blocks, given)
        for layout in (blocks, np.asfortranarray(blocks)):
            np.testing.assert_array_equal(encrypt_compiled(cipher, layout, given), expected)


@pytest.mark.parametrize("row", [0, 255, 256, 1029])
def test_one_wrong_bit_in_a_large_batch_is_found(row):
    target = Target(name="mock", signature=block_cipher(16, 16), cipher="fantomas")
    blocks, keys = np.random.default_rng(0).integers(256, size=(2, 1030, 1, 16), dtype=np.uint8)
    calls = Calls(buffers={"plaintext": blocks, "key": keys})
    outputs = {"ciphertext": get_cipher("fantomas").encrypt(blocks, keys)}
    cipher_oracle(target).check(target, calls, outputs)
    outputs["ciphertext"][row, 0, row % 16] ^= 0x80
    with pytest.raises(WrongOutputError, match=f"trace {row},"):
        cipher_oracle(target).check(target, calls, outputs)
