"""An image that calls one function of a foreign ELF file, with none of its start-up code."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from fantomlab._core import InputError
from fantomlab._target import (
    COMPILE_FOR_CORTEX_M,
    CORES,
    GENERIC,
    Architecture,
    Board,
    Image,
    LinkedMemory,
    Signature,
    architecture_of,
    check_prototype,
    declaration_of,
    find_function,
    get_board,
    make_stub,
    opened_elf,
    other_profile,
    overlap,
    read_attributes,
    read_layout,
    read_symbols,
)

_STUB_BASES = (0x3F00_0000, 0x9F00_0000, 0x0700_0000)
"""Where a Cortex-M can execute, and chips have no memory."""
_STUB_ROOM = 1 << 24
_log = logging.getLogger(__name__)


def calling_image(
    path: Path,
    content: bytes,
    signature: Signature,
    board: Board,
    core: str | None,
    cipher: str | None,
) -> Image:
    """The file gives the memory. The board is generic, unless it has an RNG as that does."""
    generic = get_board(GENERIC)
    if board.core != generic.core:
        core = core or board.core
    board = board if board.has_rng else generic
    with opened_elf(content) as elf:
        layout, attributes = read_layout(elf), read_attributes(elf)
        if profile := other_profile(attributes):
            raise InputError(f"it is built for a Cortex-{profile}; {COMPILE_FOR_CORTEX_M}")
        symbols, round_marks = read_symbols(elf)
        addresses = {}
        for option, call in (("arg", signature), ("setup_arg", signature.setup)):
            if call:
                addresses[call.entry] = address = _address(elf, call.entry, layout)
                check_prototype(content, address, call.entry, call.parameters, option)
    architecture = architecture_of(attributes)
    core = _choose_core(path.name, architecture, core, board)
    variables = range(layout.ram[0].start, layout.ram[-1].stop) if layout.ram else range(0)
    base = _free_base(layout, variables)
    stub = make_stub(signature, addresses, base, board, fpu=core == "m4")
    # The file may be one of ours, whose harness does not run now.
    if {"harness_job", "random_word"} <= symbols.keys():
        _log.warning("%s was built for another call, so random_word gives only zeros", path.name)
    symbols = {name: at for name, at in symbols.items() if not name.startswith("__target_")}
    symbols |= {"__target_variables_start": variables.start}
    symbols |= {"__target_variables_end": variables.stop}
    image = Image(
        name=f"{path.name}:{signature.entry}",
        board=replace(
            board,
            flash=layout.flash,
            ram=tuple(sorted([*layout.ram, stub.memory], key=lambda region: region.start)),
        ),
        core=core,
        cipher=cipher,
        signature=signature,
        has_harness=True,
        flash=layout.flash_contents,
        preloaded=((stub.memory.start, stub.contents), *layout.preloaded),
        ram_code=(stub.code, *layout.ram_code),
        entry=stub.code.start,
        constructors=layout.constructors,
        elf=path,
        elf_content=content,
        symbols=symbols | stub.symbols,
        round_marks=round_marks,
        stack_limit=stub.stack_limit,
    )
    facts = {"target": path.name, "sha256": image.sha256, "board": board.name, "core": core}
    if architecture:
        facts["architecture"] = architecture.name
    return replace(image, provenance=facts | declaration_of(signature))


def _address(elf: Any, name: str, layout: LinkedMemory) -> int:
    function = find_function(elf, name)
    code = (layout.flash[: len(layout.flash_contents)], *layout.ram_code)
    if not any(function.address in region for region in code):
        raise InputError(f"it has no code at {function.address:#010x}")
    if function.file is not None:
        _log.warning(
            "%s is local to its file, so the compiler was free to drop or reorder its arguments; "
            "check an output, or make the function global",
            name,
        )
    return function.address


def _choose_core(
    name: str, architecture: Architecture | None, wanted: str | None, board: Board
) -> str:
    if architecture is None:
        return wanted or board.core
    title, least = architecture
    if wanted and CORES.index(wanted) < CORES.index(least):
        raise InputError(f"it is built for {title}, which core {wanted} cannot run")
    core = wanted or least
    if architecture.is_v8:
        _log.warning(
            "%s is built for %s, which the emulator lacks; it runs as on a Cortex-%s, as long as "
            "it uses none of the newer instructions",
            *(name, title, core.upper()),
        )
    return core


def _free_base(layout: LinkedMemory, variables: range) -> int:
    for base in _STUB_BASES:
        room = range(base, base + _STUB_ROOM)
        if not overlap(room, layout.flash) and not overlap(room, variables):
            return base
    raise InputError("its variables are spread over all addresses, which leaves none for a stack")
