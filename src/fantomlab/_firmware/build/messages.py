"""From what the compiler or the linker wrote to one line that says what to do."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from fantomlab._core import InputError
from fantomlab._firmware.build.abi import needs_fpu
from fantomlab._firmware.build.recipe import Recipe
from fantomlab._firmware.build.toolchains import ToolError, find_toolchain
from fantomlab._firmware.build.units import Unit, UnitError
from fantomlab._target import BOARDS, Board

_FPU_REFUSED = re.compile(
    r"instruction requires:.*(fp registers|VFP)|(processor|FPU) does not support .*`v[a-z]"
)
_UNDEFINED = re.compile(r"undefined (?:hidden )?symbol: (\S+)|undefined reference to `([^']+)'")
_DUPLICATE = re.compile(r"duplicate symbol: (\S+)|multiple definition of `([^']+)'")
_MISSING_HEADER = re.compile(
    r"fatal error: .*(file not found|No such file)|(open|find) include file"
)
_NAMES_SHOWN = 4
_HINTS = {
    r".*printf|f?put[sc]|putchar|fwrite|fflush|std(in|out|err)|_impure_ptr": "there is no stdio",
    r"s?rand|randombytes|getrandom": "random_word() gives random bits",
}


def first_error(output: str) -> str:
    pattern = r"error|Error|undefined reference|multiple definition"
    errors = [line for line in output.splitlines() if re.search(pattern, line)]
    errors = [line for line in errors if not re.match(r"collect2|\d+ errors? gen|\s", line)]
    errors = errors or output.splitlines()
    more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
    error = errors[0].strip()
    # For an error in a macro, clang names the file only in a note.
    if used := re.search(r"^([^<\s].*): note: while in macro instantiation", output, re.MULTILINE):
        error = re.sub(r"^<instantiation>[:\d]*", lambda _: f"{used[1]}: in a macro:", error)
    return error + more


def larger_board(board: Board) -> str:
    names = [
        x.name if x.is_real else f"{x.name} (emulator only)"
        for x in sorted(BOARDS.values(), key=lambda x: x.ram_size)
        if x.ram_size > board.ram_size and x.flash_size > board.flash_size
    ]
    return f"a larger board: --board {' or '.join(names)}" if names else "smaller buffers"


def explain_compiling(recipe: Recipe, error: ToolError) -> str:
    output = str(error)
    if not isinstance(error, UnitError):
        return f"{recipe.name} does not build: {first_error(output)}"
    name = recipe.name if error.unit.source == recipe.source else error.unit.source.name
    text = f"{name} does not build: {first_error(output)}"
    if _MISSING_HEADER.search(first_error(output)):
        return f"{text}; name its folder with -I (include in Python or a plan)"
    cures = []
    uses_fpu = bool(_FPU_REFUSED.search(output)) and not recipe.toolchain.hard_float
    if uses_fpu:
        cures.append(needs_fpu(error.unit.source.name, recipe))
    if recipe.toolchain.name == "zig":
        cures += _try_gcc(error.unit, hard_float=uses_fpu or recipe.toolchain.hard_float)
    return "; ".join([text, *cures])


def _try_gcc(unit: Unit, *, hard_float: bool) -> list[str]:
    """What to say of a file that zig refused."""

    def builds(name: str, hard: bool) -> bool:
        tools = find_toolchain(name, unit.recipe.core, hard_float=hard and unit.recipe.core == "m4")
        other = replace(unit, recipe=replace(unit.recipe, toolchain=tools))
        try:
            other.compile(other.expand())
        except ToolError:
            return False
        return True

    if hard_float != unit.recipe.toolchain.hard_float and builds("zig", hard_float):
        return []
    tool = "gcc's assembler" if unit.is_assembly else "gcc"
    cure = f"only {tool} takes {unit.source.name}: pass --toolchain gcc"
    try:
        if builds("gcc", hard_float):
            return [cure]
        return [f"{cure} and --hard-float"] if not hard_float and builds("gcc", True) else []
    except InputError:
        if not unit.is_assembly:
            return []
        return ["if it needs gcc's assembler, install arm-none-eabi-gcc and pass --toolchain gcc"]


def explain_linking(
    recipe: Recipe, output: str, files: Mapping[str, str], users: Callable[[str], list[str]]
) -> str:
    """`files` has the user's name for each object, and `users` says what refers to a name."""
    board = recipe.board
    if undefined := list(dict.fromkeys(map("".join, _UNDEFINED.findall(output)))):
        return f"{recipe.name} does not link: {_undefined(undefined, users)}"
    if re.search(r"will not fit in region|region .* overflowed|no room for the stack", output):
        in_flash = re.search(r"region .FLASH", output)
        memory, size = ("flash", board.flash_size) if in_flash else ("RAM", board.ram_size)
        return (
            f"{recipe.name} does not fit the {size >> 10} KB of {memory} on {board.name}; "
            f"try opt s, fewer shares, or {larger_board(board)}"
        )
    objects = re.compile(r"\d+-target\.o")
    if duplicate := _DUPLICATE.search(output):
        places = [files[name] for name in dict.fromkeys(objects.findall(output, _line(duplicate)))]
        where = " and ".join([*places, "the harness"][:2])
        return (
            f"{recipe.name} does not link: {duplicate[1] or duplicate[2]} is defined twice, in "
            f"{where}; leave one file out, or rename it"
        )
    return f"{recipe.name} does not link: {objects.sub(lambda x: files[x[0]], first_error(output))}"


def _line(found: re.Match[str]) -> int:
    """Where the line before it starts, which for GNU ld names the first of two files."""
    return found.string.rfind("\n", 0, max(0, found.string.rfind("\n", 0, found.start()))) + 1


def _undefined(names: list[str], users: Callable[[str], list[str]]) -> str:
    parts = []
    for name in names[:_NAMES_SHOWN]:
        notes = [f"used by {user}" for user in users(name)[:1]]
        notes += [hint for pattern, hint in _HINTS.items() if re.fullmatch(pattern, name)]
        parts.append(f"{name} ({'; '.join(notes)})" if notes else name)
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"undefined: {', '.join(parts)}{more}; add a file that defines what is missing"
