"""The user's own files, the cache, and what an image knows about itself."""

import json
import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest

from fantomlab._catalogue import sources
from fantomlab._core.errors import InputError
from fantomlab._firmware.build import harness, load, recipe, search, units
from fantomlab._firmware.build.load import list_targets, load_target
from fantomlab._target.boards import FLASH_BASE, RAM_BASE
from fantomlab._target.formats import read_elf, write_hex
from fantomlab._target.signature import block_cipher
from support import ROOT, require_program
from support.scope_targets import MASKED_XOR, XOR, boot, build, random_job, run

both_toolchains = pytest.mark.parametrize("toolchain", ["zig", "gcc"])

WITH_HEADER = """#include <assert.h>
#include <string.h>
#include "constant.h"
void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])
{
    int unused;
    uint8_t copy[64] = {0};
    memcpy(copy, in, 16 + (key[0] & 1));
    memmove(copy + 1, copy, 16);
    assert(memcmp(copy + 1, in, 16) == 0);
    memset(out, CONSTANT + strlen(__FILE__) * 0, 16);
}
"""
OTHER_SIZES = """#define TARGET_BLOCK_SIZE 41
#define TARGET_KEY_SIZE (10u)
#define TARGET_TWEAK_SIZE 3
#include "fantomlab.h"
void target_encrypt_masked(uint8_t out[SHARES][41], const uint8_t in[SHARES][41],
                           const uint8_t key[SHARES][10], const uint8_t tweak[3])
{
    for (int share = 0; share < SHARES; share++)
        for (int i = 0; i < 41; i++)
            out[share][i] = in[share][i] ^ key[share][i % 10] ^ (share ? 0 : tweak[i % 3]);
}
"""
PERMUTATION = """#define TARGET_KEY_SIZE 0
void target_encrypt(uint8_t *out, const uint8_t *in)
{ for (int i = 0; i < 16; i++) out[i] = ~in[i]; }
"""
INLINED = """static inline __attribute__((always_inline)) unsigned inner(const volatile unsigned *x)
{
    return x[0] * x[1];
}
static inline __attribute__((always_inline)) unsigned outer(const volatile unsigned *x)
{
    return inner(x) ^ inner(x + 2) >> 3;
}
void target_encrypt(unsigned *out, const unsigned *in)
{
    *out = outer(in);
}
"""
NESTED_FRAMES = """
#define FRAME volatile char big[1500]; big[i] = 1
__attribute__((noinline)) static int c(int i) { FRAME; return big[0]; }
__attribute__((noinline)) static int b(int i) { FRAME; return c(i) + big[0]; }
void target_encrypt(uint8_t *out) { int i = *out; FRAME; *out = b(i) + big[0]; }
"""
BARE_SCRIPT = "SECTIONS { .text 0x08000000 : { *(.vectors) *(.text*) } /DISCARD/ : { *(.ARM.e*) } }"
BARE = """
void reset(void) { for (;;) target_encrypt((unsigned *)0x20000000, (unsigned *)0x20000010); }
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20001000, reset};
"""


@both_toolchains
def test_a_file_may_use_libc_and_its_own_headers_which_the_cache_watches(
    tmp_path, toolchain, needs
):
    folder = tmp_path / "my ciphers é"
    folder.mkdir()
    for constant in (1, 2):
        (folder / "constant.h").write_text(f"#define CONSTANT {constant}\n")
        _, client = boot(build(folder, WITH_HEADER, toolchain=needs(toolchain)))
        assert run(client, random_job(client.signature)[0]).tolist() == [constant] * 16


