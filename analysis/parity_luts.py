"""The look-up tables of firmware/rtl/parity.v, counted by Yosys, as a Markdown table.

python analysis/parity_luts.py

Cruz, Guimaraes and Aranha (section 6.2) give 25 for their own design on a Cyclone V.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "firmware" / "rtl" / "parity.v"
FLOWS = {
    "Cyclone V, for speed": "synth_intel_alm -family cyclonev -noiopad -top parity",
    "Six inputs, for area": (
        "synth -top parity; abc -lut 6 -script +strash;dc2;dch;if,-a,-K,6;mfs2,-a;lutpack; clean"
    ),
}


def synthesise(flow: str, *, clear: bool, then: str) -> str:
    """What the Yosys command `then` writes of the mapped design."""
    script = f"chparam -set CLEAR {clear:d} parity; {flow}; {then}"
    command = ["yosys", "-q", "-p", script, SOURCE.name]
    return subprocess.check_output(command, cwd=SOURCE.parent, text=True)


def count_luts(flow: str, *, clear: bool) -> int:
    """The design has no state, so each of its cells is a look-up table."""
    netlist = json.loads(synthesise(flow, clear=clear, then="write_json"))
    return len(netlist["modules"]["parity"]["cells"])


def main() -> None:
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    if not shutil.which("yosys"):
        sys.exit("yosys is not installed")
    print("| Mapping | Other bits zero | Other bits left |\n|---|--:|--:|")
    for name, flow in FLOWS.items():
        print(f"| {name} | {count_luts(flow, clear=True)} | {count_luts(flow, clear=False)} |")


if __name__ == "__main__":
    main()
