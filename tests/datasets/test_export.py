"""Each export is opened with its own tool."""

import subprocess
import sys

import numpy as np
import pytest

from fantomlab._core.errors import InputError
from fantomlab._datasets.exchange.formats import chipwhisperer, outgoing
from fantomlab.ciphers import get_cipher
from fantomlab.datasets import export_traces, import_traces, scared_selection_function
from support.batches import write_numbered

same = np.testing.assert_array_equal


def open_npz(path):
    with np.load(path) as file:
        return [file[name] for name in ("traces", "plaintexts", "ciphertexts", "keys")]


def open_ets(path):
    found = pytest.importorskip("estraces").read_ths_from_ets_file(str(path))
    return found.samples[:], found.plaintext, found.ciphertext, found.key


def open_trs(path):
    with pytest.importorskip("trsfile").open(str(path)) as file:
        names = ("INPUT", "OUTPUT", "KEY")
        rows = [(t.samples.copy(), *(t.parameters[n].value for n in names)) for t in file]
    return list(zip(*rows, strict=True))


def open_project(path):
    cw = pytest.importorskip("chipwhisperer")
    project = cw.import_project(str(path)) if path.suffix == ".zip" else cw.open_project(str(path))
    return list(zip(*project.traces, strict=True))


TOOLS = {".npz": open_npz, ".ets": open_ets, ".trs": open_trs}
TOOLS |= {".cwp": open_project, ".zip": open_project}


@pytest.fixture(params=TOOLS)
def out(request, tmp_path, monkeypatch):
    pytest.importorskip({".ets": "h5py", ".trs": "trsfile"}.get(request.param, "numpy"))
    monkeypatch.chdir(tmp_path)  # ChipWhisperer unpacks into the current folder.
    monkeypatch.setattr(chipwhisperer, "_SEGMENT_TRACES", 7)
    monkeypatch.setattr(outgoing, "_BLOCK_BYTES", 40)
    return tmp_path / "exports" / f"my traces{request.param}"


@pytest.mark.parametrize("count", [1, 3, 16])
def test_its_own_tool_reads_exactly_the_traces(cli, tmp_path, out, count):
    data = write_numbered(tmp_path / "data", count)
    fields = cli("export", data.path, "--out", out, "--json").json
    assert (fields["traces"], fields["samples"]) == (count, 5)
    expected = (data.traces[:], data.plaintexts, data.ciphertexts, data.keys)
    for found, array in zip(TOOLS[out.suffix](out), expected, strict=True):
        same(np.array(found), array)


def test_traces_with_nothing_else(tmp_path, out):
    traces = np.arange(12, dtype=np.uint16).reshape(3, 4) * 5000
    np.save("t.npy", traces)
    export_traces(import_traces("t.npy", "data"), out)
    again = import_traces(out, "again")
    same(again.traces[:], traces)
    assert (again.plaintexts, again.keys, again.source) == (None, None, "imported")
    if out.suffix in (".cwp", ".zip"):
        same(open_project(out)[0], traces)


def test_ragged_traces_need_consent_and_come_back_whole(tmp_path, out):
    options = {"scale": 0.1, "offset": -2.0, "limits": (-512, 511), "cipher": "fantomas"}
    data = write_numbered(tmp_path / "data", 16, ragged=True, **options)
    with pytest.raises(InputError, match=r"5 to 11 samples.*--pad"):
        export_traces(data, out)
    assert not out.exists()
    export_traces(data, out, pad=True)
    again = import_traces(out, "again")
    same(again.values(), data.values())
    assert again._arrays.keys() == data._arrays.keys()
    for name, array in data._arrays.items():
        same(again._arrays[name][:], array[:])
    assert (again.source, again.cipher, again.limits) == ("emulated", "fantomas", (-512, 511))


def test_nothing_is_overwritten(cli, tmp_path, out):
    data = write_numbered(tmp_path / "data", 3)
    taken = out.with_name("my traces_data") if out.suffix == ".cwp" else out
    out.parent.mkdir()
    taken.write_text("mine")
    assert "never overwritten" in cli("export", data.path, "--out", out).err
    assert [file.read_text() for file in out.parent.iterdir()] == ["mine"]


