import numpy as np
import pytest

from fantomlab import InputError
from fantomlab._firmware.host.cipher import find_key
from fantomlab._firmware.host.extensions import MACHINE
from fantomlab.ciphers import get_cipher
from fantomlab.firmware import HostCipher
from support.targets import blocks, write_target


@pytest.mark.parametrize(("target", "shares"), [("aes128/bytewise", None), ("robin/masked", 32)])
def test_arrays_of_blocks_and_keys_broadcast(target, shares):
    host, model = HostCipher(target, shares=shares), get_cipher(target.split("/")[0])
    data, keys = blocks(6)[::2], blocks(3, 1)
    for pair in ((data, keys), (data, keys[0]), (data[0], keys), (data[0], keys[0])):
        np.testing.assert_array_equal(host.encrypt(*pair), model.encrypt(*pair), strict=True)
    assert host.encrypt(data[:0], keys[0]).shape == (0, 16)


@pytest.mark.parametrize("cipher", ["fantomas", "robin-star"])
def test_find_key_gives_the_first_that_fits(cipher):
    keys, plaintext = blocks(333), bytes(range(16))
    keys[200] = keys[70]
    for index in (0, 70, 127, 128, 332):
        ciphertext = get_cipher(cipher).encrypt(plaintext, keys[index])
        assert find_key(cipher, keys, plaintext, ciphertext) == index
    assert find_key(cipher, keys[:332], plaintext, ciphertext) is None
    assert find_key(cipher, keys[:0], plaintext, ciphertext) is None


def test_an_own_file_is_rebuilt_when_it_changes_and_a_damaged_cache_heals(tmp_path, monkeypatch):
    monkeypatch.setenv("FANTOMLAB_CACHE", str(tmp_path))
    path = write_target(tmp_path, "out[0] = in[0] + key[0];")
    assert HostCipher(path).encrypt(b"\5" * 16, b"\3" * 16)[0] == 8
    host = HostCipher(write_target(tmp_path, "out[0] = in[0] - key[0];"))
    host._path.unlink()
    host._path.write_bytes(b"\x7fELF")
    assert HostCipher(path).encrypt(b"\5" * 16, b"\3" * 16)[0] == 2
    assert host._path.stat().st_size > 4
    with pytest.raises(InputError, match="does not define target_decrypt"):
        host.decrypt(bytes(16), bytes(16))


@pytest.mark.parametrize(
    ("body", "message"),
    [("oops;", "does not build for the host.*oops"), ("void gone(void); gone();", "load.*gone")],
)
def test_a_bad_file_gets_one_line(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        HostCipher(write_target(tmp_path, body))


def test_shapes_that_do_not_match_are_refused():
    with pytest.raises(InputError, match="one key or one each"):
        HostCipher().encrypt(blocks(3), blocks(2))
    with pytest.raises(InputError, match="counter must be 16 bytes"):
        HostCipher().ctr(b"message", bytes(16), bytes(8))


def test_encrypt_on_the_host(cli):
    arguments = ("--board", "host", "--block", "00" * 16, "--key", "ff" * 16, "--json")
    outcome = cli("encrypt", "fantomas/fastest", *arguments)
    assert outcome.json["output"] == "3c32bf7c318d95bd95b7b67f2ac02ca3"
    assert "fantomas/fastest" in cli("list", "--json").json["host_targets"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fantomas/fastest", "choose board host"),
        ("fantomas/fastest --board host --core m0", "core does not apply"),
        ("fantomas/fastest --board host --shares 2", "not masked"),
        ("fantomas/hardened --board host", "takes C"),
        (f"fantomas/{'neon' if MACHINE == 'x86_64' else 'ssse3'} --board host", "this computer is"),
    ],
)
def test_what_does_not_fit_the_board_is_refused(cli, arguments, message):
    outcome = cli("encrypt", *arguments.split(), "--block", "00" * 16)
    assert outcome.status == 2
    assert message in outcome.err
