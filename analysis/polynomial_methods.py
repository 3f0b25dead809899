"""The polynomial methods in modelled Cortex-M4 cycles, beside Goudarzi and Rivain's figures.

python analysis/polynomial_methods.py TABLE [--traces N] [--only TEXT]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fantomlab
from fantomlab.masking import emit_sbox

MULTIPLICATIONS = ("binary", "explog", "karatsuba", "halftable", "fulltable")
BOARD = "stm32f4"
"""As in rivals.py. Its counts, unlike the STM32F303's, do not depend on where the code lies."""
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
PAPER_CRV = {
    ("CRV, halftable", 1): 264,
    ("CRV, explog", 1): 284,
    ("CRV, halftable", 4): 634,
    ("CRV, explog", 4): 698,
}
PAPER_COUNTS = {4: ("2 + 0", "3"), 6: ("2 + 3", ""), 8: ("4 + 6", "")}

# Generated C, under an entry point that makes one call into it.
ONE_CALL = """
#define target_encrypt_masked whole_target
%(source)s
#undef target_encrypt_masked

shared x[SBOX_WORDS], y, z;
uint8_t any_table[256];
%(definitions)s

void target_encrypt_masked(uint8_t out[SHARES][TARGET_BLOCK_SIZE],
                           const uint8_t in[SHARES][TARGET_BLOCK_SIZE],
                           const uint8_t key[SHARES][TARGET_KEY_SIZE])
{
    %(call)s;
}
"""
PRODUCT = """
word product(word a, word b);
__attribute__((noinline)) word product(word a, word b) { return field_multiply(a, b); }
"""
CALLERS = ("harness_measure", "target_encrypt_masked")

Rows = Iterator[list[object]]


def polynomial_targets() -> list[str]:
    listing = subprocess.check_output([sys.executable, "-m", "fantomlab", "list", "--json"])
    methods = re.compile(r".*/(rp|khl|fg|crv|decomposition)(-.*)?")
    return sorted(filter(methods.fullmatch, json.loads(listing)["targets"]))


def permutation(bits: int, seed: int = 0) -> list[int]:
    return [int(entry) for entry in np.random.default_rng(seed).permutation(1 << bits)]


def shipped_source(target: str, block_size: int, key_size: int) -> str:
    """The generated C of a shipped target, which its samples' origins name."""
    trace = fantomlab.explain(target, bytes(block_size), bytes(key_size))
    start = next(region.start for region in trace.regions("function") if region.label == "sbox")
    return Path(str(trace[start].file)).read_text(encoding="utf-8")


def macro(source: str, name: str) -> int:
    return int(re.findall(rf"#define {name} (\d+)", source)[0])


def gadget_count(source: str, gadget: str) -> int:
    """From the file's first comment."""
    return int(re.findall(rf"(\d+) {gadget}", source)[0])


