"""Plaintexts and ciphertexts as other programs save them, and the cipher that they show."""

from pathlib import Path

import numpy as np
import pytest

from fantomlab import InputError
from fantomlab._datasets import read_inputs
from fantomlab.ciphers import get_cipher
from fantomlab.datasets import export_traces

RANDOM = np.random.default_rng(18)
TRACES = RANDOM.integers(0, 256, (20, 6), np.uint8)
BLOCKS = RANDOM.integers(0, 256, (20, 16), np.uint8)
BLOCKS[3, -2:] = BLOCKS[4] = 0  # NumPy's strings lose zeros at the end.
KEY = bytes(range(3, 19))
CIPHERTEXTS = get_cipher("aes128").encrypt(BLOCKS, KEY)
same = np.testing.assert_array_equal


@pytest.fixture
def with_inputs(load):
    np.save("t.npy", TRACES)

    def run(inputs, **options):
        if isinstance(inputs, str):
            Path("inputs").write_text(inputs)
        else:
            with Path("inputs").open("wb") as file:
                np.save(file, inputs)
        return load("t.npy", plaintexts="inputs", **options)

    return run


def lines(rows, form="{}", between=","):
    return "".join(between.join(map(form.format, row)) + "\n" for row in rows)


FORMS = {
    "savetxt": lines(BLOCKS, "{:.18e}"),
    "floats": lines(BLOCKS, "{:.1f}", " "),
    "decimal commas": lines(BLOCKS, "{:.1f}", ";").replace(".", ","),
    "pandas": lines([["", *range(16)], *np.c_[np.arange(20), BLOCKS]]),
    "pandas under a title": "Run 3\n" + lines([["", *range(16)], *np.c_[np.arange(20), BLOCKS]]),
    "pandas without its index": lines([range(16), *BLOCKS]),
    "among samples": lines([[*(f"pt{i}" for i in range(16)), *"uvwxyz"], *np.c_[BLOCKS, TRACES]]),
    "a byte a line": lines(BLOCKS.reshape(-1, 1)),
    "a hex byte a line": lines(BLOCKS.reshape(-1, 1), "{:02x}"),
    "all on one line": lines([BLOCKS.ravel()]),
    "a flat array": BLOCKS.ravel(),
    "S16": BLOCKS.view("S16").ravel(),
    "V16": BLOCKS.view("V16"),
    "S32 of hex": np.array([row.tobytes().hex() for row in BLOCKS], "S32"),
}


@pytest.mark.parametrize("form", FORMS)
def test_blocks_in_any_form(with_inputs, form):
    same(with_inputs(FORMS[form]).plaintexts, BLOCKS)
    same(read_inputs(Path("inputs"), "plaintexts", 16)[-20:], BLOCKS)


def test_inputs_of_another_size_are_refused(with_inputs):
    with_inputs(BLOCKS)
    with pytest.raises(InputError, match="row of 8 bytes"):
        read_inputs(Path("inputs"), "plaintexts", 8)


def test_ciphertexts_do_not_stand_in_for_missing_plaintexts(with_inputs):
    rows = [row.tobytes().hex() for row in BLOCKS]
    with pytest.raises(InputError, match="empty column"):
        with_inputs(lines([("id", "pt", "ct"), *((i, "", row) for i, row in enumerate(rows))]))
    assert "heading says ciphertexts" in with_inputs("\n".join(["ciphertext", *rows])).notices
    same(with_inputs("\n".join(["The plaintexts for key 3", *rows])).plaintexts, BLOCKS)


@pytest.mark.parametrize("heading", [",group", "id,group"])
def test_groups_in_a_table(load, heading):
    np.save("t.npy", TRACES)
    Path("groups").write_text(f"{heading}\n" + lines(enumerate(BLOCKS[:, 0] % 2)))
    same(load("t.npy", groups="groups").groups, BLOCKS[:, 0] % 2)


def test_strings_of_letters_are_bytes_but_spoiled_hex_is_not(with_inputs):
    letters = BLOCKS % 26 + ord("a")
    same(with_inputs(letters.view("S16")).plaintexts, letters)
    with pytest.raises(InputError, match="hex digits"):
        with_inputs(np.array([b"00112233445566zz", *[b"0011223344556677"] * 19]))


