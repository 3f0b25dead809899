"""The shipped circuits as targets, from the command line to a verdict."""

import json
import re
import runpy

import numpy as np
import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._firmware.build.load import list_targets
from fantomlab._masking.library import circuit_names
from fantomlab.ciphers import cipher_names
from support import ROOT
from support.generated import QUIET
from support.variants import EVERYTHING

PRIMITIVES = json.loads((ROOT / "tests/vectors/primitives.json").read_text())["primitives"]
TORNADO = [name for name in PRIMITIVES if name not in ("present80", "aes_sbox")]
VARIANTS = ("masked", "hardened", "unmasked", "hardened-x8", "unmasked-x8")
SAMPLE = ("ascon_p12/hardened", "present80/hardened", "gimli/unmasked", "clyde128/hardened-x8")
ALL = [f"{name}/{variant}" for name in PRIMITIVES if name != "aes_sbox" for variant in VARIANTS]


def encrypts_its_vectors(cli, target):
    vectors = PRIMITIVES[target.partition("/")[0]]["vectors"]
    lanes = (vectors * 8)[:8] if target.endswith("-x8") else vectors[-1:]
    block, key, tweak, output = (
        "".join(lane.get(field) or "" for lane in lanes)
        for field in ("input", "key", "tweak", "output")
    )
    options = ["--key", key] * bool(key) + ["--tweak", tweak] * bool(tweak)
    return cli("encrypt", target, "--block", block, *options, "--json").json["output"] == output


@pytest.mark.parametrize("name", [*TORNADO, "present80"])
def test_a_circuit_encrypts_from_the_command_line(cli, name):
    assert encrypts_its_vectors(cli, name)


@pytest.mark.parametrize(
    "target", ALL if EVERYTHING else [*(f"{name}/masked" for name in list(TORNADO)[::2]), *SAMPLE]
)
def test_a_target_passes_its_vectors_on_the_emulated_board(cli, target):
    assert encrypts_its_vectors(cli, target)


def test_every_primitive_has_every_variant():
    assert len(TORNADO) == 11
    assert set(ALL) <= set(list_targets())


def test_a_permutation_is_assessed_without_a_key():
    options = {"traces": 2000, **QUIET}
    portable = fantomlab.assess("ascon_p12/masked", **options)
    assert (portable.verdict, portable.attack) == ("leak", None)
    hardened = fantomlab.assess("ascon_p12/hardened", **options)
    assert hardened.verdict == "no-leak-found"
    assert all(run.name.startswith("fixed-vs-random,") for run in hardened.runs)
    with pytest.raises(InputError, match="takes no key"):
        fantomlab.assess("ascon_p12/masked", inputs="fixed-vs-random-key", **options)


def test_a_dataset_keeps_a_circuit_as_its_cipher(tmp_path, cli):
    data = fantomlab.record("clyde128/masked", tmp_path / "data", traces=200, progress=False)
    assert data.cipher == "clyde128"
    with pytest.raises(InputError, match="known only as a circuit"):
        fantomlab.cpa(data)
    cli("export", tmp_path / "data", "--out", tmp_path / "data.npz")
    cli("import", tmp_path / "data.npz", "--out", tmp_path / "again")
    again = fantomlab.open_dataset(tmp_path / "again")
    assert (again.cipher, again.provenance["wrong_ciphertexts"]) == ("clyde128", 0)
    assert np.array_equal(again.ciphertexts[:], data.ciphertexts[:])


def test_a_wrong_implementation_of_a_circuit_is_caught(tmp_path):
    source = fantomlab.masking.emit_c("xoodoo")
    (tmp_path / "own.c").write_text(source)
    with pytest.raises(fantomlab.FantomlabError, match="gimli"):
        fantomlab.assess(tmp_path / "own.c", cipher="gimli", traces=1000, **QUIET)


def test_the_core_names_no_plug_in():
    names = "|".join(set(circuit_names()) - set(cipher_names()))
    for path in (ROOT / "src").rglob("*.py"):
        if not {"circuits", "ciphers"} & set(path.relative_to(ROOT).parts):
            assert not re.search(rf"(import|[\"'])[ ._a-z]*\b_?({names})\b", path.read_text()), path


def test_the_script_marks_a_cell_that_is_not_faster():
    script = runpy.run_path(ROOT / "analysis" / "rivals.py")
    script["PUBLISHED"]["word-sliced"] = {"rng-fast": {"clyde128": [100, 15_380]}}
    _, (name, generator, unmasked, masked) = script["tornado"]("word-sliced")
    assert (name, generator) == ("`clyde128`", "fast")
    assert re.fullmatch(r"\*\*[\d.k]+\*\* / 100", unmasked)
    assert re.fullmatch(r"[\d.]+k / 15.4k", masked)
