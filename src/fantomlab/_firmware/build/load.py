"""From what the user names as a target to an `Image`."""

import difflib
import hashlib
import logging
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from fantomlab._catalogue import (
    SourceFile,
    cipher_of,
    generate,
    generated_targets,
    get_reference,
    host_only_sources,
    is_masked,
    shipped_sources,
)
from fantomlab._core import InputError, check_known, check_type, note_files
from fantomlab._firmware.assembly.lifting import lift
from fantomlab._firmware.assembly.listing import Listing
from fantomlab._firmware.build.compile import compile_image, compile_objects
from fantomlab._firmware.build.elf_call import calling_image
from fantomlab._firmware.build.harness import memory_routines
from fantomlab._firmware.build.recipe import (
    DEFAULT_SHARES,
    PREBUILT_SUFFIXES,
    SOURCE_SUFFIXES,
    Recipe,
)
from fantomlab._firmware.build.search import anchored_flags, files_read
from fantomlab._firmware.build.toolchains import find_toolchain
from fantomlab._options import BuildOptions, declared, settle, split_target
from fantomlab._target import (
    BOARDS,
    CORES,
    DEFAULT_BOARD,
    GENERATORS,
    MOST_SHARES,
    STOCK_SIGNATURE,
    Board,
    Descriptor,
    Executable,
    Image,
    Signature,
    board_names,
    declaration_of,
    get_board,
    read_descriptor,
    read_elf,
    read_hex,
    signature_of,
)

_SOURCE_SUFFIXES = (*SOURCE_SUFFIXES, *PREBUILT_SUFFIXES)
_IMAGE_SUFFIXES = (".elf", ".hex")
_ELF_MAGIC = b"\x7fELF"
_LARGEST_FILE = 256 << 20


def list_targets() -> list[str]:
    """CIPHER/VARIANT for each shipped and each generated target."""
    return sorted({*shipped_sources(), *generated_targets()}, key=lambda name: name.split("/"))


def load_target(
    target: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    strict: bool = False,
    **options: Unpack[BuildOptions],
) -> Image:
    """Build CIPHER/VARIANT or some .c, .S, .o and .a files, or read an .elf or .hex file.

    `strict` makes warnings errors.
    """
    check_known("option", options, declared(BuildOptions))
    first, given = split_target(target, options)
    name, build = target_name(first), settle(BuildOptions, given)
    board, core, shares, cipher = build["board"], build["core"], build["shares"], build["cipher"]
    toolchain, opt, generator = build["toolchain"], str(build["opt"]), str(build["generator"])
    hardware = get_board(board)
    if generator.startswith("rng") and not hardware.has_rng:
        raise InputError(
            f"generator {generator} needs an RNG, and {board} has none; "
            f"choose {board_names(lambda each: each.has_rng)}"
        )
    if build["hard_float"] and hardware.lacks_fpu:
        raise InputError(f"hard_float needs an FPU, and {board} has none; leave it out")
    if name in host_only_sources():
        raise InputError(f"{name} is for a 64-bit processor, not for {board}; choose board host")

    if name in list_targets():
        own_cipher = cipher_of(name)
        if cipher not in (None, own_cipher):
            raise InputError(f"cipher is {cipher}, but {name} is {own_cipher}; leave cipher out")
        cipher = own_cipher
    elif cipher:
        cipher = get_reference(cipher).name
    name, source = find_source(name, shares, core or hardware.core, generator)
    if source.path.suffix.lower() not in _SOURCE_SUFFIXES:
        if unused := [key for key in ("sources", "include", "define", "cflags") if build[key]]:
            raise InputError(f"{name} is already built, so it takes no {unused[0]}")
        if (toolchain, opt, generator) != ("zig", "2", GENERATORS[0]):
            logging.getLogger(__name__).warning(
                "%s is already built, so toolchain, opt and generator have no effect", name
            )
        note_files(source.path, lambda: files_read(source.path, ""))
        if signature := signature_of(build):
            return _read_call(source.path, signature, hardware, core, cipher or None)
        return _read_image(source.path, hardware, core, shares, cipher or None)

    recipe = replace(_recipe(name, source, build), cipher=cipher, strict=strict)
    image = _read_image(compile_image(recipe), hardware, recipe.core, None, cipher)
    details = {"target": name, "version": recipe.toolchain.version, "flags": recipe.target_flags}
    if generator != GENERATORS[0]:
        details["generator"] = generator
    return replace(image, name=name, provenance=image.provenance | details)