def test_strings_inside_a_project(load, with_inputs):
    export_traces(with_inputs(BLOCKS), "a.cwp")
    np.save("a_data/traces/segment0_textin.npy", FORMS["S16"])
    same(load("a.cwp").plaintexts, BLOCKS)


def test_a_first_block_that_counts_is_no_heading(with_inputs):
    blocks = np.r_[[np.arange(16)], BLOCKS[1:]]
    same(with_inputs(lines(blocks)).plaintexts, blocks)


def test_two_decimal_digits_need_their_base(with_inputs):
    letters = BLOCKS % 26 + ord("A")
    with pytest.raises(InputError, match="--base 16 or --base 10"):
        with_inputs(lines(letters))
    same(with_inputs(lines(letters), base=10).plaintexts, letters)
    same(with_inputs(lines(letters), base=16).plaintexts, letters // 10 * 16 + letters % 10)
    same(with_inputs(lines(BLOCKS % 10, "{:02}")).plaintexts, BLOCKS % 10)


@pytest.mark.parametrize(
    ("blocks", "text"),
    [
        (BLOCKS, lines(BLOCKS, "{:08b}", "")),
        (BLOCKS, lines(BLOCKS, "0b{:08b}", " ")),
        (BLOCKS, lines(np.unpackbits(BLOCKS, axis=1))),
        (BLOCKS[:, :1], lines(BLOCKS[:, :1], "{:08b}")),
    ],
)
def test_bits_need_their_base(with_inputs, blocks, text):
    with pytest.raises(InputError, match="--base 2"):
        with_inputs(text)
    same(with_inputs(text, base=2).plaintexts, blocks)


def test_the_base_as_a_flag(imported, refused, tmp_path):
    np.save(tmp_path / "t.npy", TRACES)
    (tmp_path / "p").write_text(lines(BLOCKS))
    arguments = (tmp_path / "t.npy", "--plaintexts", tmp_path / "p", "--base")
    same(imported(*arguments, "10").plaintexts, BLOCKS)
    assert "hex digits" in refused(*arguments, "16")


BYTE = BLOCKS[:, :1]


@pytest.mark.parametrize(
    "inputs",
    [
        BYTE,
        BYTE.T,
        BYTE[:, 0],
        lines(BYTE),
        lines(BYTE.T),
        lines([["", 0], *enumerate(BYTE[:, 0])]),
    ],
)
def test_one_input_byte_a_trace(with_inputs, inputs):
    data = with_inputs(inputs, cipher="aes128")
    same(data.plaintexts, BYTE, strict=True)
    assert data.cipher == "aes128"


def test_short_blocks_side_by_side_are_not_joined(with_inputs):
    rows = [(row[:8].tobytes().hex(), row[8:].tobytes().hex()) for row in BLOCKS]
    same(with_inputs(lines([("ct", "pt"), *rows])).plaintexts, BLOCKS[:, 8:])


def test_a_wrong_first_ciphertext_does_not_hide_the_cipher(load):
    wrong = CIPHERTEXTS.copy()
    wrong[0, 0] ^= 1
    for number, trace in enumerate(TRACES):
        np.save(f"trace{number}.npy", trace)
    np.savez("all.npz", traces=TRACES)
    for files in (sorted(Path().glob("trace*")), "all.npz"):
        data = load(files, plaintexts=BLOCKS, ciphertexts=wrong, key=KEY)
        assert (data.cipher, data.provenance["wrong_ciphertexts"]) == ("aes128", 1)
        assert "direction" not in data.provenance


@pytest.mark.parametrize("name", ["aes128", "aes256", "des", "present80", "fantomas"])
def test_a_cipher_is_recognised_in_either_direction(load, name):
    cipher = get_cipher(name)
    key, plain = np.arange(cipher.key_size, dtype=np.uint8), BLOCKS[:, : cipher.block_size]
    secret = cipher.encrypt(plain, key)
    np.savez("encrypt.npz", traces=TRACES, textin=plain, textout=secret, key=key)
    np.savez("decrypt.npz", traces=TRACES, textin=secret, textout=plain, key=key)
    for file, stated in (("encrypt", None), ("decrypt", None), ("decrypt", name)):
        data = load(f"{file}.npz", cipher=stated)
        assert (data.cipher, data.provenance.get("direction", "encrypt")) == (name, file)
        assert data.provenance["wrong_ciphertexts"] == 0
        same(data.plaintexts, plain)
        same(data.ciphertexts, secret)


@pytest.mark.parametrize("ending", [".npz", ".trs", ".cwp"])
def test_a_decryption_is_still_one_after_an_export(load, ending):
    pytest.importorskip("trsfile")
    np.savez("a.npz", traces=TRACES, textin=CIPHERTEXTS, textout=BLOCKS)
    export_traces(load("a.npz", key=KEY).with_(keys=None), f"b{ending}")
    again = load(f"b{ending}")
    same(again.plaintexts, BLOCKS)
    assert again.provenance["direction"] == "decrypt"
    if ending == ".cwp":
        same(np.load("b_data/traces/segment0_textin.npy"), CIPHERTEXTS)


@pytest.mark.parametrize("dtype", ["uint8", "int16", ">i2", "float32"])
def test_raw_samples(load, dtype):
    TRACES.astype(dtype).tofile("a.bin")
    with pytest.raises(InputError, match="--dtype and --samples"):
        load("a.bin")
    same(load("a.bin", dtype=dtype, samples=6).traces[:], TRACES)
    same(load("a.bin", dtype=np.dtype(dtype)).traces[:], [TRACES.ravel()])


def test_raw_records_with_data(imported, tmp_path):
    np.c_[BLOCKS, TRACES.astype("<i2").view(np.uint8), BYTE % 2].tofile(tmp_path / "a")
    layout = ("--data-layout", "plaintext:16,samples,group:1")
    data = imported(tmp_path / "a", "--dtype", "int16", "--samples", "6", *layout)
    same(data.traces[:], TRACES)
    same(data.plaintexts, BLOCKS)
    same(data.groups, BYTE[:, 0] % 2)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("a.bin", {"dtype": "uint8", "samples": 7}, "no whole number of traces of 7 bytes"),
        ("a.bin", {"dtype": "uint8", "samples": 10**30}, "no whole number"),
        ("a.bin", {"dtype": "uint8", "samples": 0}, "above 0"),
        ("a.bin", {"samples": 6}, "give their --dtype"),
        ("a.bin", {"dtype": "float"}, "--dtype must be"),
        ("a.bin", {"dtype": "S2"}, "--dtype must be"),
        ("a.bin", {"dtype": "int7"}, "--dtype must be"),
        ("a.bin", {"dtype": "uint8", "channel": 1}, "--channel does not apply"),
        ("a.bin", {"base": 8}, "base must be"),
        ("a.bin", {"header": "no"}, "header must be"),
        ("a.npy", {"dtype": "uint8"}, "--dtype does not apply"),
        (lines(TRACES), {"dtype": "uint8"}, "a table in text"),
    ],
)
def test_wrong_statements_about_raw_samples(load, file, options, message):
    TRACES.tofile("a.bin")
    np.save("a.npy", TRACES)
    with pytest.raises(InputError, match=message):
        load(file, **options)


def test_groups_beside_free_text(load):
    np.save("t.npy", TRACES)
    rows = [["remark", "group"], *(["a few words"[:i], i % 2] for i in range(20))]
    Path("groups").write_text(lines(rows, between=";"))
    same(load("t.npy", groups="groups").groups, np.arange(20) % 2)
    rows[1] = ["", "#N/A"]
    Path("groups").write_text(lines(rows))
    with pytest.raises(InputError, match="line 2 of groups has '#N/A' for its group"):
        load("t.npy", groups="groups")


@pytest.mark.parametrize("spoiled", ["#DIV/0!", "timed out"])
def test_a_spoiled_first_line_is_named(with_inputs, caplog, spoiled):
    with pytest.raises(InputError, match=f"19 plaintexts: line 2 of inputs .'{spoiled}'"):
        with_inputs(f"plaintext\n{spoiled}\n" + lines(BLOCKS[1:], "{:02x}", ""))
    # A capture has no count of traces to compare with.
    same(read_inputs(Path("inputs"), "plaintexts", 16), BLOCKS[1:])
    assert f"line 2 of inputs ('{spoiled}') holds none" in caplog.text