def cycles_of(call: str, source: str, shares: int, definitions: str = "") -> int:
    """Of one call into `source`, without the mask generator's work."""
    block, key = (bytes(macro(source, f"TARGET_{name}_SIZE")) for name in ("BLOCK", "KEY"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "call.c")
        text = ONE_CALL % {"source": source, "definitions": definitions, "call": call}
        path.write_text(text, encoding="utf-8")
        whole = fantomlab.cost(path, shares=shares, board=BOARD).cycles_without_random
        regions = fantomlab.explain(path, block, key, shares=shares, board=BOARD).regions(
            "function"
        )
    assert whole is not None
    return whole - sum(stop - start for label, start, stop in regions if label in CALLERS)


def against_shares(call: str, source: str, paper: float | None) -> list[str]:
    cycles = [cycles_of(call, source, shares) for shares in SHARES]
    leading = np.polyfit(SHARES[FITTED], cycles[FITTED], 2)[0]
    cells = [f"{count:,}" for count in cycles[:4]]
    return [*cells, f"{leading:.1f}", f"{paper:.1f}" if paper else ""]


def multiplications(_: argparse.Namespace) -> Rows:
    yield ["Multiplication", "Cycles", "Table bytes"]
    for name in MULTIPLICATIONS:
        source = emit_sbox(permutation(8), multiplication=name, parallel=False)
        cycles = cycles_of("out[0][0] = product(in[0][0], key[0][0])", source, 2, PRODUCT)
        # The S-box's own tables are table0, table1 and so on.
        tables = re.findall(r"const uint(\d+)_t (?!table\d)\w+\[(\d+)\] =", source)
        size = sum(int(bits) // 8 * int(length) for bits, length in tables)
        yield [f"`{name}`", cycles, f"{size:,}"]


def gadgets(_: argparse.Namespace) -> Rows:
    yield ["Gadget", "Bits", "Lanes", *SHARE_COLUMNS]
    for bits, lanes in (8, 1), (8, 4), (4, 8):
        for name in MULTIPLICATIONS if bits == 8 else ("fulltable",):
            source = emit_sbox(permutation(bits), multiplication=name, parallel=lanes > 1)
            calls = {f"ISW, {name}": "isw(z, x[0], y)"}
            if name == "fulltable":
                calls |= {"CPRR": "cprr(z, y, any_table)", "Refresh": "refresh(z, y)"}
            for label, call in calls.items():
                paper = PAPER_GADGETS.get((label, lanes))
                yield [label, bits, lanes, *against_shares(call, source, paper)]


def sboxes(_: argparse.Namespace) -> Rows:
    def shipped(target: str, *sizes: int) -> list[str]:
        return [shipped_source(name, *sizes) for name in (target, f"{target}-parallel")]

    def generic(bits: int, **options: Any) -> list[str]:
        return [emit_sbox(permutation(bits), parallel=each, **options) for each in (False, True)]

    yield ["Method", "Bits", "Lanes", *SHARE_COLUMNS]
    methods = [
        ("PRESENT, F∘G", shipped("present80/fg", 8, 10)),
        ("PRESENT, CRV with two ISW", shipped("present80/crv", 8, 10)),
        ("CRV", generic(4)),
        ("Decomposition", generic(4, method="decomposition")),
        ("AES, RP", shipped("aes128/rp", 16, 16)),
        ("AES, KHL", shipped("aes128/khl", 16, 16)),
        ("CRV, explog", generic(8, multiplication="explog")),
        ("CRV, halftable", generic(8, multiplication="halftable")),
        ("Decomposition", generic(8, method="decomposition")),
    ]
    for label, sources in methods:
        for source in sources:
            bits, lanes = macro(source, "SBOX_BITS"), macro(source, "LANES")
            paper = PAPER_CRV.get((label, lanes))
            yield [label, bits, lanes, *against_shares("sbox(x)", source, paper)]


def counts(_: argparse.Namespace) -> Rows:
    def tally(tables: Iterable[list[int]], method: str, *gadgets: str) -> str:
        sources = (emit_sbox(table, method=method) for table in tables)
        found = Counter(
            " + ".join(str(gadget_count(source, gadget)) for gadget in gadgets)
            for source in sources
        )
        return ", ".join(f"{text} ({times})" for text, times in found.most_common())

    yield ["Bits", "CRV: ISW + CPRR", "Paper", "Decomposition: CPRR", "Paper"]
    for bits in range(4, 9):
        tables = [permutation(bits, seed) for seed in range(20)]
        by_crv = tally(tables, "crv", "ISW", "CPRR")
        decomposed = tally(tables, "decomposition", "CPRR")
        paper_crv, paper_decomposed = PAPER_COUNTS.get(bits, ("", ""))
        yield [bits, by_crv, paper_crv, decomposed, paper_decomposed]


def targets(arguments: argparse.Namespace) -> Rows:
    yield ["Target", "d = 2", "d = 3", "d = 4", "d = 8", "Flash", "Random bytes"]
    for name in (name for name in polynomial_targets() if arguments.only in name):
        costs = [fantomlab.cost(name, shares=shares, board=BOARD) for shares in SHARES[:4]]
        cells = [cost.cycles_without_random for cost in costs]
        cells += [costs[0].flash_bytes, costs[0].random_bytes]
        yield [f"`{name}`", *(f"{cell:,}" for cell in cells)]


def leakage(arguments: argparse.Namespace) -> Rows:
    def finding(name: str, model: str, traces: int) -> list[str]:
        result = fantomlab.assess(
            name,
            model=model,
            traces=traces,
            noise=0,
            looks=1,
            seed=1,
            attack=False,
            audit=False,
            progress=False,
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
        if number == 0:
            print("|---" + "|--:" * (len(row) - 1) + "|")


if __name__ == "__main__":
    main()