def test_an_unknown_ending_is_refused(cli, tmp_path):
    outcome = cli("export", write_numbered(tmp_path / "data", 3).path, "--out", tmp_path / "a.xls")
    assert outcome.status == 2
    assert ".npz, .ets, .trs" in outcome.err


def test_trs_says_when_it_rounds(cli, tmp_path):
    pytest.importorskip("trsfile")
    for name, value in (("exact", 0.25), ("inexact", 0.1)):
        np.save(tmp_path / "t.npy", np.full((2, 3), value))
        data = import_traces(tmp_path / "t.npy", tmp_path / name)
        outcome = cli("export", data.path, "--out", tmp_path / f"{name}.trs")
        assert ("rounded to float32" in outcome.err) == (name == "inexact")


def test_the_core_imports_no_extra():
    code = (
        "import sys, fantomlab.datasets;"
        "print({'scared', 'estraces', 'h5py', 'trsfile', 'RigolWFM'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_scared_set_slices_like_scareds_own(tmp_path, small_chunks):
    estraces = pytest.importorskip("estraces")
    data = write_numbered(tmp_path / "data", 14)
    ours = data.to_scared()
    theirs = estraces.read_ths_from_ram(data.traces[:], plaintext=data.plaintexts)
    for view in (
        lambda s: s.samples[:],
        lambda s: s[3:11][::2].samples[1:, 1:4],
        lambda s: s[[9, 2]].samples[:, [4, 0]],
        lambda s: s.samples[:, 2],
        lambda s: s[5].samples[:],
        lambda s: s[5].plaintext,
        lambda s: s.filter(lambda trace: trace.plaintext[0] % 2).plaintext,
    ):
        same(view(ours), view(theirs))
    assert ours.headers["source"] == "emulated"
    with pytest.raises(InputError, match="pad=True"):
        write_numbered(tmp_path / "ragged", 14, ragged=True).to_scared()


@pytest.mark.parametrize(
    ("name", "intermediate"),
    [("fantomas", "round1.sbox_out"), ("fantomas", "round12.sbox_in"), ("robin", "round1.sbox_in")],
)
def test_the_right_guess_predicts_the_ciphers_state(name, intermediate):
    pytest.importorskip("scared")
    cipher, random = get_cipher(name), np.random.default_rng(6)
    key, plaintexts = (
        random.integers(0, 256, 16, np.uint8),
        random.integers(0, 256, (9, 16), np.uint8),
    )
    function = scared_selection_function(name, intermediate)
    guessed = function(plaintext=plaintexts, ciphertext=cipher.encrypt(plaintexts, key))
    right = guessed[:, function.compute_expected_key(key=key), np.arange(16)]
    same(right, cipher.to_sbox_values(cipher.intermediate(intermediate, plaintexts, key)))


@pytest.mark.parametrize("leaks", [True, False])
def test_a_scared_cpa_finds_the_fantomas_key_only_if_it_leaks(tmp_path, leaks):
    scared = pytest.importorskip("scared")
    cipher, random = get_cipher("fantomas"), np.random.default_rng(7)
    key = random.integers(0, 256, 16, np.uint8)
    plaintexts = random.integers(0, 256, (3000, 16), np.uint8)
    # A bitsliced S-box leaks its eight output rows, not its sixteen columns.
    rows = cipher.intermediate("round1.sbox_out", plaintexts, key).reshape(-1, 8, 2)
    weights = np.unpackbits(rows, axis=2).sum(axis=2)
    np.save(tmp_path / "t.npy", leaks * weights + random.normal(size=weights.shape))
    data = import_traces(tmp_path / "t.npy", tmp_path / "data", plaintexts=plaintexts)
    attack = scared.CPAAttack(
        selection_function=scared_selection_function("fantomas"),
        model=scared.HammingWeight(),
        discriminant=scared.nansum,
    )
    attack.run(scared.Container(data.to_scared()))
    found = cipher.from_sbox_values(attack.scores.argmax(axis=0).astype(np.uint8))
    assert np.array_equal(found, key) == leaks
