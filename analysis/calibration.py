"""The manual's figures on calibration: the emulator fitted to an STM32F303, on a byte-wise AES.

    python analysis/calibration.py IMAGE FOLDER

IMAGE is `simpleserial-aes-CWLITEARM.hex`, and FOLDER holds the sets `premade`, `exercise-1` and
`exercise-2`, all of Gijs Burghoorn's "Introduction to Power Analysis"
(coastalwhite/intro-power-analysis, MIT).
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import fantomlab
from fantomlab.analysis import Centre

KEYS = {
    "premade": b"H4ck3rm4n-l33t42",
    "exercise-1": b"w0w-much-c00l :)",
    "exercise-2": b"0n1y-tw3nty-w0w!",
}
CODES = 1024  # of the converter, in one unit of the traces
PROFILING_TRACES, ATTACKED_TRACES, SEEDS = 2000, 20, 5


def measured(folder: Path) -> Any:
    traces, plaintexts = (np.load(folder / name) for name in ("traces.npy", "textins.npy"))
    return fantomlab.from_arrays(
        traces, plaintexts=plaintexts, key=KEYS[folder.name], cipher="aes128"
    )


def table(heading: str, rows: list[list[object]]) -> None:
    print(f"\n| {heading} |\n{'|---' * len(rows[0])}|")
    for row in rows:
        print("|", " | ".join(f"{x:.2f}" if isinstance(x, float) else str(x) for x in row), "|")


def templates(image: str, model: dict[str, Any], seed: int) -> Any:
    plaintexts, keys = np.random.default_rng(seed).integers(
        0, 256, (2, PROFILING_TRACES, 16), np.uint8
    )
    emulated = fantomlab.simulate(image, plaintexts, keys, model=model, seed=seed)
    return fantomlab.profile(emulated, cipher="aes128", steps=[Centre()])


def right_bytes(result: Any, data: Any) -> int:
    return int((result.scores.argmax(axis=1) == data.keys[0]).sum())


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    image, sets = sys.argv[1], {name: measured(Path(sys.argv[2], name)) for name in KEYS}
    fit = fantomlab.calibrate(image, sets["premade"], test=sets["exercise-1"])
    model = fit.model
    print(f"Held-out R²: {fit.held_out_r2:.3f}, and {fit.default_r2:.3f} with the default weights")
    print(f"Slips: {fit.slips}. Noise: {CODES * model['noise']:.1f} codes")
    print(f"Response from lag -{model['lead']}:", np.round(model["response"][:12], 2))
    print("Phases:", np.round(model["phases"], 2))
    terms = sorted(model["weights"].items(), key=lambda item: -item[1])
    table(
        "Term | Codes a bit | Offset",
        [[f"`{term}`", CODES * weight, model["offsets"][term]] for term, weight in terms],
    )
    table(
        "Function | Samples | In the fit | Left out | Left out, default weights",
        [list(row.values()) for row in fit.functions],
    )

    profiles, few = [templates(image, model, seed) for seed in range(SEEDS)], sets["exercise-2"]
    found = [right_bytes(each.attack(few), few) for each in profiles]
    print(f"\nBytes of exercise-2 from emulated templates, by seed: {found}")
    print("From CPA:", right_bytes(fantomlab.cpa(few), few))
    parts = [sets["exercise-1"][at : at + ATTACKED_TRACES] for at in range(0, 100, ATTACKED_TRACES)]
    print(
        "Of each 20 traces of exercise-1:", [right_bytes(profiles[0].attack(x), x) for x in parts]
    )
    print("From CPA:", [right_bytes(fantomlab.cpa(x), x) for x in parts])


if __name__ == "__main__":
    main()