@both_toolchains
def test_division_links_the_run_time_library(tmp_path, toolchain, needs):
    source = XOR.replace("in[i] ^ key[i]", "(in[i] * 0x100000000ull / (key[i] | 1)) >> 32")
    _, client = boot(build(tmp_path, source, board="stm32f0", toolchain=needs(toolchain)))
    job, block, key, _ = random_job(client.signature)
    assert np.array_equal(run(client, job), block // (key | 1))


@pytest.mark.parametrize("protocol", ["2.1", "1.1"])
def test_other_sizes(tmp_path, protocol):
    _, client = boot(build(tmp_path, OTHER_SIZES, shares=3, protocol=protocol))
    assert client.signature == block_cipher(41, 10, 3, shares=3)
    job, block, key, tweak = random_job(client.signature)
    assert np.array_equal(run(client, job), block ^ np.resize(key, 41) ^ np.resize(tweak, 41))


def test_frames_side_by_side_share_the_stack(tmp_path):
    source = NESTED_FRAMES.replace("c(i) + big", "big").replace("b(i) +", "b(i) + c(i) +")
    _, client = boot(build(tmp_path, source, board="stm32f0"))
    assert run(client, random_job(client.signature)[0])[0] == 3


def test_an_unknown_cipher_is_refused(tmp_path):
    with pytest.raises(InputError, match="fantomaz"):
        build(tmp_path, XOR, cipher="fantomaz")


def test_a_permutation_has_no_key(tmp_path):
    _, client = boot(build(tmp_path, PERMUTATION))
    job, block, _, _ = random_job(client.signature)
    assert np.array_equal(run(client, job), ~block)


def test_a_file_may_fix_its_own_share_count(tmp_path):
    assert build(tmp_path, "#define SHARES 3\n" + MASKED_XOR).signature.shares == 3
    with pytest.raises(InputError, match="defines SHARES as 3 itself"):
        load_target(tmp_path / "target.c", shares=4)


@both_toolchains
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (XOR.replace("key[i];", "kye[i];"), r"target\.c:5:\d+: error: .*kye"),
        ('#include "absent.h"\n', r"absent\.h"),
        ("", "defines neither"),
        ("void missing(void); void target_encrypt(void) { missing(); }", "undefined.*missing"),
        ("#define TARGET_BLOCK_SIZE 1025\n" + XOR, "from 1 to 1024"),
        ("const char big[20000] = {1};" + XOR.replace("key[i];", "big[in[i]];"), "16 KB of flash"),
        ("char big[5000];" + XOR.replace("key[i];", "big[in[i]]++;"), "4 KB of RAM"),
        (XOR.replace("{", "{ volatile char big[5000]; big[in[0]] = 1;", 1), "4 KB of RAM"),
        (NESTED_FRAMES, "4 KB of RAM"),
    ],
    ids=range(9),
)
def test_a_file_that_does_not_build_gets_one_clear_line(
    tmp_path, toolchain, needs, source, message
):
    with pytest.raises(InputError, match=message) as caught:
        build(tmp_path, source, board="stm32f0", toolchain=needs(toolchain))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("fantomas/tabel", {}, r"did you mean fantomas/table\?"),
        ("", {}, "unknown target"),
        ("absent.c", {}, "does not exist"),
        ("fantomas/table", {"shares": 2}, "not masked"),
        ("fantomas/masked", {"shares": 1}, "from 2 to 128"),
        ("fantomas/masked", {"shares": 129}, "from 2 to 128"),
        ("fantomas/masked", {"shares": 2.5}, "whole number"),
        ("fantomas/table", {"cipher": "aes128"}, "leave cipher out"),
        ("fantomas/table", {"board": "host"}, "board must be"),
        ("fantomas/table", {"core": "m7"}, "core must be"),
        ("fantomas/table", {"opt": "fast"}, "opt must be"),
        ("fantomas/table", {"toolchain": "icc"}, "one of zig, gcc"),
    ],
)
def test_bad_options(target, options, message):
    with pytest.raises(InputError, match=message):
        load_target(target, **options)


@both_toolchains
def test_flash_is_the_same_from_any_folder(tmp_path, monkeypatch, toolchain, needs):
    source = XOR.replace("key[i];", "__FILE__[key[i] & 7];")
    first = load_target("fantomas/ct", toolchain=needs(toolchain))
    own = build(tmp_path, source, toolchain=toolchain)
    copy = shutil.copytree(ROOT / "firmware", tmp_path / "else where" / "firmware")
    for module in (sources, harness, recipe, search, units):
        monkeypatch.setattr(module, "resource", lambda name: copy)
    monkeypatch.setenv("FANTOMLAB_CACHE", str(tmp_path / "cache"))
    second = load_target("fantomas/ct", toolchain=toolchain)
    assert second.elf.is_relative_to(tmp_path)
    assert (second.sha256, second.provenance) == (first.sha256, first.provenance)
    assert "/" not in json.dumps(second.provenance).replace("fantomas/ct", "")
    assert build(copy.parent, source, toolchain=toolchain).flash == own.flash

    shutil.copy(copy / "ciphers/fantomas/ct.c", copy / "ciphers/fantomas/new.c")
    assert "fantomas/new" in list_targets()


def test_processes_may_build_at_once_and_a_damaged_cache_heals(tmp_path, monkeypatch):
    monkeypatch.setenv("FANTOMLAB_CACHE", str(tmp_path))
    command = [sys.executable, "-m", "fantomlab", "build", "fantomas/table", "--json", "--out"]
    processes = [
        subprocess.Popen([*command, tmp_path / name], stdout=subprocess.PIPE) for name in "abc"
    ]
    (digest,) = {json.loads(process.communicate()[0])["sha256"] for process in processes}
    image = load_target("fantomas/table")
    for path in (image.elf, image.hex):
        os.truncate(path, 300)
    again = load_target("fantomas/table")
    assert again.sha256 == load_target(again.hex).sha256 == load_target(again.elf).sha256 == digest


