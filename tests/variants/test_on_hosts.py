"""Host builds: under ASan and UBSan, NEON under QEMU, and GFNI on software models of it."""

import subprocess
from itertools import cycle
from pathlib import Path

import pytest

from fantomlab import InputError
from fantomlab._catalogue.sources import LS_DESIGNS, host_only_sources, shipped_sources
from fantomlab._firmware.build.toolchains import find_toolchain
from fantomlab._firmware.build.units import STRICT
from fantomlab._firmware.host.extensions import EXTENSIONS, MACHINE, units
from fantomlab.firmware import HostCipher
from support import ROOT, require_program, unavailable
from support.variants import EVERYTHING, FOLDER, cases, search_cases

SOURCES = shipped_sources() | host_only_sources()
VARIANTS = [name.split("/")[1] for name in SOURCES if name.startswith("fantomas/")]
FOREIGN = {name for table in EXTENSIONS.values() for name in table} - set(
    EXTENSIONS.get(MACHINE, ())
)
NATIVE = [name for name in VARIANTS if name not in FOREIGN and name != "gfni-x64"]
BITSLICED = ("ssse3-x128", "avx2-x256")
SEARCHERS = ("ssse3-x16", "avx2-x32", "gfni-x64", "neon-x16", "fastest", *BITSLICED)
# Two batches and a part of one: of 64 blocks, and of 256.
LONG, LONGEST = 2160, 8304
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
# Forced inlining has gcc instrument hundreds of copies of the same functions.
SANITIZERS += ("-Dalways_inline=unused",)


def targets(variants, sample):
    if not EVERYTHING:
        return [name for name in sample if name.split("/")[1] in variants]
    relatives = zip(cycle(list(LS_DESIGNS)[1:]), variants)
    return [f"fantomas/{variant}" for variant in variants] + list(map("/".join, relatives))


def check(
    folder, target, compiler, *, machine=MACHINE, link=None, runner=(), shares=3, plain=False
):
    """`plain` leaves out the flags that turn instruction sets on."""
    cipher, variant = target.split("/")
    shares = shares if "masked" in variant else 1
    common = [*compiler, "-std=gnu11", "-Ifirmware/include", f"-DSHARES={shares}"]
    driver = ["-DTEST_MASKED"] if shares > 1 else []
    if variant in SEARCHERS:
        driver.append("-DTEST_FIND_KEY")
    parts = [(FOLDER / "driver.c", driver)]
    for number, (path, flags) in enumerate(units(SOURCES[target], machine)):
        flags = (
            [flag for flag in flags if not flag.startswith("-m")] if plain else [*flags, *STRICT]
        )
        if number == 0:
            flags.append("-DLS_PREFIX=ls")
        parts.append((path, flags))
    if link:
        parts.append((Path("firmware/libc/string.c"), []))
    objects = [folder / f"{number}.o" for number in range(len(parts))]
    for (path, flags), output in zip(parts, objects, strict=True):
        subprocess.run([*common, *flags, "-c", path, "-o", output], cwd=ROOT, check=True)
    subprocess.run([*(link or compiler), *objects, "-o", folder / "driver"], check=True)

    chosen = cases(cipher, LONGEST if variant in BITSLICED else LONG)
    searches = search_cases(cipher) if variant in SEARCHERS else []
    check_replies([*runner, folder / "driver"], chosen + searches, shares)


def check_replies(driver, chosen, shares=1):
    requests = [case.request(number, shares) for number, case in enumerate(chosen)]
    done = subprocess.run(
        driver,
        input=b"".join(b"".join(request) for request in requests),
        capture_output=True,
        env={"ASAN_OPTIONS": "detect_leaks=0"},  # which needs ptrace
    )
    assert done.returncode == 0, done.stderr.decode()
    replies = done.stdout
    for case, (*_, data) in zip(chosen, requests, strict=True):
        case.check(replies[0], replies[1:17], replies[17 : 17 + len(data)])
        replies = replies[17 + len(data) :]


