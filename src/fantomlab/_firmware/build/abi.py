"""Whether an object file suits the core and the calling convention of a build."""

from collections.abc import Iterator

from fantomlab._core import InputError
from fantomlab._firmware.build.objects import ObjectFile
from fantomlab._firmware.build.recipe import Recipe
from fantomlab._isa import Disassembler
from fantomlab._target import CORES, architecture_of

_PASS_HARD_FLOAT = "pass --hard-float (hard_float in Python or a plan)"

# Values of the build attributes in the Addenda to the ABI for the Arm Architecture.
_FLOATS_IN_FPU = 1
_FPV5 = (7, 8)


def check_core(file: ObjectFile, core: str) -> None:
    """For prebuilt files. Assembly sources often name an architecture larger than they use."""
    architecture = file.attributes.get("TAG_CPU_ARCH")
    if architecture is None or not file.code:
        return
    known = architecture_of(file.attributes)
    if known is None or known.is_v8 or file.attributes.get("TAG_FP_ARCH") in _FPV5:
        name = file.attributes.get("TAG_CPU_NAME", f"number {architecture}")
        raise InputError(
            f"{file.name} is built for another processor or FPU (architecture {name}); "
            f"build it with -mthumb -mcpu=cortex-{core}, or pass its sources"
        )
    least = known.core
    if CORES.index(least) > CORES.index(core):
        raise InputError(
            f"{file.name} is built for a Cortex-{least.upper()}, and this build for a "
            f"Cortex-{core.upper()}; pass --core {least} or a board that has one, or build it "
            f"with -mcpu=cortex-{core}"
        )


def needs_fpu(name: str, recipe: Recipe) -> str:
    return f"{name} uses the FPU's registers; {_lack_of_fpu(recipe) or _PASS_HARD_FLOAT}"


def _lack_of_fpu(recipe: Recipe) -> str | None:
    """What to say where --hard-float would be refused."""
    if recipe.core != "m4":
        return f"a Cortex-{recipe.core.upper()} has no FPU"
    return f"{recipe.board.name} has no FPU" if recipe.board.lacks_fpu else None


def check_floats(file: ObjectFile, recipe: Recipe) -> None:
    hard_float, lack = recipe.toolchain.hard_float, _lack_of_fpu(recipe)
    convention = file.attributes.get("TAG_ABI_VFP_ARGS", 0)
    # Only compilers state a model. Assembly fits either convention.
    is_soft = not convention and "TAG_ABI_FP_NUMBER_MODEL" in file.attributes and bool(file.code)
    if convention == _FLOATS_IN_FPU and not hard_float:
        cure = f"{lack}, so build it with -mfloat-abi=soft" if lack else _PASS_HARD_FLOAT
        raise InputError(f"{file.name} is built with -mfloat-abi=hard; {cure}")
    if is_soft and hard_float:
        raise InputError(
            f"{file.name} is not built with -mfloat-abi=hard; leave --hard-float out, or build it "
            "with -mfloat-abi=hard -mfpu=fpv4-sp-d16"
        )
    if not hard_float and _uses_fpu(file):
        if is_soft:
            other = f"since {lack}" if lack else "or with -mfloat-abi=hard and pass --hard-float"
            raise InputError(
                f"{file.name} uses the FPU under -mfloat-abi=softfp; build it with "
                f"-mfloat-abi=soft, {other}"
            )
        raise InputError(needs_fpu(file.name, recipe))


def _uses_fpu(file: ObjectFile) -> bool:
    if not file.attributes.get("TAG_FP_ARCH"):
        return False
    disassembler = Disassembler()
    return any(
        found and found.mnemonic.startswith("v")
        for code in _instructions(file)
        for found in disassembler.sweep(code)
    )


def _instructions(file: ObjectFile) -> Iterator[bytes]:
    """Without the data among them, which the symbols $d and $t mark off."""
    for number, code in file.code.items():
        marks = sorted(
            (each.address, each.name[:2])
            for each in file.symbols
            if each.section == number and each.name.startswith("$")
        )
        for (start, kind), (stop, _) in zip(marks, [*marks[1:], (len(code), "")], strict=False):
            if kind == "$t":
                yield code[start:stop]
