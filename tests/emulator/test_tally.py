"""The kernel's counts against NumPy's, from the words that the recorder on Unicorn saw."""

import numpy as np
import pytest

from fantomlab._emulator import CELL_NAMES, Machine, TableFullError, Tally
from fantomlab._emulator.batch.engine import BatchEngine
from fantomlab._emulator.unicorn.engine import ReferenceEngine
from fantomlab._firmware import load_target
from fantomlab._isa import PIPELINE_TERMS, Term, Timing
from support.native import Watch
from support.targets import build_foreign, write_target
from support.thumb import EVERY_WORD, launch, random_jobs, random_program


def from_words(seen):
    counted = {}
    for (number, *use), old, new, cycle in zip(
        seen.rows.tolist(), seen.old, seen.new, seen.cycle, strict=True
    ):
        bits = (old ^ new)[cycle >= 0, None] >> np.arange(32, dtype=np.uint32) & 1
        cells = {f"bit {k}": bits[:, k].sum() for k in range(32)}
        cells |= {f"weight above {k}": (bits.sum(axis=1) > k).sum() for k in range(32)}
        counted[seen.instructions[number].address, *use] = len(bits), [cells[n] for n in CELL_NAMES]
    return counted


def from_tally(engine, tally, number=0):
    return {
        (engine.instructions[instruction].address, *use): (runs, counts)
        for (instruction, *use), runs, counts in zip(
            tally.rows.tolist(),
            tally.runs[number].tolist(),
            tally.counts[number].tolist(),
            strict=False,
        )
        if runs
    }


@pytest.mark.parametrize(("seed", "count"), [(0, 1), (1, 32), (2, 37), (3, 70), (4, 255)])
def test_counts_equal_those_of_the_recorded_words(seed, count):
    rng = np.random.default_rng(seed)
    setup, jobs = launch(random_program(rng, "m4", 25)), random_jobs(rng, count)
    expected = from_words(ReferenceEngine(setup).observe(jobs, EVERY_WORD))
    engine, tally = BatchEngine(setup), Tally(Term, 2, 4096)
    engine.tally([jobs[::-1]], tally, 0)  # the first use meets new code, and starts again
    assert from_tally(engine, tally) == expected
    for number in (1, 0):
        engine.tally([jobs], tally, number)
        assert from_tally(engine, tally, number) == expected


@pytest.mark.parametrize("seed", range(3))
def test_compiled_code_gives_the_same_counts(monkeypatch, seed):
    watch, rng = Watch(monkeypatch), np.random.default_rng(seed)
    setup, jobs = launch(random_program(rng, "m3", 10), "m3"), random_jobs(rng, 9)
    engine, tally = BatchEngine(setup), Tally(Term, 1, 4096)
    for rows in ([0, 0], [0, 0, 0], range(9), range(9)):
        engine.tally([jobs[rows]], tally, 0)
        expected = from_words(ReferenceEngine(setup).observe(jobs[rows], EVERY_WORD))
        assert from_tally(engine, tally) == expected
    assert watch.compiled_tiles >= 2


def test_compiled_code_counts_lanes_that_have_looped_unequally(monkeypatch, tmp_path):
    body = """for (unsigned pass = 0; pass < 2; pass++)
        for (unsigned i = 0; i <= (in[pass] & 3u); i++)
            *(volatile uint8_t *)out += in[4 + i] ^ key[pass];"""
    image = load_target(write_target(tmp_path, body), opt="s")
    watch, machine = Watch(monkeypatch), Machine(image, Timing(image.core))
    calls, tally = image.signature.trial_calls(70), Tally(PIPELINE_TERMS, 1, 4000)
    for _ in range(2):
        machine.tally([calls], tally, 0)
        assert from_tally(machine, tally) == from_words(machine.observe(calls))
    assert watch.compiled_tiles


def test_compiled_code_counts_nothing_before_the_trigger(monkeypatch, tmp_path):
    image = load_target(build_foreign(tmp_path)[1])
    watch, machine = Watch(monkeypatch), Machine(image, Timing(image.core))
    calls, tally = image.signature.trial_calls(40), Tally(PIPELINE_TERMS, 1, 60_000)
    for _ in range(2):
        machine.tally([calls], tally, 0)
    assert from_tally(machine, tally) == from_words(machine.observe(calls))
    assert watch.compiled_tiles


def test_parts_share_the_rows_out_and_a_full_table_says_so():
    image = load_target("fantomas/table")
    machine, calls = Machine(image, Timing(image.core)), image.signature.trial_calls(255)
    found = []
    for part in range(3):
        tally = Tally(PIPELINE_TERMS, 1, 4000, part, 3)
        machine.tally([calls], tally, 0)
        found += from_tally(machine, tally).items()
    assert sorted(found) == sorted(from_words(machine.observe(calls)).items())
    with pytest.raises(TableFullError):
        machine.tally([calls], Tally(PIPELINE_TERMS, 1, 4000), 0)


def test_a_later_call_finds_its_own_variables(tmp_path):
    body = """static volatile uint32_t last = 0;
    if (last) __asm__ volatile("rbit r3, %0" :: "r"(last) : "r3");
    last = in[0] & 1;"""
    image = load_target(write_target(tmp_path, body))
    machine, calls = Machine(image, Timing(image.core)), image.signature.trial_calls(200)
    odd = calls.values["plaintext"][:, 0] & 1 == 1
    earlier, later = calls.take(slice(100)), calls.take(slice(100, 200))
    path = machine.path_after([calls.take([int(odd.argmax())]), later.take([0])])
    (address,) = {cycle.instruction.address for cycle in path if cycle.instruction.op == "rbit"}
    reached = machine.reaches([later, earlier, later], address)
    tally = Tally([Term.RESULT], 1, 100)
    machine.tally([earlier, later], tally, 0)
    runs, counts = from_tally(machine, tally)[address, 0, Term.RESULT, 0]
    assert runs == counts[CELL_NAMES.index("bit 31")] == odd[:100].sum()
    assert reached[odd[:100]].all()
    machine.tally([later], tally, 0)
    assert (address, 0, Term.RESULT, 0) not in from_tally(machine, tally)
