"""Watches the batch engine compile, and makes it do so at once."""

from dataclasses import replace

import pytest

from fantomlab._emulator.batch import engine
from fantomlab._emulator.lowering.microcode import Status
from fantomlab._emulator.lowering.program import shared_program
from fantomlab._emulator.native import hot_code
from fantomlab._emulator.native.compiler import Compiler, Segments
from fantomlab._emulator.native.processor import Processor, this_processor


class Watch:
    """Counts what the engine does from now on, with nothing compiled or cached before."""

    def __init__(self, monkeypatch, eager=True):
        if not this_processor().is_usual:
            pytest.skip("nothing is compiled for this processor")
        self.compiled = self.refusals = self.compiled_tiles = 0
        self._monkeypatch, self.cache = monkeypatch, {}
        execute, compile_ = engine.execute, Compiler.compile

        def watched_execute(*arguments):
            status = execute(*arguments)
            (segments,) = (each for each in arguments if isinstance(each, Segments))
            self.refusals += status == Status.REFUSED
            self.compiled_tiles += status == Status.DONE and bool(segments.functions.any())
            return status

        def watched_compile(*arguments):
            self.compiled += 1
            return compile_(*arguments)

        shared_program.cache_clear()
        monkeypatch.setattr(engine, "execute", watched_execute)
        monkeypatch.setattr(Compiler, "compile", watched_compile)
        if eager:
            monkeypatch.setattr("fantomlab._emulator.native.compiler.fetch_sealed", self.cache.get)
            monkeypatch.setattr(
                "fantomlab._emulator.native.compiler.store_sealed", self.cache.__setitem__
            )
            for name in ("_CYCLES_BEFORE_A_PROFILE", "_RUNS_THAT_PAY"):
                monkeypatch.setattr(hot_code, name, 0)
            monkeypatch.setattr(hot_code, "_FEWEST_PROFILED", 2)

    def pretend(self, features):
        """Compile as for a processor with only these features, of those that this one has."""
        own = this_processor()
        if not (own.triple.startswith("x86") and all(map(own.has, features))):
            pytest.skip(f"this is no x86 processor with {features}")
        lesser = replace(own, name="x86-64", features=",".join(f"+{each}" for each in features))
        self._monkeypatch.setattr(hot_code, "this_processor", lambda: lesser)
        self._monkeypatch.setattr(Processor, "is_usual", True)
