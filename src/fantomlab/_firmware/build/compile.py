"""A target's files, the harness and a HAL, compiled and linked into a cached ELF file."""

import hashlib
import logging
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fantomlab._core import InputError, fetch, note_files, ordered_map, store, usable_cores
from fantomlab._firmware.build.abi import check_core, check_floats
from fantomlab._firmware.build.harness import (
    STACK_GUARD,
    argument_frame,
    compile_harness,
    linker_script,
)
from fantomlab._firmware.build.messages import explain_compiling, explain_linking, larger_board
from fantomlab._firmware.build.objects import (
    ObjectFile,
    definitions,
    read_members,
    with_needed_members,
)
from fantomlab._firmware.build.recipe import (
    DEFAULT_SHARES,
    IN_EVERY_IMAGE,
    PREBUILT_SUFFIXES,
    Recipe,
    cache_key,
)
from fantomlab._firmware.build.search import file_name, files_read, is_users
from fantomlab._firmware.build.stack import CallGraph, StackUse
from fantomlab._firmware.build.toolchains import ToolError
from fantomlab._firmware.build.units import EditedError, Unit
from fantomlab._target import (
    MOST_SHARES,
    SETUP_FUNCTION,
    Setup,
    Signature,
    block_cipher,
    check_call,
    read_descriptor,
    read_elf,
    signature_text,
    stamp,
    with_setup,
)

ENTRY_POINTS = ("target_encrypt", "target_encrypt_masked")

_LARGEST_FIELD = 1024
_DRBG_STACK = 384
_MOST_EDITS = 5


class _Input(NamedTuple):
    """One of the recipe's files, once any compiler is done with it."""

    path: Path
    content: bytes
    """An object file or an archive."""
    frames: str | None = None
    expanded: str | None = None
    """The preprocessor's output. None if the file came prebuilt."""


def compile_image(recipe: Recipe) -> Path:
    """The ELF file, from the cache if neither the recipe nor any file that it reads has changed."""
    for _ in range(_MOST_EDITS):
        try:
            return _cached_image(recipe)
        except EditedError:
            continue
        except ToolError as error:
            raise InputError(explain_compiling(recipe, error)) from None
    raise InputError(f"the files of {recipe.name} keep changing while they are compiled")


def compile_objects(recipe: Recipe) -> list[ObjectFile]:
    """Those of the target itself, without the harness."""
    try:
        return list(_objects(recipe, _inputs(recipe)))
    except ToolError as error:
        raise InputError(explain_compiling(recipe, error)) from None
    except EditedError:
        raise InputError(f"the files of {recipe.name} changed while they were compiled") from None


def _cached_image(recipe: Recipe) -> Path:
    inputs = []
    if recipe.reads_users_files:
        # Only the object files are sure to reflect all that was read.
        inputs = _inputs(recipe)
        target = recipe.source if is_users(recipe.source) else None
        note_files(target, lambda: _files_read(recipe, inputs))
        digests = [(hashlib.sha256(each.content).digest(), each.expanded) for each in inputs]
        name = f"{cache_key(recipe, digests, folders=IN_EVERY_IMAGE)}.elf"
    else:
        # A generated source has its contents in its name.
        firmware = cache_key()
        name = f"{cache_key(recipe, firmware, _expand_own(recipe, firmware), folders=())}.elf"
    elf = fetch(name)
    if elf is None or not _is_intact(elf):
        elf = _link(recipe, inputs or _inputs(recipe))
    return store(name, elf)


@lru_cache(maxsize=32)
def _expand_own(recipe: Recipe, firmware_key: str) -> str:
    """The lab's own source includes nothing but the firmware folder and the compiler's headers."""
    return Unit(recipe, recipe.source).expand()


def _is_intact(elf: bytes) -> bool:
    try:
        return read_descriptor(read_elf(elf)) is not None
    except InputError:
        return False


def _inputs(recipe: Recipe) -> list[_Input]:
    def prepare(path: Path) -> _Input:
        if path.suffix.lower() in PREBUILT_SUFFIXES:
            return _Input(path, path.read_bytes())
        unit = Unit(recipe, path)
        expanded = unit.expand() if recipe.reads_users_files else _expand_own(recipe, cache_key())
        return _Input(path, *unit.compile(expanded), expanded)

    files = recipe.files
    return list(ordered_map(prepare, files, min(usable_cores(), len(files)), ahead=len(files)))


def _files_read(recipe: Recipe, inputs: Sequence[_Input]) -> dict[str, bytes]:
    files = {}
    for each in inputs:
        if each.expanded is None:
            files[file_name(each.path)] = each.content
        else:
            files |= files_read(each.path, each.expanded, recipe.search_folders)
    return files


def _objects(recipe: Recipe, inputs: Sequence[_Input]) -> dict[ObjectFile, str | None]:
    """Those to link, each with the preprocessed source that it came from, if any."""
    texts, members = {}, []
    names = [each.path.name for each in inputs]
    for each in inputs:
        name = each.path.name if names.count(each.path.name) == 1 else str(each.path)
        if (archived := read_members(name, each.content)) is None:
            texts[ObjectFile(name, each.content, each.frames)] = each.expanded
        else:
            members += archived
    entries = _entries(recipe.signature) if recipe.signature else [*ENTRY_POINTS, SETUP_FUNCTION]
    objects = {file: texts.get(file) for file in with_needed_members([*texts], members, entries)}
    for file, text in objects.items():
        if text is None or (recipe.cflags and file.frames is not None):
            check_core(file, recipe.core)
        check_floats(file, recipe)
        if any(section["sh_type"] == "SHT_INIT_ARRAY" for section in file.loaded.values()):
            logging.getLogger(__name__).warning(
                "%s has constructors, which never run; call them from a set-up function", file.name
            )
    if recipe.signature:
        # If an entry is missing, a member that was left out may show why.
        found = all(entry in definitions([*objects]) for entry in entries)
        contents = [file.content for file in (*objects, *(() if found else members))]
        check_call(contents, recipe.signature, "\n".join(filter(None, texts.values())))
    return objects


