"""The released names exist, and calls to them bind as they did."""

import dataclasses
import importlib
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from compatibility.examples import RELEASED, broken_calls, released

import fantomlab

NAMES = [line for line in (RELEASED / "names.txt").read_text().splitlines() if line]
OBJECTS = released("objects.toml")


@pytest.mark.parametrize("line", NAMES, ids=lambda line: line.partition("(")[0])
def test_a_public_name(line):
    path, bracket, rest = line.partition("(")
    home, _, name = path.rpartition(".")
    module = importlib.import_module(home)
    assert name in module.__all__
    value = getattr(module, name)
    if bracket:
        assert broken_calls(bracket + rest, value) == []


@pytest.mark.parametrize("name", OBJECTS)
def test_attributes_and_methods(objects, name):
    value, description = objects[name], OBJECTS[name]
    for attribute in description.get("attributes", []):
        getattr(value, attribute)
    for method in description.get("methods", []):
        method_name, bracket, rest = method.partition("(")
        assert broken_calls(bracket + rest, getattr(value, method_name)) == [], method
    for special in description.get("special", []):
        assert hasattr(type(value), special)
    if fields := description.get("unpacks_as"):
        assert len(value) == len(fields)
        assert all(item is getattr(value, field) for item, field in zip(value, fields, strict=True))


@pytest.mark.parametrize(
    ("function", "breaks"),
    [
        (lambda a, b=1, *, c=2: None, False),
        (lambda a, b=1, new=0, *, newer=0, c=2: None, False),
        (lambda a, b=1, **options: None, False),
        (lambda a, b=1: None, True),
        (lambda a, **options: None, True),
        (lambda renamed, b=1, *, c=2: None, True),
        (lambda a, new=0, b=1, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, /, b=1, *, c=2: None, True),
        (lambda a, b=1, *, c=3: None, True),
        (lambda a, b, *, c=2: None, True),
        (lambda a, b=1, *, c=2, new: None, True),
    ],
)
def test_the_check_tells_additions_from_changes(function, breaks):
    assert bool(broken_calls("(a, b=1, *, c=2)", function)) == breaks


def test_public_classes_describe_what_functions_return(objects):
    for name, kind in {
        "Dataset": fantomlab.datasets.Dataset,
        "decide()": fantomlab.analysis.Decision,
        "tvla()": fantomlab.analysis.Decision,
        "get_cipher('aes128')": fantomlab.ciphers.Cipher,
        "Circuit": fantomlab.masking.Circuit,
        "Word": fantomlab.masking.Word,
        "prove()": fantomlab.masking.Proof,
        "criteria()": fantomlab.masking.Criteria,
    }.items():
        assert isinstance(objects[name], kind)
    assert issubclass(fantomlab.InputError, fantomlab.FantomlabError)
    assert issubclass(fantomlab.InputError, ValueError)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("assess()", "leak"),
        ("tvla()", "leak"),
        ("timing()", "leak"),
        ("decide()", "no-leak-found"),
        ("timing_test()", "inconclusive"),
    ],
)
def test_a_verdict_behaves_as_its_string(objects, name, text):
    verdict = objects[name].verdict
    assert isinstance(verdict, str)
    assert verdict == text
    assert verdict in {text}
    assert (str(verdict), f"{verdict}", f"{verdict:>15}") == (text, text, text.rjust(15))
    assert json.dumps(verdict) == json.dumps(objects[name].to_json()["verdict"]) == f'"{text}"'
    assert pickle.loads(pickle.dumps(verdict)) == text


def test_a_simulation_can_be_edited_and_analysed(objects):
    batch = objects["simulate()"]
    groups = batch.plaintexts[:, 0] & 1
    edited = dataclasses.replace(
        batch,
        traces=batch.traces[:, :9] + 100.0 * groups[:, None],
        lengths=np.full(len(batch), 9),
        groups=groups,
        keys=None,
        limits=None,
    )
    assert (edited.keys, edited.cipher, edited.seed) == (None, "fantomas", 1)
    assert np.array_equal(edited.plaintexts, batch.plaintexts)
    assert batch.groups is None
    assert fantomlab.tvla(edited).verdict == "leak"
    with pytest.raises(fantomlab.InputError, match="keys"):
        fantomlab.snr(edited)
    swapped = dataclasses.replace(batch, plaintexts=batch.ciphertexts, ciphertexts=batch.plaintexts)
    assert np.array_equal(swapped.plaintexts, batch.ciphertexts)
    fields = dataclasses.asdict(batch)
    for name in ("traces", "lengths", "plaintexts", "ciphertexts", "keys", "cycles"):
        assert np.array_equal(fields[name], getattr(batch, name))


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("explain()[]", "sample cycle address instruction function file line round terms causes"),
        ("assess().leaks[]", "file line function address instruction cause terms test samples t"),
    ],
)
def test_places_in_the_code_make_rows_of_a_table(objects, name, columns):
    place = objects[name]
    row = json.loads(json.dumps(dataclasses.asdict(place)))
    for column in columns.split():
        assert row[column] == getattr(place, column)
    moved = dataclasses.replace(place, file="other.c", line=7)
    assert (moved.file, moved.line, moved.address) == ("other.c", 7, place.address)
    assert "other.c:7" in str(moved)
    assert dataclasses.replace(place) == place != moved


def test_importing_and_help_do_not_load_numpy():
    program = (
        "import sys, fantomlab, fantomlab.cli\n"
        "assert fantomlab.cli.main(['--help']) == fantomlab.cli.main(['assess', '--help']) == 0\n"
        "assert 'numpy' not in sys.modules\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
