"""The exit status of `assess --baseline` after edits of real targets, over seeds. Prints Markdown.

Every edit changes the image, and moves the lines. The baseline has a seed of its own.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import fantomlab

CIPHERS = Path(__file__).resolve().parents[1] / "firmware" / "ciphers"
ASSEMBLY = """.syntax unified
.thumb
.global target_encrypt_masked
.thumb_func
target_encrypt_masked:
    push {r4-r7, lr}
    .irp at, 0, 4, 8, 12, 16, 20, 24, 28
    ldr r4, [r1, #\\at]
    ldr r5, [r2, #\\at]
    eors r4, r5
    str r4, [r0, #\\at]
    .endr
    ldr r6, [r2]
    ldr r7, [r2, #16]
    eors r6, r7
    movs r3, #0
    pop {r4-r7, pc}
"""
NOP = '    __asm__ volatile("nop");\n'


class Subject(NamedTuple):
    name: str
    file: str
    after: str
    """The line below which the edits go."""
    harmless: str
    leaking: str


SUBJECTS = [
    Subject(
        "Masked Fantomas, C, edited after the rounds",
        "fantomas/masked.c",
        "            EACH_ROW(ADD_KEY);\n            EACH_ROW(PUT_BACK);\n        }\n    }\n",
        NOP,
        "    *(volatile uint8_t *)out[0] = key[0][0] ^ key[1][0];\n",
    ),
    Subject(
        "Masked Fantomas, C, edited in the AND gadget",
        "fantomas/masked.c",
        "    shared_row product;\n",
        NOP,
        "    (void)value_barrier(a[0] ^ a[1]);\n    *(volatile uint32_t *)product = a[0] ^ a[1];\n",
    ),
    Subject(
        "Unmasked AES, C",
        "aes128/bytewise.c",
        "        ROUND_MARK();\n",
        NOP,
        "        ((volatile uint8_t *)out)[3] = out[3];\n",
    ),
    Subject(
        "Masked key addition, assembly",
        "own.S",
        "    movs r3, #0\n",
        "    nop\n",
        "    ldr r6, [r2]\n    ldr r7, [r2, #16]\n    eors r6, r7\n",
    ),
]


def measure(subject: Subject, folder: Path, seeds: int, traces: int) -> list[str]:
    path = folder / subject.file
    original = path.read_text()
    assert original.count(subject.after) == 1

    def assess(edit: str, seed: int, **options: Any) -> Any:
        moved = "\n\n" if edit else ""
        path.write_text(moved + original.replace(subject.after, subject.after + edit))
        return fantomlab.assess(
            path, traces=traces, seed=seed, attack=False, progress=False, **options
        )

    old = assess("", 0, keep_going=True)
    cells = [subject.name, str(len(fantomlab.diff(old, old).unchanged))]
    for edit in (subject.harmless, subject.leaking):
        results = [assess(edit, seed, baseline=old) for seed in range(1, seeds + 1)]
        cells.append(", ".join(str(result.baseline["status"]) for result in results))
        cells.append(", ".join(str(len(result.baseline["new"])) for result in results))
        if edit == subject.harmless:
            cells.append(", ".join(str(len(result.baseline["fixed"])) for result in results))
    path.write_text(original)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--traces", type=int, default=2000)
    arguments = parser.parse_args()
    print("| Target | Old leaks | A `nop`: status | new | fixed | A leak: status | new |")
    print("|---|--:|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(shutil.copytree(CIPHERS, Path(name, "ciphers")))
        (folder / "own.S").write_text(ASSEMBLY)
        for subject in SUBJECTS:
            cells = measure(subject, folder, arguments.seeds, arguments.traces)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
