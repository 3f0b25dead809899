"""The build cache stays bounded, and removes nothing but its own unused entries."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import fantomlab
from fantomlab._catalogue import generate
from fantomlab._core import FantomlabError, cache, cache_folder, cached, store
from fantomlab._firmware import load_target

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FANTOMLAB_CACHE", str(tmp_path))


def name(number):
    return f"{number:032x}.object"


def age(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def test_old_entries_go_unless_they_were_used_since():
    image = load_target("fantomas/table")
    unused = [image.hex, generate("fantomas/unmasked", shares=1, core="m4")]
    cached(name(1), lambda: b"used")
    foreign = [cache_folder() / file for file in ("0" * 32 + ".jpg", "board.elf", "my-cipher.c")]
    for path in foreign:
        path.write_text("mine")
    for path in cache_folder().iterdir():
        age(path, 31)
    assert cached(name(1), lambda: b"again") == b"used"
    load_target("fantomas/table")
    new = store(name(2), b"new")
    assert set(cache_folder().iterdir()) == {image.elf, cache_folder() / name(1), new, *foreign}
    assert not any(path.exists() for path in unused)


def test_the_least_recently_used_make_room_but_never_those_in_use(monkeypatch):
    for number in range(1, 6):
        age(store(name(number), bytes(100)), number)
    monkeypatch.setattr(cache, "_MOST_BYTES", 300)
    store(name(0), bytes(100))
    assert sorted(path.name for path in cache_folder().iterdir()) == [name(0), name(1), name(2)]
    store(name(9), bytes(1000))
    assert sorted(path.name for path in cache_folder().iterdir()) == [name(0), name(9)]


def test_entries_may_vanish_while_others_read_and_prune():
    def use(number):
        content = cached(name(number), lambda: bytes([number]))
        with suppress(FileNotFoundError):
            age(cache_folder() / name(number), 31)
        return content

    numbers = [number % 7 for number in range(400)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(use, numbers)
    assert b"".join(found) == bytes(numbers)


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path, monkeypatch):
    (cache_folder() / name(1)).mkdir()
    with pytest.raises(FantomlabError, match="set FANTOMLAB_CACHE"):
        store(name(1), b"new")
    (tmp_path / "file").touch()
    monkeypatch.setenv("FANTOMLAB_CACHE", str(tmp_path / "file"))
    with pytest.raises(FantomlabError, match="set FANTOMLAB_CACHE"):
        load_target("fantomas/table")


def test_so_does_zigs_own(tmp_path, monkeypatch):
    (tmp_path / "zig").touch()
    monkeypatch.delenv("ZIG_GLOBAL_CACHE_DIR", raising=False)
    with pytest.raises(FantomlabError, match="set FANTOMLAB_CACHE"):
        fantomlab.timing("fantomas/ct", board="host", progress=False)


@pytest.mark.parametrize("theirs", [b"ours", b"damaged"])
def test_an_entry_that_windows_holds_open_serves_if_it_is_the_same(monkeypatch, theirs):
    def beaten_to_it(draft, path):
        path.write_bytes(theirs)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr("pathlib.Path.replace", beaten_to_it)
    if theirs == b"ours":
        assert store(name(1), b"ours").read_bytes() == b"ours"
    else:
        with pytest.raises(FantomlabError, match="Access is denied"):
            store(name(1), b"ours")
    assert [path.name for path in cache_folder().iterdir()] == [name(1)]