def _calls(signature: Signature) -> list[Signature | Setup]:
    return [signature, signature.setup] if signature.setup else [signature]


def _entries(signature: Signature) -> list[str]:
    return [call.entry for call in _calls(signature)]


def _stack(recipe: Recipe, graph: CallGraph, call: Signature | Setup, *, is_lone: bool) -> StackUse:
    stack, frame = graph.stack_use(call.entry), argument_frame(call.parameters)
    at_least = stack.at_least + frame + (_DRBG_STACK if recipe.generator == "drbg" else 0)
    if stack.at_most is None or (stack.recursive and not is_lone):
        return replace(stack, at_least=at_least, at_most=None)
    return replace(stack, at_least=at_least, at_most=stack.at_most + frame)


def _link(recipe: Recipe, inputs: Sequence[_Input]) -> bytes:
    texts = _objects(recipe, inputs)
    objects = list(texts)
    signature = recipe.signature or _block_signature(recipe, texts)
    # Addresses leak, so a seed gives the same traces only from the same bytes of flash. Stored
    # campaigns and plans rely on those of a block cipher in one source, so it gets no stack guard,
    # no wider scrub for recursion, and no other place for its own sections of code.
    is_lone = len(inputs) == 1 and inputs[0].expanded is not None and not signature_text(signature)
    guard = 0 if is_lone else STACK_GUARD
    graph = CallGraph(objects)
    stacks = [_stack(recipe, graph, call, is_lone=is_lone) for call in _calls(signature)]
    for stack in stacks:
        _check_ram(recipe, signature, stack)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        files = {f"{number}-target.o": file for number, file in enumerate(objects)}
        for name, file in files.items():
            (scratch / name).write_bytes(file.content)
        ours = compile_harness(recipe, signature, objects, guard, scratch)
        (scratch / "image.ld").write_text(linker_script(recipe.board, stacks, guard, objects))
        try:
            recipe.toolchain.link(["-T", "image.ld", *files, *ours, "-o", "image.elf"], scratch)
        except ToolError as error:
            names = {name: file.name for name, file in files.items()}
            entries = _entries(signature)
            raise InputError(
                explain_linking(recipe, str(error), names, lambda x: graph.users(x, entries))
            ) from None
        elf = (scratch / "image.elf").read_bytes()
    labels = [recipe.name, recipe.cipher or "", recipe.board.name, recipe.core]
    labels += [recipe.toolchain.name, recipe.level, recipe.protocol]
    return stamp(elf, read_elf(elf).flash, labels, signature)


def _check_ram(recipe: Recipe, signature: Signature, stack: StackUse) -> None:
    """The linker also counts the variables, but cannot say what takes the room."""
    board, buffers = recipe.board, signature.job_size + signature.output_size
    if buffers + stack.at_least > board.ram_size:
        raise InputError(
            f"{recipe.name} does not fit the {board.ram_size >> 10} KB of RAM on {board.name}: its "
            f"inputs and outputs take {buffers:,} bytes in {signature.shares} share(s), and its "
            f"stack {stack.at_least:,}; try fewer shares, or {larger_board(board)}"
        )


def _block_signature(recipe: Recipe, texts: dict[ObjectFile, str | None]) -> Signature:
    """What the objects define, and the sizes that their sources declare."""
    defined = definitions(list(texts))
    owners = [defined[name] for name in ENTRY_POINTS if name in defined]
    if not owners and recipe.source.suffix.lower() == ".s":
        raise InputError(
            f"{recipe.name} defines neither target_encrypt nor target_encrypt_masked; "
            "add that label, and declare it .global; or name another function with --call"
        )
    # The last definition counts: that of the file with the function, if it has one.
    lines = [re.sub(r"-D(\w+)=", r"#define \1 ", flag) for flag in recipe.defines]
    lines += [texts[file] or "" for file in (*texts, *owners)]
    return declared_signature(recipe.name, recipe.shares, "\n".join(lines), set(defined))


def declared_signature(
    name: str, wanted_shares: int | None, expanded: str, defined: set[str]
) -> Signature:
    """From a target's preprocessed source and its global symbols."""
    if defined.isdisjoint(ENTRY_POINTS):
        raise InputError(
            f"{name} defines neither target_encrypt nor target_encrypt_masked; add "
            "void target_encrypt(uint8_t out[16], const uint8_t in[16], const uint8_t key[16])"
            ", or name another function with --call"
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
    signature = block_cipher(
        number("TARGET_BLOCK_SIZE", 16, 1, _LARGEST_FIELD),
        number("TARGET_KEY_SIZE", 16, 0, _LARGEST_FIELD),
        number("TARGET_TWEAK_SIZE", 0, 0, _LARGEST_FIELD),
        shares,
    )
    return with_setup(signature) if SETUP_FUNCTION in defined else signature
