"""Builds, audits and mends a listing in turn, until no mend is left to make."""

from collections.abc import Callable, Mapping
from contextvars import Context
from dataclasses import replace
from pathlib import Path
from typing import Any

from fantomlab._assessment.auditing.stages import BLOCK_RUNS
from fantomlab._assessment.auditing.terms import leaking_rows
from fantomlab._assessment.constant_time.secrets import SecretTracking
from fantomlab._assessment.repairing.checks import broken
from fantomlab._assessment.repairing.document import draft
from fantomlab._assessment.repairing.mending import Mender
from fantomlab._assessment.run.fold import Workers
from fantomlab._capture import EmulatedBench, Schedule, load_image, open_emulator
from fantomlab._core import FantomlabError, InputError
from fantomlab._emulator import EmulationError
from fantomlab._firmware import Listing, Statement, keep_in_reach
from fantomlab._target import Image

_QUICK_RUNS = 2 * BLOCK_RUNS
_MOST_ROUNDS = 30
_OF_SOURCES = ("sources", "include", "define", "cflags", "opt")
"""The options that the file no longer needs."""


class Rounds:
    def __init__(
        self,
        listing: Listing,
        original: Image,
        setup: Mapping[str, Any],
        tracking: SecretTracking,
        workers: Workers,
        file: Path,
        advance: Callable[[], object],
    ) -> None:
        """`file` is scratch."""
        self._listing, self._original, self._tracking = listing, original, tracking
        self._setup = {key: value for key, value in setup.items() if key not in _OF_SOURCES}
        self._setup["cipher"] = original.cipher
        self._workers, self._file, self._advance = replace(workers, progress=False), file, advance
        self._mender, self._left = Mender(listing), _MOST_ROUNDS
        self._built: dict[str, tuple[str, EmulatedBench]] = {}
        own = original.provenance["toolchain"]
        self._toolchains = [own, "gcc" if own == "zig" else "zig"]
        self.notes: list[str] = []
        self.ran: set[Statement] = set()
        """The lines that the last round's runs reached."""
        keep_in_reach(listing)

    def bench(self, toolchain: str | None = None) -> EmulatedBench:
        """Of the listing as it stands."""
        text, toolchain = draft(self._listing, self._original), toolchain or self._toolchains[0]
        if self._built.get(toolchain, [""])[0] != text:
            self._built[toolchain] = text, self.build(text, toolchain)
        return self._built[toolchain][1]

    def build(self, text: str, toolchain: str | None = None) -> EmulatedBench:
        self._file.write_text(text, "utf-8", newline="\n")
        setup = self._setup | {"toolchain": toolchain or self._toolchains[0]}
        try:
            # In a context of its own, or a record would keep the file as a source of the user's.
            image = Context().run(load_image, self._file, setup)
            return open_emulator(image, setup, verdict=True)
        except EmulationError as error:
            raise broken(f"fails ({error})") from None
        except InputError as error:
            raise FantomlabError(f"the rewritten code cannot be built: {error}") from None

    def mend(self, schedule: Schedule, alpha: float) -> None:
        """All that short audits show, with each toolchain.

        Their assemblers choose other encodings, and their mask generators save other registers.
        """
        turn = clean = 0
        while clean < len(self._toolchains):
            toolchain = self._toolchains[turn % len(self._toolchains)]
            try:
                clean = 0 if self.mend_once(schedule, alpha, _QUICK_RUNS, toolchain) else clean + 1
            except FantomlabError as error:
                if toolchain == self._toolchains[0]:
                    raise
                self._toolchains.remove(toolchain)
                self.notes.append(f"the file is not tested with {toolchain}: {error}")
            turn += 1

    def mend_once(
        self, schedule: Schedule, alpha: float, runs: int | None, toolchain: str | None = None
    ) -> bool:
        """Returns whether anything changed."""
        bench, tracking = self.bench(toolchain), self._tracking
        findings, reached = leaking_rows(
            bench, schedule, self._workers, alpha=alpha, tracking=tracking, runs=runs
        )
        placed = self._listing.place(bench.image)
        self.ran = {placed[address] for address in reached if address in placed}
        self._advance()
        if not findings or not self._left:
            return False
        self._left -= 1
        return self._mender.mend(bench, findings)
