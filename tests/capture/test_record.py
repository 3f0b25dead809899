import os
import random
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fantomlab
from fantomlab._capture.emulated import bench
from fantomlab.ciphers import get_cipher
from support.targets import TARGETS, blocks, write_target

KEY = "00112233445566778899aabbccddeeff"


def record(target, out, **options):
    return fantomlab.record(target, out, **{"seed": 3, "progress": False} | options)


def assert_same(data, expected, count=None):
    count = len(expected) if count is None else count
    assert len(data) == count
    np.testing.assert_array_equal(data.lengths, expected.lengths[:count])
    np.testing.assert_array_equal(data.traces[:], expected.traces[:count][:, : data.samples])
    for name in ("plaintexts", "ciphertexts", "keys", "groups"):
        np.testing.assert_array_equal(getattr(data, name), getattr(expected, name)[:count])


def test_capture_stores_traces_inputs_and_provenance(tmp_path, cli):
    arguments = ("--inputs", "fixed-vs-random", "--traces", 300, "--key", KEY, "--json")
    shown = cli("capture", "fantomas/masked", *arguments, "--out", tmp_path / "data").json
    data = fantomlab.open_dataset(tmp_path / "data")
    assert (shown["traces"], shown["samples"]) == data.traces.shape == (300, data.cycles[0])
    np.testing.assert_array_equal(
        data.ciphertexts, get_cipher("fantomas").encrypt(data.plaintexts, KEY)
    )
    assert (data.source, data.key_shares.shape) == ("emulated", (300, 2, 16))
    assert data.provenance["schedule"]["seed"] == shown["seed"]
    again = fantomlab.simulate("fantomas/masked", data.plaintexts, KEY, seed=shown["seed"])
    np.testing.assert_array_equal(again.traces, data.traces[:])


@pytest.mark.parametrize("target", ["fantomas/masked", TARGETS / "everyday.c"])
def test_batch_size_and_threads_change_nothing(tmp_path, monkeypatch, target):
    options = {"traces": 700, "inputs": "fixed-vs-random", "jitter": 3, "drift": 2.0}
    expected = record(target, tmp_path / "a", threads=1, **options)
    monkeypatch.setattr(bench, "_MOST_TRACES", 37)
    assert_same(record(target, tmp_path / "b", threads=3, **options), expected)


def test_a_wrong_ciphertext_stops_the_capture(tmp_path):
    source = write_target(tmp_path, "out[0] = in[0] ^ key[0];")
    with pytest.raises(fantomlab.FantomlabError, match=r"own.c gave .* where aes128 gives"):
        record(source, tmp_path / "data", traces=10, cipher="aes128")


def test_overwriting_and_other_settings_are_refused(tmp_path, cli):
    command = ("capture", "fantomas/table", "--traces", 20, "--out", tmp_path / "data")
    assert cli(*command, "--seed", 1).status == 0
    assert "already exists" in cli(*command).err
    for option, value in {"--seed": 2, "--noise": 1, "--opt": 0, "--key": KEY}.items():
        refusal = cli(*command, "--resume", option, value)
        assert (refusal.status, "other settings" in refusal.err) == (2, True)
    assert cli(*command, "--resume", "--traces", 10).status == 2
    assert cli(*command, "--resume", "--traces", 30, "--json").json["traces"] == 30


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_killed_captures_resume_to_the_same_dataset(tmp_path):
    options = {"traces": 3000, "inputs": "fixed-vs-random"}
    expected = record(TARGETS / "everyday.c", tmp_path / "whole", **options)
    out = tmp_path / "killed"
    command = [sys.executable, Path(__file__).with_name("capture_process.py")]
    command += [TARGETS / "everyday.c", "--out", out, "--traces", "3000"]
    command += ["--inputs", "fixed-vs-random", "--seed", "3", "--resume"]
    delays, counts = random.Random(0), [0]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as parent:
        for sent in [signal.SIGKILL, signal.SIGKILL, signal.SIGINT] * 3:
            parent.stdin.write(b"\n")
            capture = int(parent.stdout.readline())
            while len(fantomlab.open_dataset(out)) == counts[-1]:
                assert not select.select([parent.stdout], [], [], 0.002)[0], "it ended by itself"
            time.sleep(delays.uniform(0, 0.02))
            os.kill(capture, sent)
            assert parent.stdout.readline() == b"ended\n"
            data = fantomlab.open_dataset(out)
            assert counts[-1] < len(data) < 3000
            assert_same(data, expected, len(data))
            counts.append(len(data))
        assert b"Traceback" not in parent.communicate()[1]
    assert_same(record(TARGETS / "everyday.c", out, resume=True, seed=None, **options), expected)


@pytest.mark.parametrize("name", ["fantomas", "fantomas/table", "fantomas/ct", "fantomas/masked"])
def test_encrypt(cli, name):
    shown = cli("encrypt", name, "--block", bytes(range(16)).hex(), "--key", KEY, "--json")
    assert shown.json == {"output": "10219a0486518afe60d262b883491356"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("encrypt", "fantomas/tabel", "--block", KEY), "did you mean fantomas/table"),
        (("encrypt", "fantomass", "--block", KEY), "unknown cipher"),
        (("encrypt", "fantomas/ct", "--block", KEY, "--key", "xyz"), "hex digits"),
        (("encrypt", "fantomas", "--block", KEY, "--key", "0011"), "16 bytes"),
        (("capture", "missing.c", "--traces", 1, "--out", "x"), "does not exist"),
        (("capture", "fantomas/ct", "--traces", 0, "--out", "x"), "traces must be"),
        (("capture", "fantomas/ct", "--traces", 1, "--out", "x", "--key", "1"), "hex digits"),
        (("capture", "fantomas/ct", "--traces", 1, "--out", "x", "--no-masks"), "not masked"),
        (("capture", "fantomas/ct", "--traces", 1, "--out", "x", "--weight", "alu"), "TERM="),
        (("capture", "fantomas/ct", "--traces", 1, "--out", "x", "--threads", 0), "threads"),
        (("tvla", "missing"), "missing"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, monkeypatch, cli, arguments, message):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("plaintexts", "key"),
    [(blocks(0), KEY), (blocks(3)[:, :15], KEY), (blocks(3), blocks(2)), (blocks(3) / 2, KEY)],
)
def test_simulate_checks_its_arrays(plaintexts, key):
    with pytest.raises(fantomlab.InputError):
        fantomlab.simulate("fantomas/table", plaintexts, key)
