"""One target source, the harness and a HAL, compiled and linked into a cached ELF file."""

import hashlib
import io
import re
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from fantomlab._core import InputError, cached, fetch, note_files, resource, source_digest, store
from fantomlab._firmware.build.search import beside, files_read, is_users, shipped, working_folder
from fantomlab._firmware.build.stack import StackUse, assembly_stack_use, stack_use
from fantomlab._firmware.build.toolchains import Toolchain, ToolError, run
from fantomlab._firmware.serial.simpleserial import BAUD
from fantomlab._target import (
    FLASH_BASE,
    GENERATORS,
    MOST_SHARES,
    RAM_BASE,
    Board,
    Signature,
    block_cipher,
    read_descriptor,
    read_elf,
    stamp,
)

DEFAULT_SHARES = 2
ENTRY_POINTS = ("target_encrypt", "target_encrypt_masked")

_LARGEST_FIELD = 1024
_DRBG_STACK = 384
_FLAGS = (
    *("-std=gnu11", "-gdwarf-4", "-ffreestanding", "-fomit-frame-pointer", "-fno-common"),
    *("-fno-unwind-tables", "-fno-stack-protector", "-ffunction-sections", "-fdata-sections"),
)
_IN_EVERY_IMAGE = ("hal", "harness", "include", "libc", "protocol", "random")
STRICT = ("-Wall", "-Wextra", "-Wshadow", "-Wundef", "-Wmissing-prototypes", "-Werror")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    source: Path
    """Relative to the parent of the firmware folder if shipped, otherwise absolute."""
    name: str
    cipher: str | None
    board: Board
    core: str
    shares: int | None
    toolchain: Toolchain
    opt: str
    protocol: str
    strict: bool = False
    """Treat warnings as errors."""
    defines: tuple[str, ...] = ()
    generator: str = GENERATORS[0]

    @property
    def generator_macro(self) -> str:
        return "GENERATOR_" + self.generator.replace("-", "_")

    @property
    def is_assembly(self) -> bool:
        return self.source.suffix.lower() == ".s"

    @property
    def target_flags(self) -> list[str]:
        return [*self.toolchain.flags, *_FLAGS, "-fbuiltin", f"-O{self.opt}", *self.defines]


def compile_image(recipe: Recipe) -> Path:
    """The ELF file, from the cache if neither the recipe nor any file that it reads has changed."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            scratch, expanded = Path(folder), _expand(recipe)
            if is_users(recipe.source):
                note_files(recipe.source, lambda: files_read(recipe.source, expanded))
                # Only the object file is sure to reflect all that was read.
                target = _compile_object(recipe, scratch)
                digest = hashlib.sha256(target).hexdigest()
                name = f"{cache_key(recipe, expanded, digest, folders=_IN_EVERY_IMAGE)}.elf"
            else:
                target, name = None, f"{cache_key(recipe, expanded)}.elf"
            elf = fetch(name)
            if elf is None or not _is_intact(elf):
                elf = _link(recipe, expanded, target or _compile_object(recipe, scratch), scratch)
                if _expand(recipe) != expanded:
                    return compile_image(recipe)  # Edited meanwhile: the key would lie.
    except ToolError as error:
        raise InputError(_explain(recipe, str(error))) from None
    return store(name, elf)


def _expand(recipe: Recipe) -> str:
    if recipe.source.is_absolute():
        return _compile_target(recipe, "-E", "-dD")
    return _expand_shipped(recipe, cache_key())


@lru_cache(maxsize=32)
def _expand_shipped(recipe: Recipe, firmware_key: str) -> str:
    """A shipped source includes nothing but the firmware folder and the compiler's headers."""
    return _compile_target(recipe, "-E", "-dD")


def _is_intact(elf: bytes) -> bool:
    try:
        return read_descriptor(read_elf(elf).flash) is not None
    except InputError:
        return False


def cache_key(*inputs: object, folders: Iterable[str] = (".",)) -> str:
    """A hash of `inputs`, of the code that builds, and of every file in these firmware folders."""
    digest = hashlib.sha256(repr((inputs, source_digest("_firmware", "_target"))).encode())
    firmware = resource("firmware")
    for folder in folders:
        for path in sorted((firmware / folder).rglob("*")):
            if path.is_file():
                digest.update(bytes(path.relative_to(firmware)) + path.read_bytes())
    return digest.hexdigest()[:32]