def load_listing(target: str, **options: Unpack[BuildOptions]) -> Listing:
    """The code and data that `load_target` has built an image from, as assembly."""
    build = settle(BuildOptions, options)
    core = build["core"] or get_board(build["board"]).core
    name, source = find_source(target, build["shares"], core, str(build["generator"]))
    if source.path.suffix.lower() not in _SOURCE_SUFFIXES:
        raise InputError(
            f"{name} is already linked, so nothing can be put between its instructions; "
            "name its .c, .S, .o or .a files"
        )
    recipe = _recipe(name, source, build)
    if core == "m0":  # which has no table branch, so that the compilers compute addresses
        recipe = replace(recipe, defines=(*recipe.defines, "-fno-jump-tables"))
    return lift(compile_objects(recipe), core, memory_routines(recipe))


def _recipe(name: str, source: SourceFile, build: BuildOptions) -> Recipe:
    board = get_board(build["board"])
    core = build["core"] or board.core
    return Recipe(
        source=source.path,
        sources=tuple(map(_find_further_source, build["sources"])),
        include=tuple(map(_find_folder, build["include"])),
        defines=(*source.defines, *(f"-D{macro}" for macro in build["define"])),
        cflags=tuple(anchored_flags(build["cflags"], Path.cwd())),
        signature=signature_of(build),
        name=name,
        cipher=None,
        board=board,
        core=core,
        shares=build["shares"],
        toolchain=find_toolchain(build["toolchain"], core, hard_float=build["hard_float"]),
        opt=str(build["opt"]),
        protocol=build["protocol"],
        generator=str(build["generator"]),
    )


def target_name(target: Any) -> str:
    check_type("target", target, str | os.PathLike, "a name or a path")
    return str(os.fspath(target))


def is_target_file(name: str, folder: Path = Path()) -> bool:
    """Whether a target's name is a path, from `folder`, and not CIPHER/VARIANT."""
    path = folder / os.path.expanduser(name)  # noqa: PTH111 - it takes an unknown ~user
    return path.suffix.lower() in (*_SOURCE_SUFFIXES, *_IMAGE_SUFFIXES) or _starts_as_elf(path)


def _starts_as_elf(path: Path) -> bool:
    """Linkers name their output anything: a.out, app.axf, or just app."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_ELF_MAGIC)) == _ELF_MAGIC
    return False


def find_source(
    target: str, shares: int | None, core: str | None, generator: str | None = None
) -> tuple[str, SourceFile]:
    """The target's name and file. For the host there is no core."""
    if source := (shipped_sources() | host_only_sources()).get(target):
        return target, source
    if target not in generated_targets():
        path = _find_file(target)
        return path.name, SourceFile(path)
    if shares == 1 and is_masked(target):
        raise InputError(f"shares must be from 2 to {MOST_SHARES} for {target}, not 1")
    path = generate(
        target, shares=int(shares or DEFAULT_SHARES), core=core or "m4", generator=generator
    )
    return target, SourceFile(path.absolute())


def _find_file(name: str) -> Path:
    path = Path(name).expanduser()
    if not is_target_file(name):
        if path.is_file():
            raise InputError(f"target {name} is no ELF file, nor a .c, .S, .o, .a or .hex file")
        close = difflib.get_close_matches(name, [*list_targets(), *host_only_sources()], 1)
        hint = f"did you mean {close[0]}? Use" if close else "use"
        raise InputError(
            f"unknown target {name!r}; {hint} a .c, .S, .o, .a, .elf or .hex file, "
            "or a name from `fantomlab list`, such as fantomas/table"
        )
    if not path.is_file():
        raise InputError(
            f"target file {name} {'is not a file' if path.exists() else 'does not exist'}"
        )
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"target file {name} is over {_LARGEST_FILE >> 20} MB: not firmware")
    return path.absolute()


def _find_further_source(name: str) -> Path:
    if Path(name).suffix.lower() not in _SOURCE_SUFFIXES:
        hint = (
            "; name a folder of headers with -I"
            if name.endswith(".h") or Path(name).is_dir()
            else ""
        )
        raise InputError(f"a further source must be a .c, .s, .S, .o or .a file, not {name}{hint}")
    return _find_file(name)


def _find_folder(name: str) -> Path:
    if not (path := Path(name).expanduser()).is_dir():
        raise InputError(f"include must name a folder, and {name} is none")
    return path.absolute()


