"""The batch engine against Unicorn, on random encodings."""

import numpy as np
import pytest

from fantomlab._emulator.batch.engine import BatchEngine
from fantomlab._emulator.faults import EmulationError, Fault, UnsupportedError
from fantomlab._emulator.lowering.program import shared_program
from fantomlab._emulator.unicorn.engine import ReferenceEngine
from fantomlab._isa import OPCODES, PIPELINE_TERMS, Kind
from fantomlab._target import get_board
from fantomlab._target.boards import RAM_BASE
from support.native import Watch
from support.thumb import (
    EVERY_WORD,
    JOB_SIZE,
    WEIGHTS,
    assert_same_words,
    instruction_pool,
    launch,
    random_jobs,
    random_program,
)
from support.variants import EVERYTHING

EDGES_OF_MEMORY = [0, RAM_BASE - 4, RAM_BASE + 0x1FFFC, RAM_BASE + 0x20000, 0xFFFFFFFC]
F303 = {"rules": get_board("stm32f3").cycle_rules}


def compare(seed, core, **timing):
    rng = np.random.default_rng(seed)
    setup = launch(random_program(rng, core, 25), core, **timing)
    jobs = random_jobs(rng, 11)
    batch, reference = BatchEngine(setup), ReferenceEngine(setup)
    found, expected = batch.run(jobs, WEIGHTS), reference.run(jobs, WEIGHTS)
    for row, job in enumerate(jobs):
        width = min(found.traces.shape[1], expected.traces.shape[1])
        if wrong := np.flatnonzero(found.traces[row, :width] != expected.traces[row, :width])[
            :1
        ].tolist():
            context = [cycle.instruction.text for cycle in reference.path(job)[: wrong[0] + 1][-6:]]
            pytest.fail(f"seed {seed}, job {row} differs in the last of {context}")
    np.testing.assert_array_equal(found.cycles, expected.cycles)
    np.testing.assert_array_equal(found.outputs, expected.outputs)
    assert batch.path(jobs[0]) == reference.path(jobs[0])

    seen = batch.observe(jobs, EVERY_WORD)
    sums = sum(WEIGHTS[term] * counts for term, counts in seen.sums().items())
    np.testing.assert_array_equal(sums, expected.traces)
    assert_same_words(batch.observe(jobs[:4], EVERY_WORD), reference.observe(jobs[:4], EVERY_WORD))


@pytest.mark.parametrize(
    ("core", "timing", "programs"),
    [
        ("m0", {}, 40),
        ("m3", {}, 60),
        ("m4", {}, 60),
        ("m4", F303, 60),
        ("m4", {"wait_states": 2}, 15),
        ("m4", {"wait_states": 5, "data_cache": True}, 25),
    ],
)
def test_outputs_cycles_traces_and_words_are_identical(core, timing, programs):
    first = 1000 * timing.get("wait_states", 0) + programs * (timing is F303)
    for seed in range(first, first + (programs if EVERYTHING else programs // 3)):
        compare(seed, core, **timing)


@pytest.mark.parametrize(
    ("core", "timing", "features"),
    [
        ("m0", {}, None),
        ("m4", {}, None),
        ("m4", F303, None),
        ("m4", {"wait_states": 5, "data_cache": True}, None),
        ("m4", {}, ["avx2"]),
        ("m3", {}, ["sse2"]),  # whose code is that of NEON
    ],
)
def test_compiled_code_is_identical_as_lanes_part_and_meet(monkeypatch, core, timing, features):
    watch = Watch(monkeypatch)
    if features:
        watch.pretend(features)
    rng = np.random.default_rng([ord(core[1]), len(timing), len(features or ())])
    for weights in (WEIGHTS, weights_of_pipeline()):
        setup, jobs = launch(random_program(rng, core, 20), core, **timing), random_jobs(rng, 9)
        batch, expected = BatchEngine(setup), ReferenceEngine(setup).run(jobs, weights)
        # Twins go one way everywhere, so the code that is made for them has to refuse the rest.
        # A lone job may be refused too, and the tile after it is then spent on a profile.
        for rows in ([0, 0], [0, 0], range(9), range(9), [4], range(9), [*range(9)] * 30):
            found = batch.run(jobs[rows], weights)
            width = found.traces.shape[1]
            np.testing.assert_array_equal(found.traces, expected.traces[rows, :width])
            np.testing.assert_array_equal(found.cycles, expected.cycles[rows])
            np.testing.assert_array_equal(found.outputs, expected.outputs[rows])
    assert watch.refusals >= 2
    assert watch.compiled_tiles >= 2 * 5


def weights_of_pipeline():
    return tuple(weight * (term in PIPELINE_TERMS) for term, weight in enumerate(WEIGHTS))


def test_compiled_code_faults_as_the_interpreter_does(monkeypatch):
    """Each program is compiled while its registers point to RAM, and then gets any words."""
    rng, weights, faults = np.random.default_rng(5), weights_of_pipeline(), set()
    accesses = [each for bucket in instruction_pool("m3") for each in bucket if each[1].transfer]
    accesses = [code for code, each in accesses if len(code) == 2 and each.rm is None]

    def outcome(engine, jobs):
        try:
            found = engine.run(jobs, weights)
        except EmulationError as error:
            faults.add(error.fault)
            return str(error)
        return found.traces.tobytes(), found.outputs.tobytes()

    cases = []
    for _ in range(12):
        setup = launch(b"".join(accesses[i] for i in rng.integers(len(accesses), size=2)), "m3")
        tame = np.full((2, JOB_SIZE // 4), RAM_BASE + 0x400, np.uint32).view(np.uint8)
        edges = np.array(EDGES_OF_MEMORY, np.uint32)[:, None, None] + np.zeros((2, 64), np.uint32)
        for wild in (random_jobs(rng, 9), *edges.view(np.uint8)):
            cases.append((setup, tame, wild, outcome(BatchEngine(setup), wild)))
    watch = Watch(monkeypatch)
    for setup, tame, wild, expected in cases:
        shared_program.cache_clear()  # so that each starts from what was compiled for `tame`
        engine = BatchEngine(setup)
        outcome(engine, tame)
        assert outcome(engine, wild) == expected
    assert faults >= {Fault.READ, Fault.WRITE}
    assert watch.refusals > len(cases) / 3


def test_the_programs_draw_on_every_operation_that_moves_data():
    drawn = {bucket[0][1].op for bucket in instruction_pool("m4")}
    kinds = (Kind.DATA, Kind.LOAD, Kind.STORE)
    listed = {op for op, opcode in OPCODES.items() if opcode.kind in kinds and not opcode.exclusive}
    # The first two are decoded as a MOV, and the third runs only in an image that declares it.
    assert listed - drawn == {"rrx", "adr", "parity", "tbb", "tbh"}


@pytest.mark.parametrize(("core", "timing"), [("m0", {}), ("m4", {}), ("m4", F303)])
def test_random_bytes_run_or_fault_but_never_crash_the_host(core, timing):
    rng = np.random.default_rng(3)
    outcomes = set()
    for _ in range(400):
        engine = BatchEngine(launch(rng.bytes(40), core, **timing))
        try:
            engine.run(random_jobs(rng, 9), WEIGHTS)
            engine.observe(random_jobs(rng, 9), EVERY_WORD)
        except EmulationError as error:
            outcomes.add(error.fault)
        except UnsupportedError:
            pass
    assert outcomes >= {Fault.READ, Fault.WRITE, Fault.FETCH, Fault.UNDEFINED, Fault.UNALIGNED}
