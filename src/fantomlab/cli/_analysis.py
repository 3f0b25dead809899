"""Commands that analyse a stored dataset, and the planner."""

import sys
from pathlib import Path
from typing import Any

import click

import fantomlab
from fantomlab._core import InputError
from fantomlab._options import HIGHEST_ORDER
from fantomlab.cli._flags import (
    cipher_option,
    dataset_argument,
    flag,
    flags,
    plot_option,
    pop_steps,
    step_options,
    threads_option,
    traces_option,
    window_option,
)
from fantomlab.cli._output import emit, json_option, show

_alpha = flag("alpha", "False-alarm rate of the whole test.", show_default=True)
_power = flag("power", "Chance of finding the stated effect.", show_default=True)
_rule = flag(
    "rule",
    "Threshold: corrected for the number of tests; 4.5; or 4.5 in both halves of the traces.",
    show_default=True,
)
_order = flag(
    "order",
    "Test orders 1 to this, at single samples.",
    type=click.IntRange(1, HIGHEST_ORDER),
    default=1,
    metavar=None,
)
_pairs = flag(
    "pairs", "Also test all pairs of samples, and order 2: for two shares.", default=False
)
_reading = flags(traces_option, step_options, window_option)
_running = flags(
    threads_option,
    click.option("--cluster", metavar="ADDRESS", help="Share the work with a Dask scheduler."),
    plot_option,
    json_option,
)


def _run(analysis: Any, dataset: Path, plot: Path | None, as_json: bool, **options: Any) -> int:
    from fantomlab._assessment import AttackedTraces, first_traces, open_source

    data, steps = open_source(first_traces(dataset, options.pop("traces"))), pop_steps(options)
    if options["window"] and options["window"][1] is None:
        samples = AttackedTraces(data, steps).samples if steps else data.samples
        options["window"] = options["window"][0], samples
    result = analysis(data, steps=steps, progress=sys.stderr.isatty(), **options)
    return show(result, as_json, plot)


@click.command()
@dataset_argument
@_order
@_pairs
@flag("max_distance", "Only pairs at most this many samples apart.", metavar=None)
@flag("tuples")
@flag("chi_squared", "Also compare whole histograms.", default=False)
@_reading
@click.option(
    "--specific",
    metavar="NAME:PART",
    help="Classes from an intermediate value: round1.sbox_out:bit5, :byte0 or :byte0=0x2b.",
)
@cipher_option
@_alpha
@_rule
@flag("effect", "Effect, in standard deviations, that a pass must cover.")
@_power
@click.option("--noise-free", is_flag=True, help="Imported traces are simulated: allow constants.")
@_running
def tvla(**options: Any) -> int:
    """Test whether the two groups of DATASET differ.

    Preprocessing runs in this order: filters, alignment, warping, outliers, integration, centring,
    window.
    Exit status: 0 no leak found, 3 leak, 4 inconclusive.
    """
    return _run(fantomlab.tvla, **options)


@click.command()
@dataset_argument
@click.option(
    "--intermediate",
    metavar="NAME",
    default="round1.sbox_out",
    show_default=True,
    help="The value whose bytes are the classes; also plaintext or ciphertext.",
)
@click.option(
    "--weights", is_flag=True, help="Use the bytes' Hamming weights: fewer traces needed."
)
@cipher_option
@_reading
@_running
def snr(**options: Any) -> int:
    """Find where in DATASET a known value leaks, and how strongly.

    Preprocessing runs in this order: filters, alignment, warping, outliers, integration, centring,
    window.
    """
    return _run(fantomlab.snr, **options)


@click.command()
@flag("effect", "Difference of means to find, in standard deviations.")
@click.option(
    "--level",
    type=click.IntRange(3, 4),
    help="Effect 0.04 or 0.01, in the style of ISO/IEC 17825; no conformity is claimed.",
)
@click.option("--traces", type=click.IntRange(4), help="Give the effect that this many would find.")
@click.option(
    "--samples", type=click.IntRange(1), default=1, show_default=True, help="Samples in a trace."
)
@_order
@_pairs
@click.option(
    "--looks", type=click.IntRange(1), default=1, help="How often the growing test is decided."
)
@_alpha
@_power
@_rule
@json_option
def plan(
    effect: float | None,
    level: int | None,
    traces: int | None,
    samples: int,
    order: int,
    pairs: bool,
    as_json: bool,
    **rates: Any,
) -> int:
    """Give the traces that an effect needs, or the effect that some traces find."""
    from fantomlab._analysis import detectable_effect, level_per_test, threshold_for, traces_needed
    from fantomlab._assessment import count_points
    from fantomlab._core import RESULT_VERSION, finite, plural
    from fantomlab._options import LEVEL_EFFECTS

    if sum(goal is not None for goal in (effect, level, traces)) != 1:
        raise InputError("give one of --effect, --level and --traces, as in: plan --level 3")
    tests = count_points(samples, order, pairs)
    if traces is None:
        traces = traces_needed(effect, level=level, tests=tests, **rates)
        effect = LEVEL_EFFECTS[level] if level else effect
    else:
        effect = finite(detectable_effect(traces, tests=tests, **rates))
    share = level_per_test(rates["alpha"], tests, rates["looks"])
    threshold = threshold_for(share, traces // 2, rates["rule"])
    fields = {"traces": traces, "effect": effect, "threshold": threshold, "tests": tests, **rates}
    outcome = "are too few to show any leak"
    if effect is not None:
        outcome = (
            f"find an effect of {effect:.3g} standard deviations with power {rates['power']:g}"
        )
    text = (
        f"{traces:,} traces, in two equal groups, {outcome}\n"
        f"  threshold {threshold:.2f}: {rates['rule']} rule, {plural(tests, 'test')}, "
        f"{plural(rates['looks'], 'look')}"
    )
    if samples == 1:
        text += "\n  note: this is for one sample; give --samples for a whole trace"
    emit(as_json, {"version": RESULT_VERSION, **fields}, text)
    return 0


COMMANDS = [tvla, snr, plan]
