"""firmware/rtl/parity.v in Icarus Verilog, against the emulator's instruction."""

import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fantomlab
from support import ROOT, require_program
from support.targets import write_target

SCRIPT = runpy.run_path(str(ROOT / "analysis" / "parity_luts.py"))
DESIGN = SCRIPT["SOURCE"].read_text()
LOWEST_BITS = np.array([0x55555555, 0x11111111, 0x01010101, 0x00010001, 1, 1, 1, 1])


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """Rows of n, a, b and the emulator's result. Each bit of a meets each of b, alone."""
    single = [(1 << i, 1 << j) for i in range(32) for j in range(32)]
    dense = np.random.default_rng(0).integers(1 << 32, size=(500, 2))
    pairs = np.vstack([single, dense, [(0, 0), (0xFFFFFFFF, 0xFFFFFFFF)]])
    rows = np.array([(n, a, b, 0) for n in range(8) for a, b in pairs], "<u4")
    cases = "".join(f"case {n}: w[3] = PARITY({n}, w[1], w[2]); break;" for n in range(8))
    body = (
        "uint32_t *w = (uint32_t *)out; for (int i = 0; i < 16; i++) out[i] = in[i];"
        f"switch (w[0] & 7) {{ {cases} }}"
    )
    target = write_target(tmp_path_factory.mktemp("parity"), body, before='#include "parity.h"')
    batch = fantomlab.simulate(target, rows.view(np.uint8), bytes(16), noise=0)
    return np.ascontiguousarray(batch.ciphertexts).view("<u4")


def simulated(verilog, rows, folder):
    (folder / "parity.v").write_text(verilog)
    (folder / "vectors.hex").write_text("".join(f"{n:x}{a:08x}{b:08x}\n" for n, a, b, _ in rows))
    bench = Path(__file__).with_name("parity_bench.v")
    options = ["-g2005", f"-Pbench.COUNT={len(rows)}", "-o", "bench"]
    subprocess.run(
        [require_program("iverilog"), *options, bench, "parity.v"], cwd=folder, check=True
    )
    printed = subprocess.check_output([require_program("vvp"), "bench"], cwd=folder, text=True)
    return np.array([int(word, 16) for word in printed.split()])


def test_every_chunk_size_equals_the_emulators(emulated, tmp_path):
    np.testing.assert_array_equal(simulated(DESIGN, emulated, tmp_path), emulated[:, 3])


def test_without_clearing_only_the_other_bits_differ(emulated, tmp_path):
    results = simulated(DESIGN.replace("CLEAR = 1", "CLEAR = 0"), emulated, tmp_path)
    assert (results != emulated[:, 3]).any()
    np.testing.assert_array_equal(results & LOWEST_BITS[emulated[:, 0]], emulated[:, 3])


def test_a_wrong_design_is_caught(emulated, tmp_path):
    results = simulated(DESIGN.replace("n >= 4", "n == 4"), emulated, tmp_path)
    assert set(emulated[results != emulated[:, 3], 0]) == {5, 6, 7}


def test_the_tables_that_are_counted_compute_it(emulated, tmp_path):
    require_program("yosys")
    flow = SCRIPT["FLOWS"]["Six inputs, for area"]
    netlist = SCRIPT["synthesise"](flow, clear=True, then="write_verilog -noattr")
    np.testing.assert_array_equal(simulated(netlist, emulated, tmp_path), emulated[:, 3])
    assert netlist.count(" >> ") == SCRIPT["count_luts"](flow, clear=True)


def test_clearing_costs_tables_on_a_cyclone():
    require_program("yosys")
    flow = SCRIPT["FLOWS"]["Cyclone V, for speed"]
    left, zero = (SCRIPT["count_luts"](flow, clear=clear) for clear in (False, True))
    assert 16 <= left < zero <= 50  # each of the 16 even bits needs a table of its own
