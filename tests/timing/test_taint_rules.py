"""Taint must cover every bit that can change: by rule, and on random programs."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from fantomlab._emulator.batch.engine import BatchEngine
from fantomlab._emulator.leakage.model import NO_LEAKAGE
from fantomlab._emulator.lowering.microcode import Op
from fantomlab._emulator.tracking import tracker
from fantomlab._emulator.tracking.rules import SECRET, TAINT_RULES, VARIES, carry_and_overflow
from fantomlab._emulator.tracking.start import Start
from fantomlab._target.boards import RAM_BASE
from support.thumb import EDGES, JOB_SIZE, STACK, launch, random_jobs, random_program

WORD = 0xFFFFFFFF


def test_every_arithmetic_operation_has_a_rule():
    assert set(TAINT_RULES) == {op for op in Op if op < Op.COPY}


def flags(a, s, b, t):
    carry, overflow = carry_and_overflow((a, s), (b, t), TAINT_RULES[Op.ADD](a, s, b, t))
    top = 1 << 31
    return carry[0] & top | (overflow[0] & top) >> 1, (
        carry[1] & top * SECRET | (overflow[1] & top * SECRET) >> 1
    )


@pytest.mark.parametrize(
    "rule", [*TAINT_RULES.values(), flags], ids=[*(op.name for op in TAINT_RULES), "flags"]
)
def test_no_bit_changes_outside_its_taint(rule):
    rng = random.Random(1)

    def word():
        bits = rng.getrandbits(32)
        return rng.choice([0, rng.choice(EDGES), bits, bits >> rng.randrange(32)])

    for _ in range(800):
        a, b, secret_a, secret_b, mask_a, mask_b = (word() for _ in range(6))
        value, taint = rule(
            a, secret_a * SECRET | mask_a * VARIES, b, secret_b * SECRET | mask_b * VARIES
        )
        # Whatever the masks are in another run, secrets change only the bits marked secret.
        a, b = a ^ word() & mask_a, b ^ word() & mask_b
        with_other_masks = rule(a, 0, b, 0)[0]
        with_other_secrets = rule(a ^ word() & secret_a, 0, b ^ word() & secret_b, 0)[0]
        assert not (value ^ with_other_secrets) & ~taint & WORD
        assert not (with_other_masks ^ with_other_secrets) & ~(taint >> 32)


def test_taint_stays_narrow_where_bits_are_settled():
    byte = 0xFF * SECRET
    assert TAINT_RULES[Op.AND](0x5A, byte, 0x0F, 0) == (0x0A, 0x0F * SECRET)
    assert TAINT_RULES[Op.ADD](0x5A, byte, 0x2000_0100, 0)[1] == byte
    assert TAINT_RULES[Op.BELOW](0x5A, byte, 0x100, 0) == (WORD, 0)
    assert TAINT_RULES[Op.EQUAL](0x5A, byte, 0x15A, 0) == (0, 0)


@pytest.mark.parametrize(("core", "programs"), [("m4", 60)])
def test_random_programs_agree_with_the_engine_and_hide_no_dependence(core, programs, monkeypatch):
    memories, outcomes = [], set()
    real_memory = tracker.TaintedMemory
    monkeypatch.setattr(
        tracker,
        "TaintedMemory",
        lambda *given: memories.append(real_memory(*given)) or memories[-1],
    )
    for seed in range(programs):
        rng = np.random.default_rng(seed)
        setup = launch(random_program(rng, core, 12), core)
        secret = np.zeros(JOB_SIZE // 4, np.uint32)
        secret[rng.integers(8, size=2)] = WORD, rng.integers(1 << 32)
        jobs = random_jobs(rng, 32).view(np.uint32)
        jobs = (jobs[0] & ~secret | jobs & secret).view(np.uint8)
        engine = BatchEngine(setup).run(jobs, NO_LEAKAGE)

        ram = bytearray(setup.snapshot.ram)
        ram[STACK - RAM_BASE : STACK - RAM_BASE + JOB_SIZE] = jobs[0].tobytes()
        start = Start(
            type(setup.snapshot)(**vars(setup.snapshot) | {"ram": bytes(ram)}),
            {STACK + 4 * i: int(bits) * SECRET for i, bits in enumerate(secret)},
        )
        monkeypatch.setattr(tracker, "Starts", lambda _, s=start: SimpleNamespace(of=lambda _: s))
        trail = tracker.Tracker(SimpleNamespace(launch=setup, image=setup.image)).follow(jobs[0])

        assert trail.output == engine.outputs[0].tobytes(), seed
        kinds = {kind for kind, _, _ in trail.uses}
        outcomes |= kinds or {"clean"}
        if not kinds - {"select"}:
            assert len(set(engine.cycles)) == 1, seed
        if "branch" not in kinds and not trail.gaps:
            words = engine.outputs.view(np.uint32)
            changed = np.bitwise_or.reduce(words ^ words[0])
            for index in np.flatnonzero(changed).tolist():
                address, memory = RAM_BASE + 4 * index, memories[-1]
                # A stray store may hit saved registers, which tracking spares on purpose.
                if "address" not in kinds or address not in memory._saved_registers:
                    assert not int(changed[index]) & ~(memory.read(address)[1] >> 32), seed
    assert outcomes >= {"clean", "branch", "address"}