def need_processor(target):
    if target.split("/")[1] in EXTENSIONS.get(MACHINE, ()):
        try:
            HostCipher(target)
        except InputError as error:
            if "this processor lacks" not in str(error):
                raise
            pytest.skip(str(error))


SAMPLE = ["fantomas/avx2-x32", "robin-star/masked-vector", "robin/table-x4", "fantomas/popcnt"]
SAMPLE += ["robin-star/ssse3-x128"]


@pytest.mark.parametrize("target", targets(NATIVE, SAMPLE))
def test_with_gcc_under_sanitizers(tmp_path, target):
    need_processor(target)
    check(tmp_path, target, [require_program("gcc"), "-O0", *SANITIZERS])


def zig(machine):
    compiler = find_toolchain("zig", "m4").compiler
    return [*compiler, f"--target={machine}-linux-gnu", "-O2", "-ffreestanding", "-Ifirmware/libc"]


@pytest.mark.parametrize(
    "target",
    targets(
        ["neon", "neon-x16", "masked-vector", "popcnt", "fastest"],
        ["fantomas/fastest", "robin/masked-vector"],
    ),
)
def test_neon_under_qemu(tmp_path, target):
    compiler, runner = zig("aarch64"), [require_program("qemu-aarch64")]
    check(
        tmp_path, target, compiler, machine="aarch64", link=[compiler[0], "ld.lld"], runner=runner
    )


@pytest.mark.parametrize("target", targets(["gfni-x64"], ["fantomas/gfni-x64"]))
def test_gfni_on_software_models_of_its_instructions(tmp_path, target):
    if not Path("/usr/include/simde/x86/gfni.h").exists():
        unavailable("SIMDe (libsimde-dev) is not installed")
    compiler = [require_program("gcc"), "-O0", "-Wno-psabi", f"-I{FOLDER / 'simde'}"]
    compiler.append("-D__always_inline__=__unused__")  # as SIMDe spells it
    check(tmp_path, target, [*compiler, *SANITIZERS], machine="x86_64", plain=True)


@pytest.mark.skipif(MACHINE != "x86_64", reason="for x86-64")
@pytest.mark.parametrize("model", ["qemu64", "core2duo", "Haswell"])
def test_fastest_chooses_what_the_processor_has(tmp_path, model):
    """QEMU refuses what its model lacks: SSSE3, anything after it, and AVX-512, in turn."""
    library = HostCipher("fantomas/fastest")._path
    names = ("encrypt", "decrypt", "cbc_encrypt", "cbc_decrypt", "ctr", "find_key")
    flags = ["-Ifirmware/include", "-DTEST_FIND_KEY", *(f"-Dls_{n}=target_{n}" for n in names)]
    build = [require_program("gcc"), *flags, FOLDER / "driver.c", library]
    subprocess.run([*build, "-o", tmp_path / "driver"], cwd=ROOT, check=True)
    command = [require_program("qemu-x86_64"), "-cpu", model, tmp_path / "driver"]
    check_replies(command, cases("fantomas", LONGEST) + search_cases("fantomas"))


@pytest.mark.parametrize(
    "target", targets([*NATIVE, *{"gfni-x64"} - FOREIGN], ["fantomas/fastest", "fantomas/masked"])
)
def test_with_zig_from_python(target):
    need_processor(target)
    host = HostCipher(target)
    methods = {"E": host.cbc_encrypt, "D": host.cbc_decrypt, "c": host.ctr}
    for case in cases(target.split("/")[0], LONGEST):
        if case.operation in "ed":
            output = (host.encrypt if case.operation == "e" else host.decrypt)(case.data, case.key)
        elif case.result:
            output = methods[case.operation](case.data, case.key, case.iv)
        else:
            with pytest.raises(InputError, match="whole blocks"):
                methods[case.operation](case.data, case.key, case.iv)
            continue
        assert output.tobytes() == case.expected
