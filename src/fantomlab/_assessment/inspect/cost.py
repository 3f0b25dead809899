"""What a target costs: cycles, flash, RAM and randomness."""

import ctypes
import hashlib
import io
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from elftools.elf.elffile import ELFFile

from fantomlab._capture import MOST_CALLS, TargetName, load_image, measure_calls
from fantomlab._catalogue import LS_DESIGNS, host_only_sources, shipped_sources
from fantomlab._core import (
    MODEL_REVISION,
    InputError,
    Modelled,
    dated,
    resource,
    store,
)
from fantomlab._firmware import HostCipher, open_host, target_name
from fantomlab._isa import Timing
from fantomlab._options import CostOptions, SetupOptions, check_keywords, split_target
from fantomlab._target import HOST, Image

MESSAGE_SIZE = 224
"""Of the modes' messages on a board: an even number of blocks."""

_HOST_MESSAGE_SIZE = 1 << 16
_RULES = {"measured": "fitted to traces of this board's chip", "manuals": "from ARM's manuals"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Cost(Modelled):
    """Of one call. What cannot be known is None: a foreign image has no symbols, for example."""

    target: str
    operation: str
    source: str
    """"emulated" for the cycle model, "measured" for the host."""
    core: str
    shares: int
    message_bytes: int
    cycles: int
    """The mean over random inputs, rounded; on the host, the best of several runs."""
    cycle_rules: str | None = None
    """Of the model: "measured" if they were fitted to the board's chip, or else "manuals"."""
    cycles_range: tuple[int, int] | None = None
    """The fewest and the most."""
    cycles_without_random: int | None = None
    """Less the cycles spent inside `random_word`."""
    flash_bytes: int | None = None
    """The target's own code and tables."""
    stack_bytes: int | None = None
    ram_bytes: int | None = None
    """The stack and the variables, with those of the mask generator."""
    random_bytes: int | None = None
    """Four for each call of `random_word`."""

    _figure = "plot_cost"

    @property
    def cycles_per_byte(self) -> float:
        """NaN for a declared function, whose message the lab does not know."""
        return self.cycles / self.message_bytes if self.message_bytes else math.nan

    def _more_json(self) -> dict[str, Any]:
        return asdict(self) | {"cycles_per_byte": self.cycles_per_byte}

    def __str__(self) -> str:
        low, high = self.cycles_range or (self.cycles, self.cycles)
        cycles = f"{self.cycles:,}" + (f" (from {low:,} to {high:,})" if low != high else "")
        alone = self.cycles_without_random if self.random_bytes else None
        rows = {
            "cycles": cycles,
            "cycles per byte": f"{self.cycles_per_byte:,.2f}" if self.message_bytes else None,
            "cycles without the generator": alone,
            "flash bytes": self.flash_bytes,
            "RAM bytes": self.ram_bytes,
            "  of which stack": self.stack_bytes,
            "random bytes": self.random_bytes,
            "cycle rules": _RULES.get(self.cycle_rules or ""),
        }
        shares = f", {self.shares} shares" if self.shares > 1 else ""
        title = f"{self.target}{shares}: {self.operation}"
        title += f", {self.message_bytes:,} bytes" if self.message_bytes else ""
        lines = [
            f"  {name:<30}{value if isinstance(value, str) else f'{value:,}'}"
            for name, value in rows.items()
            if value is not None
        ]
        return "\n".join([f"{title}, on {self.core} ({self.source})", *lines])


@dated
def cost(
    target: TargetName, *, operation: str | None = None, **options: Unpack[SetupOptions]
) -> Cost:
    """By default of one block, or of CTR for a variant that takes several blocks at once."""
    check_keywords(CostOptions, locals())
    name = target_name(split_target(target, options)[0])
    shipped = name in shipped_sources() | host_only_sources()
    operation = operation or ("ctr" if shipped and "-x" in name else "encrypt")
    if options.get("board") == HOST:
        return _host_cost(open_host(name, options), operation)

    image = load_image(target, options)
    if operation != "encrypt":
        if not shipped or image.cipher not in LS_DESIGNS:
            raise InputError(f"{image.name} has no {operation}; leave operation out")
        image = _operation_image(image, operation, options)
    usages = measure_calls(image, options, MOST_CALLS)
    signature, cycles = image.signature, [usage.cycles for usage in usages]
    figures = Cost(
        target=image.name,
        operation=signature.entry if options.get("call") else operation,
        source="emulated",
        model_revision=MODEL_REVISION,
        cycle_rules="measured" if Timing.of(image).rules.measured else "manuals",
        core=image.core,
        shares=signature.shares,
        message_bytes=signature.size_of("plaintext"),
        cycles=round(sum(cycles) / len(cycles)),
        cycles_range=(min(cycles), max(cycles)),
    )
    if image.entry is not None:  # how much of the file is the function's is not known
        stack, draws = usages[0].stack_bytes, usages[0].rng_reads
        return replace(figures, stack_bytes=stack or None, random_bytes=4 * draws or None)
    if "__target_end" not in image.symbols:
        return replace(figures, flash_bytes=len(image.flash))

    symbols, first = image.symbols, usages[0]
    # Reads of the RNG in the target's own code cannot be told from its other work.
    separable = first.rng_reads <= first.generator_calls
    code = symbols["__target_end"] - symbols["__target_start"]
    added_entry = 0 if operation == "encrypt" else _entry_size(image)
    initial_values = symbols["__data_end"] - symbols["__data_start"]
    return replace(
        figures,
        cycles_without_random=figures.cycles - first.generator_cycles if separable else None,
        flash_bytes=code + initial_values - added_entry,
        stack_bytes=first.stack_bytes,
        ram_bytes=first.stack_bytes + symbols["__target_bss_end"] - symbols["__data_start"],
        random_bytes=4 * max(first.rng_reads, first.generator_calls),
    )


def _operation_image(plain: Image, operation: str, options: Mapping[str, Any]) -> Image:
    """The same variant, under an entry point that calls another of its functions.

    A masked mode takes an unshared message, which is share 0 of the block. The tweak is the IV.
    """
    source, masked = shipped_sources()[plain.name], plain.signature.masked
    entry = plain.signature.entry
    macros = {"LS_PREFIX": "ls"} | {define.removeprefix("-D"): "" for define in source.defines}
    if operation == "decrypt":
        function, arguments = "ls_decrypt_masked" if masked else "ls_decrypt", "out, in, key"
    else:
        macros |= {"TARGET_BLOCK_SIZE": str(MESSAGE_SIZE), "TARGET_TWEAK_SIZE": "16"}
        function = "ls_" + operation.replace("-", "_")
        arguments = (
            f"(uint8_t *)out, (uint8_t *)in, {MESSAGE_SIZE}, (uint8_t *)tweak, (uint8_t *)key"
        )
    shares = "[SHARES]" if masked else ""
    text = "".join(f"#define {macro} {value}\n" for macro, value in macros.items()) + (
        f'#include "{(resource("firmware").parent / source.path).as_posix()}"\n'
        f"#undef {entry}\n"
        f"void {entry}(uint8_t out{shares}[TARGET_BLOCK_SIZE],"
        f" const uint8_t in{shares}[TARGET_BLOCK_SIZE],"
        f" const uint8_t key{shares}[16] TARGET_TWEAK_PARAMETER)\n{{\n"
        f"    __typeof__({function}) *function = {function};\n"
        '    __asm__("" : "+r"(function)); /* So that it is not specialised for this length. */\n'
        f"    function({arguments});\n}}\n"
    )
    tag = hashlib.sha256(text.encode()).hexdigest()[:16]
    path = store(f"{plain.name.replace('/', '-')}-{operation}-{tag}.c", text.encode())
    return replace(load_image(path, {**options, "cipher": None}), name=plain.name)


def _entry_size(image: Image) -> int:
    elf: Any = ELFFile(io.BytesIO(image.elf_content or b""))
    symbols = elf.get_section_by_name(".symtab").iter_symbols()
    return sum(entry["st_size"] for entry in symbols if entry.name.startswith("target_encrypt"))


def best_time(work: Callable[[], object], seconds: float = 0.2) -> float:
    """The shortest of the runs that fit in about that time, and of at least three."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _host_cost(host: HostCipher, operation: str) -> Cost:
    """Seconds become cycles by a chain of dependent additions, timed just after."""
    signature, library = host._signature, host._library
    random = partial(np.random.default_rng(0).integers, 256, dtype=np.uint8)
    method, key = getattr(host, operation.replace("-", "_")), random(size=host.key_size)
    if operation in ("encrypt", "decrypt"):
        calls, size = _HOST_MESSAGE_SIZE // signature.output_size, host.block_size
        work = partial(method, random(size=(calls, size)), key)
    else:
        calls, size = 1, _HOST_MESSAGE_SIZE // signature.shares // 16 * 16
        work = partial(method, random(size=size), key, bytes(16))
    drawn = ctypes.c_uint64.in_dll(library, "binding_words_drawn")
    drawn.value = 0
    work()
    words = drawn.value
    seconds = best_time(work)
    hertz = 200_000 / best_time(
        partial(library.binding_count_cycles, ctypes.c_uint64(200_000)), 0.02
    )
    return Cost(
        target=host.name,
        operation=operation,
        source="measured",
        core=HOST,
        shares=signature.shares,
        message_bytes=size,
        cycles=round(seconds * hertz / calls),
        random_bytes=4 * words // calls,
    )
