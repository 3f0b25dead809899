"""The bench for a ChipWhisperer and its target."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar, Unpack

import numpy as np

from fantomlab._capture.bench import Acquisition, Signal, Stimuli, TransientFaultError
from fantomlab._capture.chipwhisperer.scope import Scope, UsbFaultError, device_errors, open_device
from fantomlab._capture.oracle import Oracle, WrongOutputError, cipher_oracle
from fantomlab._core import Array, FantomlabError, InputError
from fantomlab._firmware import ProtocolError, connect
from fantomlab._options import ScopeOptions, settle
from fantomlab._target import Calls, Image, recombine

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

_SET_UP_ATTEMPTS = 4
_FAILURES_BEFORE_RECONNECTING = 3
_FIRST_WINDOW_CYCLES = 256
_SPARE_MS = 5000
_GAIN_STEP_DB = 3.0
_COUNTER_SLACK = 16
"""Cycles by which the target's own count may differ from the trigger pulse."""
_LONGEST_TRACE = 1 << 28
_FLAT_SWING = 0.05
"""Of the ADC's range. Public traces of a Lite's STM32F3 span half of it, and their noise 2%."""
_FLAT_DOUBT = (
    "the bench's trial was flat, so the traces may be only noise; "
    "check the measurement cable, the shunt and the gain"
)


@dataclass(frozen=True)
class _Run:
    codes: Array
    output: bytes
    cycles: int
    """Zero if nothing can count them."""


def _miscount(cycles: int, own: int) -> str:
    return f"counter fault: the scope counted {cycles} cycles, and the target {own}"


