"""The polynomial methods in modelled Cortex-M4 cycles, beside Goudarzi and Rivain's figures.

python analysis/polynomial_methods.py TABLE [--traces N] [--only TEXT]
"""

import argparse
import io
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from elftools.elf.elffile import ELFFile

import fantomlab
from fantomlab._capture.setup import load_image, open_emulator
from fantomlab._core.arrays import Array
from fantomlab._masking.polynomial.ciphers.aes128 import kim_hong_lim, rivain_prouff
from fantomlab._masking.polynomial.ciphers.present80 import f_after_g, original_crv
from fantomlab._masking.polynomial.crv import crv
from fantomlab._masking.polynomial.decomposition import decomposition
from fantomlab._masking.polynomial.field import MULTIPLICATIONS, get_field
from fantomlab._masking.polynomial.program import Program
from fantomlab._masking.polynomial.source import Frame, c_source
from fantomlab._masking.polynomial.targets import polynomial_targets

SHARES = (2, 3, 4, 8, 12, 16)
FITTED = slice(3, None)
"""The share counts at which the compiler no longer unrolls whole gadgets."""
SHARE_COLUMNS = [*(f"d = {shares}" for shares in SHARES[:4]), "d² term", "Paper"]

# From the paper's Table 2, directly or solved for one gadget; the full table from its section 4.2.
PAPER_GADGETS = {
    ("ISW, explog", 1): 33.5,
    ("ISW, halftable", 1): 28.5,
    ("ISW, fulltable", 1): 25 / 1.16,
    ("CPRR", 1): 25,
    ("ISW, explog", 4): 93.5,
    ("ISW, halftable", 4): 77.5,
    ("CPRR", 4): 54,
}
PAPER_CRV = {("halftable", 1): 264, ("explog", 1): 284, ("halftable", 4): 634, ("explog", 4): 698}
PAPER_COUNTS = {4: ("2 + 0", "3"), 6: ("2 + 3", ""), 8: ("4 + 6", "")}

ONE_PRODUCT = """
word product(word a, word b);
__attribute__((noinline)) word product(word a, word b) { return field_multiply(a, b); }
#undef target_encrypt_masked
void target_encrypt_masked(uint8_t out[SHARES][16], const uint8_t in[SHARES][16],
                           const uint8_t key[SHARES][16])
{
    out[0][0] = product(in[0][0], key[0][0]);
}
"""

Rows = Iterator[list[object]]


def permutation(bits: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).permutation(1 << bits).astype(np.uint8)


def layer(program: Program, multiplication: str | None, lanes: int) -> str:
    frame = Frame("sbox")
    return c_source("S-boxes", program, frame, multiplication=multiplication, parallel=lanes > 1)


