"""What each countermeasure leaves to a cache attacker, on emulated address traces.

python analysis/cache_attack.py [--long]

`--long` instead enumerates the 2^32 keys that aligned 64-byte lines leave, which takes minutes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import fantomlab

SEEDS = range(5)
FIRST_SHARE = {"first_share_only": True}
CASES: list[tuple[str, str, int, str, int, dict[str, Any]]] = [
    # variant, note, line bytes, observer, encryptions, other options
    ("table", "", 1, "access", 1, {}),
    ("table", "", 16, "access", 1, {}),
    ("table", "", 64, "access", 1, {}),
    ("table", "", 64, "access", 4, {}),
    ("aligned", "", 64, "access", 1, {}),
    ("table", "", 16, "layer", 16, {}),
    ("compact", "", 1, "access", 1, {}),
    ("compact", "", 16, "access", 1, {}),
    ("compact", "", 64, "access", 16, {}),
    ("preload", "", 16, "access", 1, {}),
    ("preload", "", 16, "layer", 16, {}),
    ("masked", ", unshared key, first share", 1, "access", 1, FIRST_SHARE | {"shared_key": False}),
    ("masked", ", shared key, first share", 1, "access", 1, FIRST_SHARE),
    ("masked", ", shared key, both shares", 1, "access", 1, {}),
    ("masked", ", shared key, both shares", 16, "access", 4, {}),
    ("ct", "", 1, "access", 1, {}),
]


@contextmanager
def aligned_table() -> Iterator[Path]:
    """`table`, with its tables on a 64-byte boundary."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "aligned.c")
        # The path starts from the lab's include folder.
        path.write_text('#define TABLE_ALIGNMENT 64\n#include "../ciphers/fantomas/table.c"\n')
        yield path


def table(aligned: Path) -> None:
    print(
        "| Target | Line bytes | Observer | Encryptions | First round | Last | Both | Keys found |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for variant, note, line_bytes, observer, encryptions, options in CASES:
        results = [
            fantomlab.cache_attack(
                aligned if variant == "aligned" else f"fantomas/{variant}",
                cipher="fantomas",
                line_bytes=line_bytes,
                observer=observer,
                encryptions=encryptions,
                seed=seed,
                **options,
            )
            for seed in SEEDS
        ]
        bits = zip(
            *((r.first_round_bits, r.last_round_bits, r.key_bits) for r in results), strict=True
        )
        name = "`table`, aligned" if variant == "aligned" else f"`{variant}`{note}"
        cells = [name, line_bytes, observer, encryptions, *(round(median(each)) for each in bits)]
        found = sum(result.key is not None for result in results)
        print(f"| {' | '.join(map(str, cells))} | {found} of {len(results)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true")
    with aligned_table() as path:
        if parser.parse_args().long:
            options: dict[str, Any] = {"line_bytes": 64, "search_bits": 32, "seed": 0}
            print(fantomlab.cache_attack(path, cipher="fantomas", **options))
        else:
            table(path)