def test_built_files_are_recognised_again(cli, tmp_path):
    options = {"board": "stm32f0", "shares": 3, "protocol": "1.1"}
    arguments = [part for name, value in options.items() for part in (f"--{name}", value)]
    written = cli("build", "fantomas/masked", "--out", tmp_path / "new", "--json", *arguments).json
    original = load_target("fantomas/masked", **options)
    for kind in ("elf", "hex"):
        image = load_target(written[kind])
        for name in (
            "name",
            "cipher",
            "board",
            "core",
            "has_harness",
            "sha256",
            "protocol",
            "stack_limit",
        ):
            assert getattr(image, name) == getattr(original, name)
        for name in ("harness_job", "harness_output"):
            assert image.symbols[name] == original.symbols[name]
        with pytest.raises(InputError, match="built for stm32f0"):
            load_target(written[kind], board="stm32f4")
    assert "fantomas/masked" in cli("list", "--json").json["targets"]


def vectors(stack, entry=FLASH_BASE + 9):
    return write_hex(stack.to_bytes(4, "little") + entry.to_bytes(4, "little") + bytes(8))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.elf", b"", "not a readable ELF"),
        ("a.hex", b"", "end record is missing"),
        ("a.hex", b"hello\n", "line 1 is not"),
        ("a.hex", b":00000001FF\n", "no code"),
        ("a.hex", b":0100000001FF\n:00000001FF\n", "checksum"),
        ("a.hex", b":0100000001FE\n:00000001FF\n", "outside a board's flash"),
        ("a.hex", vectors(RAM_BASE + 0x400, 0), "no vector table"),
        ("a.hex", vectors(RAM_BASE + 0x20000), "try board stm32f4"),
    ],
    ids=range(8),
)
def test_a_file_that_is_not_firmware_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_target(tmp_path / name)


def test_a_damaged_elf_is_refused_or_still_the_same_program(tmp_path):
    image, draw, path = load_target("fantomas/table"), random.Random(0), tmp_path / "damaged.elf"
    refused = 0
    for attempt in range(60):
        content = bytearray(image.elf_content)
        if attempt % 4:
            for _ in range(6):
                content[draw.randrange(-3000, 150)] = draw.randrange(256)
        else:
            del content[draw.randrange(len(content)) :]
        path.write_bytes(content)
        try:
            damaged = load_target(path)
        except InputError:
            refused += 1
        else:
            assert damaged.flash == image.flash
            assert damaged.locate(min(image.round_marks)).function
    assert refused >= 15


def test_flash_equals_what_objcopy_extracts(tmp_path):
    image = build(
        tmp_path, "char initialised[] = {1, 2};" + XOR.replace("key[i];", "initialised[i & 1]++;")
    )
    command = [
        require_program("arm-none-eabi-objcopy"),
        "-O",
        "binary",
        image.elf,
        tmp_path / "bin",
    ]
    subprocess.run(command, check=True)
    assert read_elf(image.elf_content).flash == (tmp_path / "bin").read_bytes()


def assert_inlining_is_seen(image, source):
    start = image.symbols["target_encrypt"]
    places = [image.locate(address) for address in range(start, start + 16, 2)]
    inner = next(place for place in places if place.function == "inner")
    assert (inner.file, inner.line, inner.text()) == (source.as_posix(), 3, "return x[0] * x[1];")
    callers = [(site.function, site.line) for site in inner.callers]
    assert callers == [("outer", 7), ("target_encrypt", 11)]
    assert str(inner).startswith(f"inner ({source.as_posix()}:3), inlined in outer (")


@both_toolchains
def test_lines_are_found_through_inlining(tmp_path, toolchain, needs):
    assert_inlining_is_seen(
        build(tmp_path, INLINED, toolchain=needs(toolchain)), tmp_path / "target.c"
    )


@pytest.mark.parametrize("debug", ["-gdwarf-5", "-gdwarf-3", "-g0"])
@both_toolchains
def test_a_foreign_elf_with_other_debug_information(tmp_path, toolchain, needs, debug):
    (tmp_path / "bare.c").write_text(INLINED + BARE)
    (tmp_path / "bare.ld").write_text(BARE_SCRIPT)
    tools = load.find_toolchain(needs(toolchain), "m4")
    flags = [*tools.flags, "-O2", "-ffunction-sections", debug]
    subprocess.run([*tools.compiler, *flags, "-c", "bare.c"], cwd=tmp_path, check=True)
    linker = [part for part in tools.linkers[0] if "gc-sections" not in part]
    subprocess.run([*linker, "-T", "bare.ld", "bare.o", "-o", "bare.elf"], cwd=tmp_path, check=True)
    image = load_target(tmp_path / "bare.elf")
    assert (image.has_harness, image.stack_limit) == (False, RAM_BASE)
    if debug == "-g0":
        place = image.locate(image.symbols["target_encrypt"] + 2)
        assert (str(place), place.line, place.text()) == ("target_encrypt", None, None)
    else:
        assert_inlining_is_seen(image, tmp_path / "bare.c")


@both_toolchains
def test_every_instruction_of_a_shipped_target_has_a_line(toolchain, needs):
    image = load_target("fantomas/ct", toolchain=needs(toolchain))
    start = image.symbols["target_encrypt"]
    for place in map(image.locate, range(start, start + 1000, 2)):
        assert place.file.startswith("firmware/ciphers/fantomas/")
        assert place.text()