def cycles_by_function(source: str, shares: int) -> dict[str, int]:
    """In one call of the target: each function's own cycles, without those of what it calls."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "layer.c").write_text(source)
        image = load_image(Path(folder, "layer.c"), {"shares": shares})
    machine = open_emulator(image, {}).machine
    path = machine.path(image.signature.trial_calls(1))
    visits = Counter(instruction.address for instruction, _ in path)
    elf: Any = ELFFile(io.BytesIO(image.elf_content or b""))
    return {
        symbol.name: sum(visits[(symbol["st_value"] & ~1) + n] for n in range(symbol["st_size"]))
        for symbol in elf.get_section_by_name(".symtab").iter_symbols()
        if symbol["st_info"]["type"] == "STT_FUNC"
    }


def against_shares(cycles: list[float], paper: float | None) -> list[str]:
    leading = np.polyfit(SHARES[FITTED], cycles[FITTED], 2)[0]
    cells = [f"{count:,.0f}" for count in cycles[:4]]
    return [*cells, f"{leading:.1f}", f"{paper:.1f}" if paper else ""]


def multiplications(_: argparse.Namespace) -> Rows:
    yield ["Multiplication", "Cycles", "Table bytes"]
    for name in MULTIPLICATIONS:
        source = "#define target_encrypt_masked unused\n" + layer(rivain_prouff(), name, 1)
        tables = get_field(8).multiplication_tables(name).values()
        cycles = cycles_by_function(source + ONE_PRODUCT, 2)["product"]
        yield [f"`{name}`", cycles, f"{sum(table.nbytes for table in tables):,}"]


def gadgets(_: argparse.Namespace) -> Rows:
    yield ["Gadget", "Bits", "Lanes", *SHARE_COLUMNS]
    for bits, lanes in (8, 1), (8, 4), (4, 8):
        program = Program(get_field(bits))
        (x,), power = program.inputs, program.field.powers
        # Two tables, as in most S-boxes, so that the compiler cannot specialise the gadget.
        x6 = program.quadratic(power[3], program.product(x, x))
        program.finish(power[5][power[6]], program.quadratic(power[5], x6))
        calls = 128 // bits // lanes
        for name in MULTIPLICATIONS if bits == 8 else ("fulltable",):
            counts = [cycles_by_function(layer(program, name, lanes), d) for d in SHARES]
            labels = {"isw": f"ISW, {name}"}
            if name == "fulltable":
                labels |= {"cprr": "CPRR", "refresh": "Refresh"}
            for gadget, label in labels.items():
                each = [count[gadget] / calls / program.count(gadget) for count in counts]
                yield [label, bits, lanes, *against_shares(each, PAPER_GADGETS.get((label, lanes)))]


def sboxes(_: argparse.Namespace) -> Rows:
    yield ["Method", "Bits", "Lanes", *SHARE_COLUMNS]
    large = crv(permutation(8))
    methods: list[tuple[str, Program, str | None]] = [
        ("PRESENT, F∘G", f_after_g(), None),
        ("PRESENT, CRV with two ISW", original_crv(), None),
        ("CRV", crv(permutation(4)), None),
        ("Decomposition", decomposition(permutation(4)), None),
        ("AES, RP", rivain_prouff(), None),
        ("AES, KHL", kim_hong_lim(), None),
        ("CRV, explog", large, "explog"),
        ("CRV, halftable", large, "halftable"),
        ("Decomposition", decomposition(permutation(8)), None),
    ]
    for label, program, name in methods:
        bits = len(program.inputs) * program.field.bits
        for lanes in 1, 32 // program.field.bits:
            counts = [cycles_by_function(layer(program, name, lanes), d) for d in SHARES]
            calls = 128 // bits // lanes
            parts = ("sbox", "isw", "cprr", "refresh")
            each = [sum(count.get(part, 0) for part in parts) / calls for count in counts]
            yield [label, bits, lanes, *against_shares(each, PAPER_CRV.get((name or "", lanes)))]


def counts(_: argparse.Namespace) -> Rows:
    def tally(found: Iterator[str]) -> str:
        return ", ".join(f"{text} ({times})" for text, times in Counter(found).most_common())

    yield ["Bits", "CRV: ISW + CPRR", "Paper", "Decomposition: CPRR", "Paper"]
    for bits in range(4, 9):
        tables = [permutation(bits, seed) for seed in range(20)]
        by_crv = tally(f"{p.count('isw')} + {p.count('cprr')}" for p in map(crv, tables))
        decomposed = tally(str(p.count("cprr")) for p in map(decomposition, tables))
        paper_crv, paper_decomposed = PAPER_COUNTS.get(bits, ("", ""))
        yield [bits, by_crv, paper_crv, decomposed, paper_decomposed]


def targets(arguments: argparse.Namespace) -> Rows:
    yield ["Target", "d = 2", "d = 3", "d = 4", "d = 8", "Flash", "Random bytes"]
    for name in (name for name in polynomial_targets() if arguments.only in name):
        costs = [fantomlab.cost(name, shares=shares) for shares in SHARES[:4]]
        cells = [cost.cycles_without_random for cost in costs]
        cells += [costs[0].flash_bytes, costs[0].random_bytes]
        yield [f"`{name}`", *(f"{cell:,}" for cell in cells)]


def leakage(arguments: argparse.Namespace) -> Rows:
    def finding(name: str, model: str, traces: int) -> list[str]:
        result = fantomlab.assess(
            name, model=model, traces=traces, noise=0, looks=1, seed=1, attack=False, progress=False
        )
        largest = max(run.power.max_abs_t for run in result.runs)
        masks_off = "leak" if result.controls[0].passed else "missed"
        return [f"{result.verdict}, t {largest:.1f}", masks_off]

    yield ["Target", "`value`", "Masks off", "`pipeline`"]
    for name in (name for name in polynomial_targets() if arguments.only in name):
        under_pipeline, _ = finding(name, "pipeline", 1000)
        yield [f"`{name}`", *finding(name, "value", arguments.traces), under_pipeline]


def main() -> None:
    makers = (multiplications, gadgets, sboxes, counts, targets, leakage)
    tables: dict[str, Callable[[argparse.Namespace], Rows]] = {f.__name__: f for f in makers}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=tables)
    parser.add_argument("--traces", type=int, default=4000, help="of each run under `value`")
    parser.add_argument("--only", default="", help="the targets with this in their names")
    arguments = parser.parse_args()
    for number, row in enumerate(tables[arguments.table](arguments)):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if not number:
            print("|---" + "|--:" * (len(row) - 1) + "|")


if __name__ == "__main__":
    main()
