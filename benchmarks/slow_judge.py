"""Says whether masked assembly leaks, with nothing of fantomlab's.

It runs the text in NumPy under the rules of the manual's `pipeline` model. Each bit that
a term compares, their weight and its square get an analysis of variance over random secrets. It
knows only the instructions of fantomas/hardened and of the flaws that mutation.py plants.
"""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Words = NDArray[Any]
"""Of uint32, one for each run."""

SECRETS = 16
THRESHOLD = stats.chi2.isf(1e-10, SECRETS - 1)
PASSES_JUDGED = 2
"""Of a loop. Later ones repeat the second."""
FLASH, OUT, BLOCK, KEY, STACK = 0x08001000, 0x20000060, 0x20000000, 0x20000020, 0x20009E80
SAVED = ["r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "lr"]
LATCHES = ["A", "B", "ALU", "bus", "read", "write", "RAM"]
BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(float)
WEIGHT = np.array([value.bit_count() for value in range(1 << 16)], np.uint8)
LOGIC: dict[str, Any] = {
    "eor": np.bitwise_xor,
    "and": np.bitwise_and,
    "tst": np.bitwise_and,
    "orr": np.bitwise_or,
    "bic": lambda a, b: a & ~b,
    "add": np.add,
    "addw": np.add,
    "subw": np.subtract,
    "cmp": np.subtract,
}


def parse(text: str) -> tuple[list[tuple[int, str, list[str]]], dict[str, int], Words]:
    """The instructions with their lines, the labels, and the constants."""
    code: list[tuple[int, str, list[str]]] = []
    labels, data, in_data = {}, b"", False
    for number, line in enumerate(text.splitlines(), 1):
        line = line.split("/*")[0].strip()
        name, _, rest = line.partition(" ")
        operands = re.findall(r"[^\s,\[\]{}]+", rest.replace(" + ", "+"))
        in_data |= ".rodata" in line
        if name.endswith(":"):
            labels[name[:-1]] = FLASH + len(data) if in_data else len(code)
        elif name in (".word", ".hword"):
            size = 4 if name == ".word" else 2
            data += b"".join(int(each, 0).to_bytes(size, "little") for each in operands)
        elif name.isalpha() and name.islower():
            code.append((number, name, operands))
    return code, labels, np.frombuffer(data, np.uint32)


class Judge:
    def __init__(self, text: str, runs: int, seed: int) -> None:
        """`runs` is for each secret."""
        self.code, self.labels, self.flash = parse(text)
        self.random, self.size = np.random.default_rng(seed), SECRETS * runs
        self.secret = np.arange(self.size) // runs
        self.zero = np.zeros(self.size, np.uint32)
        self.active = np.ones(self.size, bool)
        self.state: dict[str | int, Words] = {}
        """Registers and latches by name, and RAM by address."""
        for name, value in {"r0": OUT, "r1": BLOCK, "r2": KEY, "sp": STACK}.items():
            self.state[name] = self.zero + np.uint32(value)
        for address in (*range(BLOCK, BLOCK + 16, 4), *range(KEY, KEY + 16, 4)):
            self.state[address + 16] = self.fresh()
            self.state[address] = self.state[address + 16] ^ self.fresh()[self.secret]
        self.line, self.judged, self.equal = 0, True, self.active
        self.leaking: set[int] = set()

    def leaking_lines(self) -> set[int]:
        position, rejoin, seen = 0, -1, Counter[int]()
        while position < len(self.code):
            if position == rejoin:
                self.active = np.ones(self.size, bool)
            self.line, name, operands = self.code[position]
            seen[position] += 1
            self.judged = seen[position] <= PASSES_JUDGED
            position += 1
            if name != "bne":
                self.execute(name, operands)
            elif self.labels[operands[0]] > position:
                self.active, rejoin = self.equal, self.labels[operands[0]]
            elif not self.equal.all():
                position = self.labels[operands[0]]
        return self.leaking

    def execute(self, name: str, operands: list[str]) -> None:
        if name.startswith(("ldr", "str")):
            self.transfer(name, *operands)
        elif name in ("push", "pop"):
            for index, register in enumerate(SAVED):
                self.transfer("str" if name == "push" else "ldr", register, "sp", f"#{4 * index}")
            self.state["sp"] = self.state["sp"] - np.uint32(8)  # any public step will do
        elif name == "bl":
            for holder in ("r0", "r1", "r2", "r3", "r12", *LATCHES):
                self.replace(holder, self.fresh())
        elif name == "movw":
            self.result(operands[0], self.operand(operands[1]))
        elif name == "movt":
            self.result(operands[0], self.read("A", operands[0]) | self.operand(operands[1]) << 16)
        elif name == "ubfx":
            low, width = (int(each[1:]) for each in operands[2:])
            self.result(operands[0], self.read("B", operands[1]) >> low & (1 << width) - 1)
        else:
            target, first, *second = [None, *operands] if name in ("cmp", "tst") else operands
            value = LOGIC[name](self.read("A", str(first)), self.operand(*map(str, second)))
            self.equal = self.equal if target else value == 0
            self.result(target, value)

    def transfer(self, name: str, register: str, base: str, *offset: str) -> None:
        address = self.read("A", base) + (self.operand(*offset) if offset else 0)
        self.replace("bus", address)
        cell, shift = int(address[0]) & ~3, (address & 3) * 8
        mask = np.uint32(0xFFFF if name.endswith("h") else 0xFFFFFFFF)
        in_ram = cell >= BLOCK
        word = self.state.get(cell, self.zero) if in_ram else self.flash[(address - FLASH) >> 2]
        if name.startswith("ldr"):
            self.replace("read", word)
            if in_ram:
                self.replace("RAM", word)
            self.test(word >> shift & mask)
            self.replace(register, word >> shift & mask)
        else:
            value = self.read("B", register) & mask
            self.test(value)
            for holder in ("write", "RAM", cell):
                self.replace(holder, word & ~(mask << shift) | value << shift)

    def operand(self, text: str, shift: str = "lsl", by: str = "#0") -> Words:
        if text.startswith("#:"):
            _, half, place = text.split(":")
            label, _, offset = place.strip("()").partition("+")
            address = self.labels[label] + int(offset or 0)
            return self.zero + np.uint32(address >> 16 * (half == "upper16") & 0xFFFF)
        if text.startswith("#"):
            return self.zero + np.uint32(int(text[1:], 0))
        value, count = self.read("B", text), int(by[1:])
        if shift == "ror":
            return value >> count | value << 32 - count
        return value << count if shift == "lsl" else value >> count

    def read(self, latch: str, register: str) -> Words:
        value = self.state.get(register, self.zero)
        self.replace(latch, value)
        return value

    def result(self, register: str | None, value: Words) -> None:
        self.test(value)
        for holder in ("ALU", register) if register else ("ALU",):
            self.replace(holder, value)

    def replace(self, holder: str | int, value: Words) -> None:
        old = self.state.get(holder, self.zero)
        self.test(old ^ value)
        self.state[holder] = np.where(self.active, value, old).astype(np.uint32)

    def fresh(self) -> Words:
        return self.random.integers(0, 1 << 32, self.size, np.uint32)

    def test(self, words: Words) -> None:
        if not self.judged or self.line in self.leaking or (words == words[0]).all():
            return
        secret = self.secret
        if not self.active.all():
            words, secret = words[self.active], secret[self.active]
        sizes = np.bincount(secret, minlength=SECRETS)[:, None]
        octets = words.astype(np.uint32).view(np.uint8).reshape(-1, 4).T
        weight = WEIGHT.take(words & 0xFFFF) + WEIGHT.take(words >> 16)
        spread = (np.arange(33) - weight.mean()) ** 2
        features = [(weight, np.c_[np.arange(33), spread])]
        features += [(octet, BITS) for octet in octets if octet.any()]
        for values, table in features:
            counts = np.bincount(secret * len(table) + values, minlength=SECRETS * len(table))
            counts = counts.reshape(SECRETS, -1)
            deviations = table - counts.sum(axis=0) @ table / len(words)
            variance = counts.sum(axis=0) @ deviations**2 / len(words)
            between = ((counts @ deviations) ** 2 / np.maximum(sizes, 1)).sum(axis=0)
            if (between > THRESHOLD * variance + 1e-6).any():
                self.leaking.add(self.line)
