"""Benches of one image share its program, which therefore outlives an interrupted call."""

from itertools import count

import numpy as np
import pytest

import fantomlab
from fantomlab._emulator.lowering.emitter import Emitter
from fantomlab._emulator.lowering.program import Program, shared_program
from fantomlab._firmware import load_target
from fantomlab._isa import Term, Timing
from support.targets import blocks

TARGET, OPTIONAL = "fantomas/table", [Term.BIT_PAIRS]


def interrupt(monkeypatch, work, after):
    """As Ctrl-C does in a notebook, after so many micro-operations."""
    emit, emitted = Emitter.emit, count()

    def counted(*arguments, **options):
        if next(emitted) == after:
            raise KeyboardInterrupt
        emit(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Emitter, "emit", counted)
        with pytest.raises(KeyboardInterrupt):
            work()


@pytest.mark.parametrize("after", [40, 700, 1500])
def test_a_call_after_an_interrupted_one_is_right(monkeypatch, after):
    def traces():
        return fantomlab.simulate(TARGET, blocks(3), bytes(16), seed=1).traces

    expected = traces()
    shared_program.cache_clear()
    interrupt(monkeypatch, traces, after)
    np.testing.assert_array_equal(traces(), expected)


@pytest.mark.parametrize("share", [0.5, 1.5], ids=["the program", "its variant"])
def test_variants_number_alike_after_an_interrupt(monkeypatch, share):
    image = load_target(TARGET)
    starts = image.symbols["target_encrypt"], image.symbols["run_job"]
    whole, program = (Program(image, Timing.of(image)) for _ in range(2))
    whole.lower_from(starts[0])
    after = int(share * len(whole.arrays[0]))
    whole.lower_from(starts[1])

    program.with_terms(OPTIONAL)
    interrupt(monkeypatch, lambda: program.lower_from(starts[0]), after)
    assert len(program.with_terms([Term.BYTE_PAIRS]).instructions) == len(program.instructions)
    program.lower_from(starts[1])
    for terms in ([], OPTIONAL):
        ours, theirs = program.with_terms(terms), whole.with_terms(terms)
        assert len(ours.instructions) == len(theirs.instructions)
        for found, expected in zip(ours.arrays, theirs.arrays, strict=True):
            np.testing.assert_array_equal(found, expected)
