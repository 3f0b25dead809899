"""Random masked gadgets in assembly. No value in them depends on a secret, but shares meet."""

import numpy as np

WORDS = 7
"""Four lie in the frame, and three wait in the high registers."""
DECLARATION = {
    "call": "gadget",
    "arg": [
        f"out:out:{4 * WORDS}:xor2:interleave=4",
        f"a:secret:{4 * WORDS}:xor2:interleave=4",
        "r:random:256",
    ],
}
_HIGH = ["r8", "r9", "r10", "r11", "r12", "lr"]
_OUT, _COUNT, _FRAME = 32, 36, 40
_HEAD = """
.syntax unified
.thumb
.global gadget
.type gadget, %function
gadget:
"""


def function(body, after=""):
    return _HEAD + f"{body}\n{after}\n".replace("; ", "\n")


class Gadget:
    """Two passes over some random steps. r0 points at the masks."""

    def __init__(self, seed, core, steps=6):
        self._random, self._narrow = np.random.default_rng(seed), core == "m0"
        self._lines, self._steps, self._after = [], [], []
        self._enter()
        self._add("again:")
        for number in range(steps):
            self._step(number)
        self._add(f"ldr r1, [sp, #{_COUNT}]; subs r1, #1; str r1, [sp, #{_COUNT}]")
        self._add("beq 1f; b again; 1:")
        self._leave()
        self.text = function("; ".join(self._lines), "; ".join(self._after))

    def compute(self, words):
        """The same on plain values, as (calls, WORDS) uint32."""
        words = words.copy()
        for count in (2, 1):
            for step in self._steps:
                step(words, count)
        return words

    def _add(self, text):
        self._lines.append(text)

    def _enter(self):
        self._add(
            "push {r4-r7, lr}; mov r4, r8; mov r5, r9; mov r6, r10; mov r7, r11; push {r4-r7}"
        )
        self._add(f"sub sp, #{_FRAME}; str r0, [sp, #{_OUT}]; mov r0, r2; mov r2, sp")
        self._add("ldm r1!, {r4-r7}; stm r2!, {r4-r7}; ldm r1!, {r4-r7}; stm r2!, {r4-r7}")
        self._add("ldm r1!, {r2-r7}")
        self._add("; ".join(f"mov {high}, r{low}" for low, high in enumerate(_HIGH, 2)))
        self._add(f"movs r1, #2; str r1, [sp, #{_COUNT}]")

    def _leave(self):
        self._add(f"ldr r0, [sp, #{_OUT}]; mov r1, sp")
        self._add("ldm r1!, {r4-r7}; stm r0!, {r4-r7}; ldm r1!, {r4-r7}; stm r0!, {r4-r7}")
        self._add("; ".join(f"mov r{low}, {high}" for low, high in enumerate(_HIGH, 2)))
        self._add(f"stm r0!, {{r2-r7}}; add sp, #{_FRAME}; pop {{r4-r7}}")
        self._add("mov r8, r4; mov r9, r5; mov r10, r6; mov r11, r7; pop {r4-r7, pc}")

    def _move(self, op, pair, word):
        if not self._narrow and self._random.random() < 0.4:
            self._add(f"{op}d {pair[0]}, {pair[1]}, [sp, #{8 * word}]")
            return
        for share in self._random.permutation(2):
            self._add(f"{op} {pair[share]}, [sp, #{8 * word + 4 * share}]")

    def _step(self, number):
        x, y = self._random.permutation(4)[:2]
        a0, a1, b0, b1, mask, t, u = (f"r{n}" for n in 1 + self._random.permutation(7))
        kind = self._random.choice(["and", "xor", "rotate", "second pass", "call", "constant"])
        if kind == "second pass":  # These flags stay live through the loads.
            self._add(f"ldr {t}, [sp, #{_COUNT}]; cmp {t}, #1")
        self._move("ldr", (a0, a1), x)
        self._move("ldr", (b0, b1), y)
        xor = f"eors {a0}, {b0}; eors {a1}, {b1}"
        if kind == "and":
            self._add(f"ldm r0!, {{{mask}}}; movs {t}, {a0}; ands {t}, {b1}; eors {t}, {mask}")
            self._add(f"movs {u}, {a1}; ands {u}, {b0}; eors {t}, {u}; ands {a0}, {b0}")
            self._add(f"eors {a0}, {mask}; ands {a1}, {b1}; eors {a1}, {t}")
        elif kind == "rotate":
            self._add(f"movs {t}, #5; rors {a0}, {t}; rors {a1}, {t}")
        elif kind == "constant":
            self._add(f"ldr {t}, =0x1234567{number % 10}; eors {a1}, {t}; b 1f; .ltorg; 1:")
        elif kind == "call":  # with a convention of its own
            self._add(f"mov {u}, lr; bl helper{number}; mov lr, {u}")
            self._after.append(f"helper{number}: {xor}; bx lr")
        elif kind == "xor":
            self._add(xor)
        elif self._narrow:
            self._add(f"bne 1f; {xor}; 1:")
        else:
            self._add(f"itte eq; eoreq {a0}, {b0}; eoreq {a1}, {b1}; movne {t}, {b0}")
        self._move("str", (a0, a1), x)

        def step(words, count):
            a, b = words[:, x], words[:, y]
            words[:, x] = {
                "and": a & b,
                "rotate": a >> 5 | a << 27,
                "constant": a ^ np.uint32(0x12345670 + number % 10),
                "second pass": a ^ b if count == 1 else a,
            }.get(kind, a ^ b)

        self._steps.append(step)
