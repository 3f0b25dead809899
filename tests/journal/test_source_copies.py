"""A record keeps the sources as they were, and leaves the user's files alone."""

import shutil
from pathlib import Path

import pytest

import fantomlab
from fantomlab import InputError
from fantomlab._firmware import load_target
from support.records import LEAKY, LOOKUP, QUIET, synthetic
from support.targets import need_toolchain

FILES = {
    "src/own.c": '#include "../inc/it is é.h"\n#include <stdint.h>\n#include <near.h>\n'
    '__asm__(".include \\"parts/one.inc\\"");\n',
    "inc/it is é.h": LEAKY.read_text(),
    "src/near.h": "/* near */\n",
    "src/parts/one.inc": '.include "parts/two.inc"\n',
    "src/parts/two.inc": '.pushsection .rodata.bytes\n.incbin "bytes.bin"\n.popsection\n',
    "src/bytes.bin": "abcd",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in files}


def test_a_moved_record_shows_its_lines_and_runs_again(tmp_path, cli):
    write(tmp_path / "code", FILES | {"src/unused.h": ""})
    flags = ("--traces", 300, "--quiet", "--json")
    first = cli("assess", tmp_path / "code/src/own.c", "--out", tmp_path / "a", *flags)
    moved = Path(shutil.move(tmp_path / "a", tmp_path / "elsewhere"))
    assert tree(moved / "sources") == FILES

    write(tmp_path / "code", {"inc/it is é.h": "\n" * 40})
    loaded = fantomlab.load(moved)
    assert loaded.to_json() == first.json
    assert loaded.report == moved / "report.html"
    assert loaded.record.command.startswith(f"fantomlab assess {tmp_path}")
    assert all(leak.text() == leak.source for leak in loaded.leaks)
    assert "unmasked = out[0][0] ^ out[1][0]" in " ".join(leak.text() for leak in loaded.leaks)
    assert {loaded.record.paths[leak.file] for leak in loaded.leaks} == {"inc/it is é.h"}

    # The original comes first: a pass of the old code must not stand for the new.
    assert cli("assess", moved / "plan.toml", "--out", tmp_path / "b").status == 2
    again = fantomlab.assess(moved / "plan-from-copy.toml", progress=False)
    assert again.provenance["image"] == loaded.provenance["image"]
    assert (again.runs[0].power.t == loaded.runs[0].power.t).all()
    shutil.rmtree(tmp_path / "code")
    gone = cli("assess", moved / "plan.toml", "--out", moved, "--overwrite", *flags)
    assert gone.json["max_abs_t"] == first.json["max_abs_t"]
    assert "the record's copy" in gone.err
    assert tree(moved / "sources") == FILES


@pytest.mark.parametrize("toolchain", ["zig", "gcc"])
def test_sources_are_kept_as_the_build_read_them(tmp_path, toolchain):
    need_toolchain(toolchain)
    files = {"own.c": '#include <stddef.h>\n#include "body.h"\n', "body.h": LOOKUP}
    write(tmp_path, files)
    result = fantomlab.timing(tmp_path / "own.c", measurements=100, toolchain=toolchain, **QUIET)
    text = str(result)
    write(tmp_path, {"body.h": "edited\n" * 9})
    loaded = fantomlab.load(result.save(tmp_path / "kept"))
    assert tree(tmp_path / "kept" / "sources") == files
    assert "table[in[0] ^ key[0]]" in text
    assert str(loaded) == text
    assert "edited" not in (tmp_path / "kept" / "result.json").read_text()


def test_an_elf_is_kept_with_the_sources_that_its_leaks_name(tmp_path):
    write(tmp_path, {"code/own.c": LOOKUP})
    elf = shutil.copy(load_target(tmp_path / "code/own.c").elf, tmp_path / "own.elf")
    fantomlab.timing(elf, measurements=100, **QUIET).save(tmp_path / "kept")
    copy = tmp_path / "kept" / "sources"
    assert sorted(path.name for path in copy.iterdir()) == ["own.c", "own.elf"]
    assert (copy / "own.elf").read_bytes() == elf.read_bytes()


def test_a_loaded_site_never_reads_the_disk(tmp_path):
    write(tmp_path, {"own.c": LOOKUP})
    elf = load_target(tmp_path / "own.c").elf
    (tmp_path / "own.c").unlink()
    fantomlab.timing(elf, measurements=100, **QUIET).save(tmp_path / "kept")
    write(tmp_path, {"own.c": "private\n" * 9})
    loaded = fantomlab.load(tmp_path / "kept")
    assert loaded.secrets.uses[0].file.endswith("own.c")
    assert "private" not in str(loaded) + str(loaded.to_json())


def test_the_users_own_files_stay(tmp_path):
    own = {"sources/own.c": LOOKUP, "sources/notes.txt": "mine", "curves.zip": "mine"}
    write(tmp_path, own)
    result = fantomlab.cost(tmp_path / "sources/own.c")
    for _ in range(2):
        result.save(tmp_path, overwrite=True)
    assert [path.name for path in sorted(tmp_path.glob("sources*"))] == ["sources", "sources-2"]
    own["sources-2/own.c"] = "edited in the copy"
    write(tmp_path, own)
    result.save(tmp_path, overwrite=True)
    assert {name: (tmp_path / name).read_text() for name in own} == own
    assert tree(tmp_path / "sources-3") == {"own.c": LOOKUP}
    assert list(fantomlab.load(tmp_path).record.sources.values()) == [LOOKUP]


def test_a_foreign_record_json_stays(tmp_path):
    write(tmp_path, {"record.json": '{"album": 1}'})
    with pytest.raises(InputError, match="never overwritten"):
        fantomlab.tvla(synthetic()).save(tmp_path, overwrite=True)
    assert (tmp_path / "record.json").read_text() == '{"album": 1}'


def test_a_note_needs_a_record(tmp_path):
    with pytest.raises(InputError, match="give out"):
        fantomlab.assess(LEAKY, note="lost")
    result = fantomlab.assess(LEAKY, traces=300, out=tmp_path, note="kept", **QUIET)
    assert result.record.notes == fantomlab.load(tmp_path).record.notes
    assert fantomlab.runs(tmp_path)[0].note == "kept"