def _read_call(
    path: Path, signature: Signature, board: Board, core: str | None, cipher: str | None
) -> Image:
    content = path.read_bytes()
    with suppress(InputError):
        if (built := _read_image(path, board, core, None, cipher)).signature == signature:
            return built  # `fantomlab build` has made it for this very call
    try:
        if not content.startswith(_ELF_MAGIC):
            raise InputError("call needs an ELF file, with its sections and symbols")
        return calling_image(path, content, signature, board, core, cipher)
    except InputError as error:
        raise InputError(f"cannot use {path}: {error}") from None


def _read_image(
    path: Path, board: Board, core: str | None, shares: int | None, cipher: str | None
) -> Image:
    content = path.read_bytes()
    is_elf = content.startswith(_ELF_MAGIC) or (
        path.suffix.lower() == ".elf" and not content.startswith(b":")
    )
    try:
        program = read_elf(content) if is_elf else read_hex(content)
        descriptor = read_descriptor(program)
        if descriptor:
            if board.name not in (DEFAULT_BOARD, descriptor.board):
                raise InputError(f"it is built for {descriptor.board}, not {board.name}")
            board = get_board(descriptor.board)
            if core and CORES.index(core) < CORES.index(descriptor.core):
                raise InputError(f"it is built for core {descriptor.core}, not {core}")
        if problem := _misfit(program, board):
            others = [other for other in BOARDS.values() if not _misfit(program, other)]
            others.sort(key=lambda other: (not other.is_real, other.core != board.core))
            advice = (
                f"try board {others[0].name}" if others else "name a function of it with --call"
            )
            raise InputError(f"{problem}; {advice}")
        built_shares = descriptor.signature.shares if descriptor else 1
        if shares not in (None, built_shares):
            raise InputError(f"it takes {built_shares} share(s), not {shares}; leave shares out")
    except InputError as error:
        raise InputError(f"cannot use {path}: {error}") from None

    core = core or (descriptor.core if descriptor else board.core)
    digest = hashlib.sha256(program.flash).hexdigest()
    stack_top = int.from_bytes(program.flash[:4], "little")
    region = next(each.start for each in board.ram if stack_top - 1 in each)
    image = Image(
        name=path.name,
        board=board,
        core=core,
        cipher=cipher,
        signature=STOCK_SIGNATURE,
        has_harness=False,
        flash=program.flash,
        elf=path if is_elf else None,
        elf_content=content if is_elf else None,
        symbols=program.symbols,
        round_marks=program.round_marks,
        # Some programs put the stack below their variables, or in the other RAM.
        stack_limit=program.bss_end if region <= program.bss_end < stack_top else region,
        provenance={"target": path.name, "sha256": digest, "board": board.name, "core": core},
    )
    return _with_harness(image, program, descriptor) if descriptor else image


def _with_harness(image: Image, program: Executable, descriptor: Descriptor) -> Image:
    buffers = {"harness_job": descriptor.job_address, "harness_output": descriptor.output_address}
    if descriptor.start_address is not None:
        buffers["harness_start"] = descriptor.start_address
    details: dict[str, Any] = {
        "target": descriptor.name,
        "toolchain": descriptor.toolchain,
        "opt": descriptor.opt,
        "shares": descriptor.signature.shares,
        "protocol": descriptor.protocol,
    }
    if not descriptor.signature.is_block_cipher:
        details |= declaration_of(descriptor.signature)
    return replace(
        image,
        name=descriptor.name,
        cipher=image.cipher or descriptor.cipher or None,
        signature=descriptor.signature,
        has_harness=True,
        symbols=program.symbols | buffers,
        stack_limit=descriptor.stack_limit,
        provenance=image.provenance | details,
        protocol=descriptor.protocol,
        build_id=descriptor.build_id,
    )


def _misfit(program: Executable, board: Board) -> str | None:
    """Why the board cannot boot this, if it cannot."""
    flash, base = program.flash, program.base
    if base != board.flash.start:
        return f"it is linked at {base:#010x}, where {board.name} has no flash"
    if len(flash) > board.flash_size:
        return f"its {len(flash)} bytes exceed the {board.flash_size >> 10} KB of {board.name}"
    stack, entry = struct.unpack_from("<II", flash.ljust(8, b"\0"))
    if not (entry & 1 and base <= entry < base + len(flash)):
        return f"it has no vector table at {base:#010x} (the reset vector is {entry:#010x})"
    if not any(stack - 1 in region for region in board.ram):
        return f"its stack starts at {stack:#010x}, outside the RAM of {board.name}"
    return None