def _compile(recipe: Recipe, source: Path, *arguments: str) -> str:
    folder = working_folder(source)
    includes = [f"-I{shipped(name, source)}" for name in ("include", "libc")]
    warnings = STRICT if recipe.strict else ("-w",)
    # Shipped sources get relative names, and the user's own keep theirs, except in __FILE__.
    paths = [f"-fmacro-prefix-map={source.parent}=."] if source.is_absolute() else []
    relative = folder.relative_to(resource("firmware").parent)
    if recipe.toolchain.name == "zig":
        paths.append(f"-fdebug-compilation-dir={relative}")
    elif not str(source).startswith(str(folder)):
        paths.append(f"-fdebug-prefix-map={folder}={relative}")
    command = [*recipe.toolchain.compiler, *includes, *warnings, *paths, *arguments]
    return run([*command, *beside(source, recipe.toolchain.name), source.as_posix()], folder)


def _compile_target(recipe: Recipe, *arguments: str) -> str:
    prelude = ("-include", shipped("include/prelude.h", recipe.source))
    shares = f"-DSHARES={recipe.shares or DEFAULT_SHARES}"
    language = "assembler-with-cpp" if recipe.is_assembly else "c"
    generator = f"-D{recipe.generator_macro}"
    flags = (*recipe.target_flags, *prelude, shares, generator, *arguments, "-x", language)
    return _compile(recipe, recipe.source, *flags)


def _compile_support(
    recipe: Recipe, settings: dict[str, dict[str, Any]], scratch: Path, source: str
) -> str:
    """One object of the harness. Cached, so that editing a target recompiles only the target."""
    flags = [*recipe.toolchain.flags, *_FLAGS, "-Os", "-Ifirmware"]
    flags += [f"-D{name}={value}" for name, value in settings[source.partition("/")[0]].items()]
    output = scratch / f"{Path(source).stem}.o"

    def build() -> bytes:
        _compile(recipe, Path("firmware", source), *flags, "-c", "-o", str(output))
        return output.read_bytes()

    key = cache_key(recipe.toolchain, recipe.strict, source, flags, folders=_IN_EVERY_IMAGE)
    output.write_bytes(cached(f"{key}.object", build))
    return output.name


def _compile_object(recipe: Recipe, scratch: Path) -> bytes:
    report = () if recipe.is_assembly else ("-fstack-usage",)
    _compile_target(recipe, "-c", *report, "-o", str(scratch / "target.o"))
    return (scratch / "target.o").read_bytes()


def _link(recipe: Recipe, expanded: str, compiled: bytes, scratch: Path) -> bytes:
    """The image, from what `_compile_object` left in `scratch`."""
    target = ELFFile(io.BytesIO(compiled))
    signature = _signature(recipe, expanded, target)
    if recipe.is_assembly:
        stack = assembly_stack_use(target)
    else:
        stack = stack_use(target, (scratch / "target.su").read_text("utf-8", "replace"))
    if recipe.generator == "drbg":
        stack = replace(stack, at_least=stack.at_least + _DRBG_STACK)
    _check_ram(recipe, signature, stack)
    # Each folder gets only the settings that it reads, so that images share more objects.
    protocol = {"PROTOCOL": recipe.protocol[0]}
    settings: dict[str, dict[str, Any]] = {
        "harness": {**harness_macros(signature), recipe.generator_macro: 1, **protocol},
        "hal": {
            "BAUD": BAUD[recipe.protocol],
            "CLOCK_HZ": recipe.board.clock_hz,
            "TRIGGER_PIN": recipe.board.trigger_pin,
        },
        "protocol": protocol,
        "libc": {},
    }
    sources = [
        *sorted(f"harness/{path.name}" for path in resource("firmware").glob("harness/*.[cS]")),
        *("libc/string.c", "libc/aeabi.c", f"hal/{recipe.board.name}.c"),
        f"protocol/simpleserial{recipe.protocol[0]}.c",
    ]
    with ThreadPoolExecutor(4) as pool:
        objects = list(pool.map(partial(_compile_support, recipe, settings, scratch), sources))
    (scratch / "image.ld").write_text(_linker_script(recipe.board, stack))
    recipe.toolchain.link(["-T", "image.ld", "target.o", *objects, "-o", "image.elf"], scratch)
    elf = (scratch / "image.elf").read_bytes()
    labels = [recipe.name, recipe.cipher or "", recipe.board.name, recipe.core]
    labels += [recipe.toolchain.name, recipe.opt, recipe.protocol]
    return stamp(elf, read_elf(elf).flash, labels)


def harness_macros(signature: Signature) -> dict[str, int]:
    """What the harness and the host's driver are compiled with."""
    return {
        "TARGET_BLOCK_SIZE": signature.size_of("plaintext"),
        "TARGET_KEY_SIZE": signature.size_of("key"),
        "TARGET_TWEAK_SIZE": signature.size_of("tweak"),
        "SHARES": signature.shares,
        "MASKED": int(signature.masked),
    }


