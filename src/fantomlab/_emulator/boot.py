"""Brings an image, in Unicorn, to the point from which its jobs start."""

import logging
from functools import partial

from fantomlab._core import Bytes, FantomlabError
from fantomlab._emulator.engine import Buffers, Serial, Snapshot
from fantomlab._emulator.faults import EmulationError, Fault, fault_error
from fantomlab._emulator.peripherals import CPACR, FPU_ACCESS, RNG_CR, RNG_ENABLE, rng_states
from fantomlab._emulator.unicorn.board import EmulatedBoard
from fantomlab._firmware import Client, ProtocolError, connect, parse_stock_reply
from fantomlab._options import MAX_CYCLES
from fantomlab._target import Image

_USE_CALL = "To test one function of an ELF file, with no UART, name it with --call"


class Boot:
    """`job` is packed by the image's signature. No instruction is watched from Python."""

    route: Buffers | Serial
    snapshot: Snapshot

    def __init__(self, image: Image, job: Bytes, max_cycles: int | None = None) -> None:
        self._image, self._job = image, job
        self._limit = max_cycles and max(max_cycles, MAX_CYCLES)
        self._board = board = EmulatedBoard(image, max_cycles=self._limit or MAX_CYCLES)
        self._client = self._connect() if image.entry is None else None
        self.protocol = self._client.protocol if self._client else ""
        if self._client is None:
            self._prepare_call()
        elif image.has_harness:
            self._client.send(job.tobytes())
            if not board.run(until_trigger=True, until_start=True):
                raise fault_error(image, Fault.NO_TRIGGER, board.pc)
        if image.has_harness:
            addresses = image.symbols["harness_job"], image.symbols["harness_output"]
            self.route = Buffers(*addresses, image.signature.output_size)
        else:
            self.route = Serial(partial(parse_stock_reply, self.protocol))
        self.snapshot = board.snapshot()

    @property
    def instructions(self) -> int:
        """That `finish` has run, and up to a quarter more."""
        return self._board.longest_run

    def finish(self) -> bytes:
        """Run the job, and give its answer: over the UART, if there is one."""
        board, route = self._board, self.route
        board.max_cycles, board.longest_run = self._limit, 0
        if isinstance(route, Buffers):
            board.poke(route.job, self._job.tobytes())
            board.peripherals.rng_state = int(rng_states(self._job))
            if self._client is None:
                board.run(until_trigger=False)
                return board.peek(route.output, route.output_size)
        assert self._client is not None
        if isinstance(route, Serial):
            self._client.send(self._job.tobytes())
        board.run()
        return self._client.receive()

    def _connect(self) -> Client:
        image = self._image
        try:
            self._board.run()
        except EmulationError as error:
            if image.has_harness or self._board.peripherals.uart_polled:
                raise
            raise FantomlabError(_never_polls(image, error, self._board.max_cycles)) from None
        try:
            return connect(self._board, image)
        except ProtocolError as error:
            if image.has_harness:
                raise
            raise ProtocolError(f"{error}. {_USE_CALL}") from None

    def _prepare_call(self) -> None:
        """What start-up code would do, beyond the variables that are preloaded."""
        board, image = self._board, self._image
        board.peripherals.registers[RNG_CR] = RNG_ENABLE
        if image.core == "m4":
            board.peripherals.registers[CPACR] = FPU_ACCESS
        for constructor in image.constructors:
            before = board.snapshot()
            try:
                board.call(constructor)
            except EmulationError as error:
                board.restore(before)
                logging.getLogger(__name__).warning(
                    "the constructor %s is left out, since it fails without the program's "
                    "start-up code: %s",
                    *(image.locate(constructor).function, error),
                )


def _never_polls(image: Image, error: EmulationError, limit: int | None) -> str:
    uart = image.board.registers.uart.name
    if error.fault is not Fault.ENDLESS:
        return f"{error}. It never polled its UART ({uart}). {_USE_CALL}"
    return (
        f"{image.name} never polls its UART ({uart} of the {image.board.name}): {limit:,} "
        f"instructions after reset (max_cycles) it is in {image.locate(error.address)}. {_USE_CALL}"
    )
