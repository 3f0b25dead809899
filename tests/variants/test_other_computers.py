"""Host code is compiled and linked for macOS and Windows as it would be there. None of it runs."""

import pefile
import pytest
from macholib.mach_o import LC_CODE_SIGNATURE
from macholib.MachO import MachO
from macholib.SymbolTable import SymbolTable

from fantomlab._catalogue.sources import host_only_sources, shipped_sources
from fantomlab._firmware.build.harness import harness_macros
from fantomlab._firmware.host.build import Computer, HostBuild
from fantomlab._firmware.host.extensions import EXTENSIONS, units
from fantomlab._target import block_cipher
from support.targets import write_target
from support.variants import EVERYTHING

COMPUTERS = [
    Computer("aarch64", "darwin"),
    Computer("x86_64", "darwin"),
    Computer("x86_64", "win32"),
]
SOURCES = shipped_sources() | host_only_sources()
BINDING = {
    f"binding_{name}"
    for name in ("features", "generator", "words_drawn", "each_block", "count_cycles")
}
MODES = {"target_cbc_encrypt", "target_cbc_decrypt", "target_ctr"}
OWN_CODE = """
    volatile uint8_t large[20000]; /* Windows probes such a frame, by a call. */
    unsigned __int128 a, b;
    memcpy(&a, in, 16), memcpy(&b, key, 16);
    ROUND_MARK();
    large[in[0]] = a / (b | 1);
    memset(out, large[in[0]], key[0] % 16);
"""


def name_of(computer):
    return f"{computer.machine}-{computer.system}"


def shipped_targets(machine):
    """One for each file that is no part of `fastest`, and one of each generator of C."""
    parts = {path for path, _ in units(SOURCES["fantomas/fastest"], machine)}
    foreign = {name for table in EXTENSIONS.values() for name in table} - {*EXTENSIONS[machine]}
    files = {source.path: name for name, source in reversed(SOURCES.items())}
    names = [name for path, name in files.items() if path not in parts and path.stem not in foreign]
    return [*names, "present80/masked", "present80/fg-parallel"]


def build(target, computer, *, library):
    options = {"shares": None, "toolchain": "zig", "opt": "2"}
    return HostBuild(target, **options, library=library, computer=computer)


def read(content, computer, path):
    """The processor that a library or a program is for, and the names that it exports."""
    if computer.system == "win32":
        binary = pefile.PE(data=content)
        entries = getattr(getattr(binary, "DIRECTORY_ENTRY_EXPORT", None), "symbols", ())
        machine = {0x8664: "x86_64"}[binary.FILE_HEADER.Machine]
        return machine, {entry.name.decode() for entry in entries}
    path.write_bytes(content)
    binary = MachO(path)
    (header,) = binary.headers
    machine = {0x1000007: "x86_64", 0x100000C: "aarch64"}[header.header.cputype]
    # Apple Silicon runs nothing that is not signed.
    commands = [command.cmd for command, _, _ in header.commands]
    assert machine != "aarch64" or LC_CODE_SIGNATURE in commands
    return machine, {name.decode()[1:] for _, name in SymbolTable(binary).extdefsyms}


@pytest.mark.parametrize("computer", COMPUTERS, ids=name_of)
def test_shipped_code_links_and_exports_what_the_lab_loads(computer, tmp_path):
    def exports(target):
        content = build(target, computer, library=True).link("host/binding/binding.c")
        machine, names = read(content, computer, tmp_path / "library")
        assert machine == computer.machine
        return names

    wanted = {"target_encrypt", "target_decrypt", "target_find_key", *MODES, *BINDING}
    assert wanted <= exports("fantomas/fastest")

    targets = shipped_targets(computer.machine)
    for target in targets if EVERYTHING else targets[COMPUTERS.index(computer) :: len(COMPUTERS)]:
        found = exports(target)
        assert found >= BINDING, target
        assert len(found & {"target_encrypt", "target_encrypt_masked"}) == 1, target


def test_a_first_build_on_a_mac_waits_for_no_run_time_library(tmp_path, monkeypatch):
    monkeypatch.setenv("ZIG_GLOBAL_CACHE_DIR", str(tmp_path / "zig"))
    own = write_target(tmp_path, "out[0] = in[0] ^ key[0];")
    build(own, COMPUTERS[0], library=True).link("host/binding/binding.c")
    assert (tmp_path / "zig").is_dir()
    assert not list((tmp_path / "zig").rglob("*.a"))


@pytest.mark.parametrize("computer", COMPUTERS, ids=name_of)
def test_a_users_file_builds_as_a_library_and_with_the_timing_driver(computer, tmp_path):
    own = write_target(tmp_path, OWN_CODE, before='#include <string.h>\n#include "fantomlab.h"')
    macros = harness_macros(block_cipher(16, 16, 0, 1))
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    library, program = (build(own, computer, library=each) for each in (True, False))
    if computer.system == "win32" and not EVERYTHING:
        # Linking these would have zig build the C library of Windows, which takes minutes.
        driver = [*program._compiler, "-I.", *flags, "timing/host_driver.c"]
        for command in (*library._commands, driver):
            program._run([*command, "-c", "-o", str(tmp_path / "unit.o")])
            assert (tmp_path / "unit.o").read_bytes()[:2] == (0x8664).to_bytes(2, "little")
        return
    _, names = read(library.link("host/binding/binding.c"), computer, tmp_path / "library")
    assert names >= {"target_encrypt", *BINDING}
    content = program.link("timing/host_driver.c", *flags)
    assert read(content, computer, tmp_path / "program")[0] == computer.machine
