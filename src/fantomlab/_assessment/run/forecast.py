"""What the runs of a long call will take: refused if it is too much memory, and told if slow."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from fantomlab._capture import Bench, Campaign, EmulatedBench
from fantomlab._core import WORTH_A_WARNING, duration, gigabytes, require_memory

LONGEST_AUDITED = 1_000_000
"""In cycles. An audit's time grows with their square."""
SHORTER_CALL = "move work into a set-up function (--setup-call), or --call one part of it"
_SURELY_QUICK = 5 * 10**9
"""Samples."""

# In bytes, from the peaks of benchmarks/long_calls.py.
_ANY_CALL = 1200 << 20
_A_SAMPLE, _SAMPLES_INCLUDED = 48, 16_000_000
"""For the batches, the paths and the controls. Up to so many samples, a batch has a fixed size."""
_A_TESTED_SAMPLE, _AT_HIGHER_ORDERS = 45, 270


def too_long_to_audit(bench: Bench) -> bool:
    return isinstance(bench, EmulatedBench) and bench.machine.typical_cycles > LONGEST_AUDITED


def peak_memory(bench: EmulatedBench, options: Mapping[str, Any]) -> int:
    start, stop = options["window"] or (0, bench.samples)
    tested = max(min(stop, bench.samples) - start, 0)
    order = max(options["order"], 2 if options["pairs"] else 1)
    sums = tested * (_A_TESTED_SAMPLE if order == 1 else _AT_HIGHER_ORDERS * order)
    if options["rule"] == "two-set":
        sums *= 2
    if bench.image.signature.masked:  # the masks-off control has no window
        sums = max(sums, bench.samples * _A_TESTED_SAMPLE)
    return int(_ANY_CALL + max(bench.samples - _SAMPLES_INCLUDED, 0) * _A_SAMPLE + sums)


def check_memory(bench: Bench, options: Mapping[str, Any]) -> None:
    if isinstance(bench, EmulatedBench) and bench.is_long:
        what = f"{bench.image.name}: testing traces of {bench.samples:,} samples"
        remedy = f"test a part of them with --window START:STOP, {SHORTER_CALL}"
        require_memory(peak_memory(bench, options), what, remedy)


def tell_duration(
    campaign: Campaign, options: Mapping[str, Any], first: int, runs: int, audited: bool
) -> None:
    """The first of the `runs` is first decided at `first` traces."""
    bench = campaign.bench
    if not (isinstance(bench, EmulatedBench) and bench.is_long):
        return  # the progress bar soon says it
    traces = options["traces"] * runs
    if bench.machine.is_batch and traces * bench.samples < _SURELY_QUICK:
        return
    # Compiled code, and sums in place of traces, make the later batches faster than this one.
    began = time.perf_counter()
    campaign.batch(range(bench.batch_size))
    seconds = (time.perf_counter() - began) / bench.batch_size / campaign.threads(None)
    if (whole := seconds * traces) < WORTH_A_WARNING:
        return
    text = (
        f"traces of {bench.samples:,} samples come at {1 / seconds:.3g} a second or more, in "
        f"{gigabytes(peak_memory(bench, options))} of memory. With no leak, {runs} runs of "
        f"{options['traces']:,} take up to {duration(whole)}; a clear leak ends the first after "
        f"{duration(seconds * first)}. --traces sets how many are taken"
    )
    if audited and too_long_to_audit(bench):
        text += ". The call is too long to audit, so it can only pass with --no-audit"
    logging.getLogger(__name__).warning("%s", text)
