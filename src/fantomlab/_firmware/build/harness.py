"""The lab's part of an image: the harness, set up for one signature, and the linker's script."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from elftools.elf.constants import SH_FLAGS

from fantomlab._core import cached, ordered_map, resource
from fantomlab._firmware.build.objects import ObjectFile, definitions
from fantomlab._firmware.build.recipe import FLAGS, IN_EVERY_IMAGE, Recipe, cache_key
from fantomlab._firmware.build.stack import StackUse
from fantomlab._firmware.build.units import run_compiler
from fantomlab._firmware.serial.simpleserial import BAUD
from fantomlab._target import Board, Constant, Parameter, Signature, signature_text

STACK_GUARD = 32
"""Bytes below the stack, which the harness of a real board checks after each call."""

_MOST_SCRUBBED = 128 << 10
"""Of a stack without a bound: all the RAM of any real board, but not the generic one's."""
_LARGEST_HEAP = 128 << 10
_IN_EVERY_LIBC = re.compile(r"mem(cpy|move|set|cmp)|strlen|__aeabi_\w+|random_word|harness_rng")
_MEMORY_ROUTINES = ("libc/string.c", "libc/aeabi.c")
_STEPS_A_POOL = 32
_OUR_NAMES = re.compile(r"reset|random_word|(hal|simpleserial|hash_drbg)_\w+")
_USUAL_SECTIONS = re.compile(r"\.(text|rodata|data|bss)(\..*)?|\.extensions")
_PLAIN_NAME = re.compile(r"[\w.$-]+")


def harness_macros(signature: Signature) -> dict[str, int]:
    """The sizes that the harness and the host's driver are compiled with."""
    if not signature.is_block_cipher:
        inputs = signature.places["mask_seed"].start
        return {"INPUT_SIZE": inputs, "OUTPUT_SIZE": signature.output_size}
    return {
        "TARGET_BLOCK_SIZE": signature.size_of("plaintext"),
        "TARGET_KEY_SIZE": signature.size_of("key"),
        "TARGET_TWEAK_SIZE": signature.size_of("tweak"),
        "SHARES": signature.shares,
        "MASKED": int(signature.masked),
    }


def argument_frame(parameters: Sequence[Parameter]) -> int:
    """The bytes of those that are passed on the stack, which stays aligned to eight."""
    return max(0, len(parameters) - 3) // 2 * 8


def _call_macros(signature: Signature) -> dict[str, Any]:
    """What measure.S is assembled with."""
    parameters = signature.parameters
    # No register may keep what a copy or the set-up function left in it.
    words, inputs = [f"pass {number}, r7, 0" for number in range(len(parameters), 4)], []
    for number, parameter in enumerate(parameters):
        if not isinstance(parameter, Constant) and parameter.by_value:
            inputs.append(_pass(signature, number, parameter, "r5") + "; forget")
            words.append(f"pass {number}, r7, 0")
        else:
            words.append(_pass(signature, number, parameter, "r7"))
    copies = list(_copies(signature))
    macros = {"ENTRY": signature.entry, "FRAME": argument_frame(parameters)}
    macros |= {"COPIES": _joined(copies), "WORDS": _joined(words), "INPUTS": _joined(inputs)}
    if setup := signature.setup:
        steps = [_pass(signature, *each, "r7") for each in enumerate(setup.parameters)]
        macros |= {"SETUP": setup.entry, "SETUP_WORDS": _joined(steps)}
        macros["SETUP_FRAME"] = argument_frame(setup.parameters)
    if returned := signature.returned:
        macros["RETURNED"] = f"harness_output+{signature.places[returned.name].start}"
    return macros


def _pass(signature: Signature, number: int, parameter: Parameter, spare: str) -> str:
    if isinstance(parameter, Constant):
        return f"pass {number}, {spare}, {parameter.value:#x}"
    in_answer, offset = signature.buffer_of(parameter)
    value = f"{'harness_output' if in_answer else 'harness_job'}+{offset}"
    if parameter.by_value:
        extend = {1: ", sxtb", 2: ", sxth"}.get(parameter.size, "") if parameter.signed else ""
        value += f", 1{extend}"
    return f"pass {number}, {spare}, {value}"


def _copies(signature: Signature) -> Iterator[str]:
    for each in signature.inputs:
        if each.in_place:
            place, to = signature.places[each.name], signature.places[each.output_name].start
            yield f"copy harness_output+{to}, harness_job+{place.start}, harness_job+{place.stop}"


def _joined(steps: Sequence[str]) -> str:
    groups = (steps[start : start + _STEPS_A_POOL] for start in range(0, len(steps), _STEPS_A_POOL))
    return "; constants; ".join("; ".join(group) for group in groups)