def _check_ram(recipe: Recipe, signature: Signature, stack: StackUse) -> None:
    """The linker also counts the variables, but cannot say what takes the room."""
    board, buffers = recipe.board, signature.job_size + signature.output_size
    if buffers + stack.at_least > board.ram_size:
        raise InputError(
            f"{recipe.name} does not fit the {board.ram_size >> 10} KB of RAM on {board.name}: its "
            f"inputs and outputs take {buffers:,} bytes in {signature.shares} share(s), and its "
            f"stack {stack.at_least:,}; try fewer shares or a larger board"
        )


def _linker_script(board: Board, stack: StackUse) -> str:
    return (
        f"MEMORY {{\n  FLASH (rx) : ORIGIN = {FLASH_BASE:#x}, LENGTH = {board.flash_size}\n"
        f"  RAM (rw) : ORIGIN = {RAM_BASE:#x}, LENGTH = {board.ram_size}\n}}\n"
        f"stack_needed = {stack.at_least};\nstack_scrubbed = {stack.at_most or board.ram_size};\n"
    ) + (resource("firmware") / "hal" / "sections.ld").read_text()


def _signature(recipe: Recipe, expanded: str, target: Any) -> Signature:
    """What the target's object file defines, and the sizes that its source declares."""
    defined = {
        symbol.name
        for table in target.iter_sections("SHT_SYMTAB")
        for symbol in table.iter_symbols()
        if symbol["st_shndx"] != "SHN_UNDEF" and symbol["st_info"]["bind"] != "STB_LOCAL"
    }
    if recipe.is_assembly and defined.isdisjoint(ENTRY_POINTS):
        raise InputError(
            f"{recipe.name} defines neither target_encrypt nor target_encrypt_masked; "
            "add that label, and declare it .global"
        )
    return declared_signature(recipe.name, recipe.shares, expanded, defined)


def declared_signature(
    name: str, wanted_shares: int | None, expanded: str, defined: set[str]
) -> Signature:
    """From a target's preprocessed source and its global symbols."""
    if defined.isdisjoint(ENTRY_POINTS):
        raise InputError(
            f"{name} defines neither target_encrypt nor target_encrypt_masked; add "
            "void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])"
        )
    macros = dict(re.findall(r"^#define (SHARES|TARGET_\w+_SIZE) (.*)$", expanded, re.MULTILINE))

    def number(macro: str, default: int, least: int, most: int) -> int:
        text = macros.get(macro, str(default)).strip()
        match = re.fullmatch(r"\(?\s*(0x[0-9a-f]+|0|[1-9]\d*)[ul]*\s*\)?", text, re.IGNORECASE)
        if not match or not least <= int(match[1], 0) <= most:
            raise InputError(
                f"{macro} must be a plain number from {least} to {most} for {name}, not {text}"
            )
        return int(match[1], 0)

    masked = "target_encrypt_masked" in defined
    shares = number("SHARES", wanted_shares or DEFAULT_SHARES, 2, MOST_SHARES) if masked else 1
    if wanted_shares not in (None, shares):
        reason = f"defines SHARES as {shares} itself" if masked else "is not masked"
        raise InputError(f"shares is {wanted_shares}, but {name} {reason}; leave shares out")
    return block_cipher(
        number("TARGET_BLOCK_SIZE", 16, 1, _LARGEST_FIELD),
        number("TARGET_KEY_SIZE", 16, 0, _LARGEST_FIELD),
        number("TARGET_TWEAK_SIZE", 0, 0, _LARGEST_FIELD),
        shares,
    )


def _explain(recipe: Recipe, output: str) -> str:
    board = recipe.board
    if re.search(r"will not fit in region|region .* overflowed|no room for the stack", output):
        in_flash = re.search(r"region .FLASH", output)
        memory, size = ("flash", board.flash_size) if in_flash else ("RAM", board.ram_size)
        return (
            f"{recipe.name} does not fit the {size >> 10} KB of {memory} on {board.name}; "
            "try opt s, fewer shares or a larger board"
        )
    return f"{recipe.name} does not build: {first_error(output)}"


def first_error(output: str) -> str:
    pattern = r"error|Error|undefined reference|multiple definition"
    errors = [line for line in output.splitlines() if re.search(pattern, line)]
    errors = [line for line in errors if not re.match(r"collect2|\d+ errors? gen|\s", line)]
    errors = errors or output.splitlines()
    more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
    return errors[0].strip() + more
