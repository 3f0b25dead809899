"""The instruction before a transition: in words, as a site, and against the observed words."""

import numpy as np
import pytest

from fantomlab._emulator.batch.engine import BatchEngine
from fantomlab._emulator.leakage.causes import describe_cause, find_partner
from fantomlab._emulator.leakage.sample_map import SampleMap
from fantomlab._isa import LATCH_TERMS, Term
from support.thumb import (
    EVERY_WORD,
    NOP,
    PROLOGUE_CYCLES,
    halfwords,
    launch,
    random_jobs,
    random_program,
)

EORS, ANDS, PUSH = "eors r0, r1", "ands r2, r3", "push {r0, r2}"
CODE = halfwords(0x4048, 0x401A, NOP, 0x4320, 0xB405)  # and then: nop; orrs r0, r4; PUSH


@pytest.mark.parametrize(
    ("cycle", "term", "partner", "words"),
    [
        (1, Term.OPERAND_B, EORS, f"r3, after r1 of the previous instruction `{EORS}`"),
        (3, Term.OPERAND_A, ANDS, f"r0, after r2 of `{ANDS}`"),
        (3, Term.REGISTER, EORS, f"r0, after the value of `{EORS}`"),
        (6, Term.WRITE_BUS, PUSH, "r2, after r0"),
        (6, Term.MEMORY, None, "by r2"),
        (1, Term.RESULT, None, "r2"),
        (1, Term.READ_BUS, None, "read bus"),
        (-10, Term.ADDRESS, None, "the address for r1"),
    ],
)
def test_the_partner_is_the_instruction_that_the_words_name(cycle, term, partner, words):
    setup = launch(CODE)
    job = random_jobs(np.random.default_rng(0), 1)[0]
    samples = SampleMap(setup.image, BatchEngine(setup).path(job), 1)
    cycle += PROLOGUE_CYCLES["m4"]
    assert describe_cause(samples, cycle, term).split(": ")[-1] == words
    found = find_partner(samples, cycle, term)
    assert (found and samples.site(found).instruction) == partner


def test_the_partner_is_the_last_to_have_used_the_latch():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        setup, jobs = launch(random_program(rng, "m4", 15)), random_jobs(rng, 1)
        engine = BatchEngine(setup)
        samples, seen = (
            SampleMap(setup.image, engine.path(jobs[0]), 1),
            engine.observe(jobs, EVERY_WORD),
        )
        last = dict.fromkeys(LATCH_TERMS)
        for (number, _, term, part), cycle in zip(
            seen.rows.tolist(), seen.cycle[:, 0], strict=True
        ):
            if term not in last:
                continue
            found = find_partner(samples, int(cycle), Term(term), part)
            address = None if found is None else samples.site(found).address
            assert address == last[term], (seed, cycle, term)
            last[term] = seen.instructions[number].address