def compile_harness(
    recipe: Recipe, signature: Signature, objects: Sequence[ObjectFile], guard: int, scratch: Path
) -> list[str]:
    """The names of its objects in `scratch`. It gives way to the names that the target defines."""
    taken = definitions(objects)
    needed = {name for file in objects for name in file.needed} - taken.keys()
    uses_more = not all(map(_IN_EVERY_LIBC.fullmatch, needed))
    protocol = {"PROTOCOL": recipe.protocol[0]}
    harness: dict[str, Any] = {**harness_macros(signature), recipe.generator_macro: 1, **protocol}
    harness["STACK_GUARD"] = guard
    # Each file gets only the settings that it reads, so that images share more objects.
    text = signature_text(signature)
    described = harness | ({"SIGNATURE_SIZE": len(text)} if text else {})
    fall = {"FALL_OFFSET": recipe.board.trigger_fall.address - recipe.board.trigger_rise.address}
    settings = {
        "harness/commands.c": harness,
        "harness/descriptor.c": described,
        "harness/measure.S": described | _call_macros(signature) | fall,
        "harness/random.c": harness,
        "harness/startup.c": harness,
        **{source: {} for source in _MEMORY_ROUTINES},
        f"hal/{recipe.board.name}.c": {
            "BAUD": BAUD[recipe.protocol],
            "CLOCK_HZ": recipe.board.clock_hz,
            "TRIGGER_PIN": recipe.board.trigger_pin,
        },
        f"protocol/simpleserial{recipe.protocol[0]}.c": protocol,
    }
    if uses_more:
        heap = min(recipe.board.ram_size // 4, _LARGEST_HEAP)
        settings |= {"libc/extras.c": {}, "libc/heap.c": {"HEAP_SIZE": heap}}
    renamed = {name: f"harness_own_{name}" for name in sorted(taken) if _OUR_NAMES.fullmatch(name)}

    def compile_one(source: str) -> str:
        # measure.S names the target's functions, and of ours only the trigger.
        own = renamed.keys() & {"hal_trigger"} if source.endswith(".S") else renamed
        macros = settings[source] | {name: renamed[name] for name in own}
        return _compile_support(recipe, source, macros, scratch)

    return list(ordered_map(compile_one, settings, 4))


def memory_routines(recipe: Recipe) -> list[ObjectFile]:
    """`memcpy` and its kin, as every image has them."""
    with tempfile.TemporaryDirectory() as folder:
        names = [_compile_support(recipe, x, {}, Path(folder)) for x in _MEMORY_ROUTINES]
        return [ObjectFile(name, Path(folder, name).read_bytes()) for name in names]


def _compile_support(recipe: Recipe, source: str, macros: dict[str, Any], scratch: Path) -> str:
    """Cached, so that editing a target recompiles only the target."""
    flags = [*recipe.toolchain.flags, *FLAGS, "-Os", "-Ifirmware"]
    flags += [f"-D{name}={value}" for name, value in macros.items()]
    output = scratch / f"{Path(source).stem}.o"

    def build() -> bytes:
        run_compiler(recipe, Path("firmware", source), *flags, "-c", "-o", str(output))
        return output.read_bytes()

    key = cache_key(recipe.toolchain, recipe.strict, source, flags, folders=IN_EVERY_IMAGE)
    output.write_bytes(cached(f"{key}.object", build))
    return output.name


def linker_script(
    board: Board, stacks: Sequence[StackUse], guard: int, objects: Sequence[ObjectFile]
) -> str:
    """`stacks` are of the call, and then of any set-up function."""
    everything = min(board.ram_size, _MOST_SCRUBBED)
    scrubbed = [-(-(each.at_most or everything) // 16) * 16 for each in stacks]
    script = (
        f"MEMORY {{\n  FLASH (rx) : ORIGIN = {board.flash.start:#x}, LENGTH = {board.flash_size}\n"
        f"  RAM (rw) : ORIGIN = {board.ram[0].start:#x}, LENGTH = {board.ram_size}\n}}\n"
        f"stack_needed = {max(each.at_least for each in stacks)};\nstack_guard = {guard};\n"
        f"stack_scrubbed = {max(scrubbed)};\nsetup_stack_scrubbed = {scrubbed[-1]};\n"
    ) + (resource("firmware") / "hal" / "sections.ld").read_text()
    others = _other_sections(objects, writable_only=not guard)
    return re.sub(r"/\* others: (\w+) \*/", partial(_listed, others), script)


def _listed(others: dict[str, str], found: re.Match[str]) -> str:
    return " ".join(name for name, kind in sorted(others.items()) if kind == found[1])


def _other_sections(objects: Sequence[ObjectFile], *, writable_only: bool) -> dict[str, str]:
    """The kind of each with a name of the project's own. No start-up code would fill those."""
    kinds: dict[str, str] = {}
    for section in (section for file in objects for section in file.loaded.values()):
        flags, has_contents = section["sh_flags"], section["sh_type"] == "SHT_PROGBITS"
        if _USUAL_SECTIONS.fullmatch(section.name) or not _PLAIN_NAME.fullmatch(section.name):
            continue
        if section["sh_type"] == "SHT_NOBITS":
            kinds.setdefault(section.name, "zeros")
        elif has_contents and flags & SH_FLAGS.SHF_EXECINSTR:
            kinds[section.name] = "code"
        elif has_contents and flags & SH_FLAGS.SHF_WRITE:
            kinds[section.name] = "variables"
        elif has_contents and not section.name.startswith(".ARM."):
            kinds[section.name] = "constants"
    unplaced = ("code", "constants") if writable_only else ()
    return {name: kind for name, kind in kinds.items() if kind not in unplaced}
