"""Machines that grant little: no writable folder, or little address space."""

import os
import runpy
import subprocess
import sys

import numba
import pytest

from fantomlab._core import cached_kernel, kernels
from fantomlab.cli import _memory

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

# Limits the process to what it has and ROOM more, after running PREPARATION.
LIMITED = """
import resource, sys
from pathlib import Path
from fantomlab.cli import _memory, main
{preparation}
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + ({room} << 20),) * 2)
sys.exit(main(sys.argv[1:]))
"""
UNCHECKED = "_memory._ALL_LIBRARIES = 1\n"
LOADED = UNCHECKED + "main(sys.argv[1:])\n"


def limited(room, *arguments, preparation=""):
    program = LIMITED.format(room=room, preparation=preparation)
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@on_linux
@pytest.mark.parametrize(
    ("room", "preparation", "cause"),
    [
        (130, "", "the libraries"),
        (10, UNCHECKED, ""),
        (100, UNCHECKED + "import fantomlab._assessment.inspect.cost", ""),
        (100, LOADED, "Unicorn"),
    ],
    ids=["start", "numpy", "llvm", "unicorn"],
)
def test_too_little_address_space_gets_one_line(room, preparation, cause):
    done = limited(room, "cost", "fantomas/table", preparation=preparation)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "ulimit -v" in done.stderr
    assert cause in done.stderr


@on_linux
def test_the_emulator_runs_in_one_gigabyte():
    assert limited(1000, "cost", "fantomas/table").returncode == 0


@pytest.mark.parametrize("room", [False, True])
def test_another_error_is_blamed_on_memory_only_if_there_is_none(cli, monkeypatch, room):
    def fail():
        monkeypatch.setattr(_memory, "has_room", lambda size: room)
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("fantomlab._firmware.list_targets", fail)
    if room:
        with pytest.raises(RuntimeError):
            cli("list")
    else:
        assert "out of memory: can't start new thread" in cli("list").err


def define(folder, digest, blank_lines=0):
    source = "\n" * blank_lines + "def twice(x): return 2 * x\ndef twice_more(x): return 4 * x\n"
    (folder / "module.py").write_text(source)
    functions = runpy.run_path(str(folder / "module.py"), run_name="__main__")
    return [cached_kernel(functions[name], digest) for name in ("twice", "twice_more")]


def test_the_entries_of_edited_kernels_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    for digest, blank_lines in (("aaaa", 0), ("bbbb", 0), ("bbbb", 5)):
        assert [kernel(1) for kernel in define(tmp_path, digest, blank_lines)] == [2, 4]
    kept = sorted(path.name.split(".")[1] for path in tmp_path.rglob("*.nb[ic]"))
    assert kept == 2 * ["twice_bbbb-6"] + 2 * ["twice_more_bbbb-7"]


@on_linux
def test_kernels_run_without_a_folder_for_their_cache(tmp_path, monkeypatch, caplog):
    # Files in the folders' places, since permissions do not stop root.
    (tmp_path / "__pycache__").touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, os.devnull)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    kernels._notice_no_cache.cache_clear()
    assert [kernel(1) for kernel in define(tmp_path, "")] == [2, 4]
    assert caplog.text.count("set NUMBA_CACHE_DIR") == 1