class ChipWhispererBench:
    """Sets up the scope, flashes `image`, and checks its identity and a known answer.

    Traces cover the whole trigger pulse. An operation longer than the scope's buffer is repeated
    with the same inputs and masks, one window at a time, or streamed with `stream=True`.
    `window_cycles` keeps only that many cycles from the start. `gain` is in dB. A `scope` that
    you pass in stays connected after `close`.
    """

    emulated = False
    batch_size = 1

    def __init__(self, image: Image, **options: Unpack[ScopeOptions]) -> None:
        options = settle(ScopeOptions, options)
        if image.core != image.board.core:
            raise InputError(
                f"core {image.core} is for the emulator only: {image.board.name} has a "
                f"Cortex-{image.board.core.upper()}; leave core out"
            )
        self.image = image
        self.clipped_traces = 0
        self._oracle = cipher_oracle(image)
        self._window_cycles = options["window_cycles"]
        self._longest = _FIRST_WINDOW_CYCLES
        self._failures = 0
        self._told: set[str] = set()
        self._counter_checked = False
        self._counter_skew: int | None = None
        device = options["scope"]
        self._owned = open_device(options["serial_number"]) if device is None else None
        try:
            with device_errors():
                self.scope = Scope(self._owned if device is None else device, image.board, options)
                self._set_up(options["flash"])
        except BaseException:
            self.close()
            raise

    def _set_up(self, flash: bool) -> None:
        self.scope.configure()
        levels = 1 << self.scope.model.bits
        self.signal = Signal(
            scale=1 / levels,
            offset=-0.5,
            limits=(0, levels - 1),
            samples_per_cycle=self.scope.samples_per_cycle,
            sample_rate=self.scope.samples_per_cycle * self.scope.granted_clock_hz,
        )
        self.counter: str | None = "scope"
        """Who counts the cycles of an operation: "scope", "target" or nobody."""
        if self.scope.is_nano:
            self._stop_trusting_scope("the Nano cannot time the trigger")
        if flash:
            self.scope.flash(self.image.hex)
        self._restart()

        call = self.image.signature.trial_calls(1)
        self._probe = self.image.signature.pack(call).tobytes()
        trials = [self._persist(self._trial) for _ in range(3)]
        runs = [run for run, _ in trials]
        self._check_answers(call, runs)
        if self.counter == "scope":
            self._check_counter(trials)
        run = self._persist(lambda: self._record(self._probe))
        self.operation_cycles = run.cycles or None
        for _ in range(3 if self.scope.is_nano else 0):
            if self._clips(run.codes):
                self.scope.reset_phase()
                self._restart()
                run = self._persist(lambda: self._record(self._probe))
        self.clips = self._clips(run.codes)
        if self.clips:
            self._tell_of_clipping(self.suggest_gain())
        self.swing = float(np.ptp(np.concatenate([runs[0].codes, run.codes]))) / (levels - 1)
        """The share of the ADC's range that the trial spans."""
        self.is_flat = self.swing < _FLAT_SWING and not self.clips
        if self.is_flat or self.scope.low_gain:
            _log.warning("a weak signal can hide a leak: %s", self.describe_signal())

    def describe_signal(self) -> str:
        """The trial's swing, and what to do if it is too small."""
        swing = f"the trace spans {self.swing:.1%} of the ADC's range"
        if self.is_flat:
            gain = "" if self.scope.gain is None else ", then raise gain"
            return f"{swing}, which is flat; check the measurement cable and the shunt{gain}"
        if self.scope.low_gain:
            return f"{swing}, and the scope finds {self.scope.gain:g} dB too low; raise gain"
        return swing

    def doubts(self) -> list[str]:
        """Noise alone passes every test, and an unmasked target has no control that must leak."""
        return [_FLAT_DOUBT] if self.is_flat else []

    def provenance(self) -> dict[str, Any]:
        """What the scope made of those settings that it can only come near."""
        granted = {
            "clock_hz": self.scope.granted_clock_hz,
            "sample_rate": self.signal.sample_rate,
            "gain_db": self.scope.granted_gain,
        }
        return {"granted": granted}

    def settings(self) -> dict[str, Any]:
        return {
            "bench": "chipwhisperer",
            "scope": self.scope.model.name,
            "gain_db": self.scope.gain,
            "clock_hz": self.scope.clock_hz,
            "samples_per_cycle": self.scope.samples_per_cycle,
            "adc_bits": self.scope.model.bits,
            "stream": self.scope.stream,
            "window_cycles": self._window_cycles,
            "cycle_counter": self.counter,
        }

    def acquire(self, stimuli: Stimuli, room: Array | None = None) -> Acquisition:
        runs = [
            self._guard(self._record, job.tobytes()) for job in self.image.signature.pack(stimuli)
        ]
        self._failures = 0
        lengths = np.array([len(run.codes) for run in runs], np.int64)
        traces = np.zeros((len(runs), lengths.max(initial=0)), np.int16)
        for trace, run in zip(traces, runs, strict=True):
            trace[: len(run.codes)] = run.codes
            if self._clips(run.codes):
                self.clipped_traces += 1
                gain = self.scope.gain
                self._tell_of_clipping(None if gain is None else gain - _GAIN_STEP_DB)
        return Acquisition(
            traces=traces,
            lengths=lengths,
            cycles=np.array([run.cycles for run in runs], np.int64),
            outputs=self.image.signature.unpack(b"".join(run.output for run in runs)),
        )

    def recover(self) -> None:
        """Reset the target and drop stale replies; after repeated failures, reconnect the scope."""
        if self._failures < _FAILURES_BEFORE_RECONNECTING:
            try:
                return self._guard(self._restart)
            except TransientFaultError:
                pass
        try:
            self._guard(self.scope.reconnect)
            self._guard(self._restart)
        except TransientFaultError as error:
            raise FantomlabError(f"the bench does not recover: {error}") from error
        self._failures = 0

    def close(self) -> None:
        device, self._owned = self._owned, None
        if device is not None:
            try:
                with device_errors():
                    device.dis()
            except UsbFaultError as error:
                _log.warning("while disconnecting, %s", error)

    def suggest_gain(self) -> float | None:
        """The gain in dB, this one or lower, at which a trial trace keeps clear of the limits."""
        if self.scope.gain is None or self.scope.model.gain_db is None:
            return None
        levels = 1 << self.scope.model.bits
        try:
            for gain in np.arange(self.scope.gain, self.scope.model.gain_db[0], -_GAIN_STEP_DB):
                self.scope.set_gain(gain)
                codes = self._persist(lambda: self._record(self._probe)).codes
                # Other inputs will peak higher than the trial's.
                if 0.05 * levels < codes.min() <= codes.max() < 0.95 * levels:
                    return float(gain)
        finally:
            self.scope.set_gain(self.scope.gain)
        return None

    def lost_late_windows(self, tries: int) -> int:
        """How many captures fail that begin a buffer after the trigger, like a second window."""
        lost = 0
        for _ in range(tries):
            try:
                self._guard(self._run, self._probe, self.scope.capacity, 0)
            except TransientFaultError:
                lost += 1
                self.recover()
        return lost

    def _restart(self) -> None:
        self.scope.wait_for_lock()
        self.scope.reset_target()
        self.client = connect(self.scope.port, self.image, set_baud=self.scope.set_baud)

    def _guard(self, action: Callable[..., _Result], *arguments: Any) -> _Result:
        """Turn what a retry may cure into a TransientFaultError, and count it."""
        try:
            with device_errors():
                return action(*arguments)
        except (TransientFaultError, ProtocolError) as error:
            self._failures += (
                _FAILURES_BEFORE_RECONNECTING if isinstance(error, UsbFaultError) else 1
            )
            raise TransientFaultError(str(error)) from error

    def _persist(self, action: Callable[[], _Result]) -> _Result:
        """Retry during set-up, where no campaign loop does."""
        for _ in range(_SET_UP_ATTEMPTS):
            try:
                result = self._guard(action)
            except TransientFaultError as error:
                failure = error
                self.recover()
            else:
                self._failures = 0
                return result
        raise FantomlabError(
            f"{_SET_UP_ATTEMPTS} trial captures in a row failed: {failure}; check the cables, and "
            f"that the firmware raises PA{self.image.board.trigger_pin}, wired to TIO4"
        )

    def _trial(self) -> tuple[_Run, int | None]:
        """A short capture, and the target's own count if there are two counters."""
        run = self._run(self._probe, 0, 0)
        has_both = self.counter == "scope" and self.image.has_harness
        return run, self._own_count() if has_both else None

    def _check_answers(self, call: Calls, runs: list[_Run]) -> None:
        answers = [self.image.signature.unpack(run.output) for run in runs]
        first = recombine(answers[0], self.image.signature)
        oracle = self._oracle or Oracle("its own first answer", lambda _: first)
        try:
            for answer in answers:
                oracle.check(self.image, call, answer)
        except WrongOutputError as error:
            raise FantomlabError(
                f"the target fails the known-answer test: {error}; "
                "check the cipher's name, clock and supply"
            ) from None

    def _check_counter(self, trials: list[tuple[_Run, int | None]]) -> None:
        """Three equal runs. Old bitstreams add each pulse to the last; others read nothing."""
        self._counter_checked = True
        counts = [run.cycles for run, _ in trials]
        steps = [after - before for before, after in pairwise(counts)]
        piles_up = min(steps) > 1 and max(steps) < 1.1 * min(steps) + 2
        if piles_up or min(counts) <= 0:
            reason = (
                f"the scope's trigger counter is faulty (three equal runs took {counts} cycles)"
            )
            self._stop_trusting_scope(reason)
            _log.warning("%s, and is not used; update the scope's firmware", reason)
        elif pairs := [(run.cycles, own) for run, own in trials if own is not None]:
            self._counter_skew = self._usual_skew(pairs)

    def _usual_skew(self, pairs: list[tuple[int, int]]) -> int:
        """By how much the target's count exceeds the scope's, given both counts of some runs."""
        cycles, own = sorted(pairs, key=lambda pair: pair[1] - pair[0])[len(pairs) // 2]
        skew = own - cycles
        if abs(skew) > _COUNTER_SLACK:
            raise FantomlabError(
                f"{_miscount(cycles, own)}; check that the target runs on the scope's clock, and "
                "that its code leaves SysTick and the trigger pin alone"
            )
        for cycles, own in pairs:
            if abs(own - skew - cycles) > 1:
                self._tell_of_miscount(cycles, own)
        return skew

    def _own_count(self) -> int | None:
        if (own := self.client.last_cycles()) is None:
            self._tell(
                "one counter",
                "the operation is too long for the target's 24-bit counter, so nothing checks "
                "the scope's count of cycles",
            )
        return own

    def _stop_trusting_scope(self, reason: str) -> None:
        self.counter = "target" if self.image.has_harness else None
        if self.counter is None and self._window_cycles is None:
            raise InputError(
                f"{reason}, so the length of {self.image.name}'s operation is unknown; "
                "give window_cycles (`fantomlab cost` estimates it)"
            )

    def _record(self, job: bytes) -> _Run:
        """The whole operation, or its first `window_cycles`, in as many captures as that takes."""
        capacity = self.scope.capacity
        for _ in range(2):
            first = self._run(job, 0, self._samples_of(self._longest))
            wanted = self._samples_wanted(first.cycles)
            if len(first.codes) >= min(wanted, capacity):
                break
        else:
            raise TransientFaultError("the operation outgrew its window twice")
        parts = [first.codes]
        for offset in range(capacity, wanted, capacity):
            run = self._run(job, offset, wanted - offset)
            if run.output != first.output or abs(run.cycles - first.cycles) > 1:
                raise TransientFaultError("the runs of one trace differ in output or in length")
            parts.append(run.codes)
        return _Run(np.concatenate(parts)[:wanted], first.output, first.cycles)

    def _samples_of(self, cycles: int) -> int:
        return min(cycles, self._window_cycles or cycles) * self.scope.samples_per_cycle

    def _samples_wanted(self, counted: int) -> int:
        """The length of the trace of an operation. Later windows open wide enough for it."""
        cycles = counted or self._window_cycles or 0
        wanted, step = self._samples_of(cycles), self.scope.samples_per_cycle
        limit = self.scope.capacity if self.scope.is_nano else _LONGEST_TRACE
        if wanted > limit:
            raise InputError(
                f"a trace of {wanted // step} cycles is beyond the {limit // step} that the "
                f"{self.scope.model.name} can record; set window_cycles to at most that"
            )
        if not counted or wanted < counted * step:
            self._tell(
                "cut",
                f"traces hold the first {self._window_cycles} cycles of an operation of "
                f"{counted or 'unknown length'}: what leaks later is not seen",
            )
        if wanted > self.scope.capacity and not self.image.has_harness:
            self._tell(
                "joined",
                "each trace is joined from several runs; that is sound only if the firmware "
                "draws no randomness of its own",
            )
        self._longest = max(self._longest, cycles)
        return wanted

    def _run(self, job: bytes, offset: int, samples: int) -> _Run:
        """One operation and one capture."""
        self.scope.set_window(offset, samples)
        self.client.send(job, before_start=self.scope.arm)
        codes = self.scope.capture()
        expected_ms = int(1000 * self._longest / self.scope.clock_hz)
        output = self.client.receive(timeout_ms=_SPARE_MS + expected_ms)
        return _Run(codes, output, self._count_cycles())

    def _count_cycles(self) -> int:
        if self.counter is None:
            return 0
        if self.counter == "target":
            if not (cycles := self.client.last_cycles()):
                raise FantomlabError("the operation is too long for the target's 24-bit counter")
            return cycles
        cycles = self.scope.trigger_cycles()
        # A miscount would pass for a timing leak, so a count needs a second witness.
        if self._counter_skew is not None and (own := self._own_count()) is not None:
            if abs(own - self._counter_skew - cycles) > 1:
                self._tell_of_miscount(cycles, own)
                raise TransientFaultError(_miscount(cycles, own))
            return own - self._counter_skew
        if cycles <= 0 and self._counter_checked:
            raise TransientFaultError(f"counter fault: the scope counted {cycles} cycles")
        return cycles

    def _clips(self, codes: Array) -> bool:
        return bool(codes.min() <= 0 or codes.max() >= (1 << self.scope.model.bits) - 1)

    def _tell_of_clipping(self, gain: float | None) -> None:
        advice = (
            "check the measurement cable and the shunt" if gain is None else f"try gain {gain:g}"
        )
        self._tell("clipping", f"the ADC clips, which can hide a leak; {advice}")

    def _tell_of_miscount(self, cycles: int, own: int) -> None:
        self._tell("miscount", f"{_miscount(cycles, own)}; such runs are discarded")

    def _tell(self, topic: str, notice: str) -> None:
        if topic not in self._told:
            self._told.add(topic)
            _log.warning(notice)
