"""Commands that analyse a stored dataset, and the planner."""

import sys
from pathlib import Path
from typing import Any

import click

from fantomlab._core import InputError
from fantomlab.cli._output import VERDICT_STATUS, emit, json_option

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def parse_window(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    start, colon, stop = text.partition(":")
    if not colon or not all(part.isdecimal() or not part for part in (start, stop)):
        raise click.BadParameter(f"expected START:STOP, as in 100:400, not {text!r}")
    return int(start or 0), int(stop) if stop else None


def _parse_tuples(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> Any:
    for text in texts:
        if not all(part.strip().isdecimal() for part in text.split(",")):
            raise click.BadParameter(f"expected sample indices, as in 10,42,77, not {text!r}")
    return [[int(part) for part in text.split(",")] for text in texts]


def _check_plot(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in _PLOT_SUFFIXES:
        raise click.BadParameter(f"{path} must end in {', '.join(_PLOT_SUFFIXES)}")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"folder {path.parent} does not exist")
    return path


_dataset = click.argument("dataset", type=click.Path(path_type=Path))
_window = click.option(
    "--window", metavar="A:B", callback=parse_window, help="Use samples A to B-1 only."
)
_cipher = click.option("--cipher", metavar="NAME", help="The cipher, if the dataset names none.")
_threads = click.option("--threads", type=int, help="Threads to use.  [default: all cores]")
_plot = click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_check_plot,
    help="Also save the figure, as .png, .svg or .pdf.",
)
_alpha = click.option(
    "--alpha", default=1e-5, show_default=True, help="False-alarm rate of the whole test."
)
_power = click.option(
    "--power", default=0.95, show_default=True, help="Chance of finding the stated effect."
)
_rule = click.option(
    "--rule",
    type=click.Choice(["corrected", "classic", "two-set"]),
    default="corrected",
    show_default=True,
    help="Threshold: corrected for the number of tests; 4.5; or 4.5 in both halves of the traces.",
)
_order = click.option(
    "--order",
    type=click.IntRange(1, 4),
    default=1,
    help="Test orders 1 to this, at single samples.",
)
_pairs = click.option(
    "--pairs", is_flag=True, help="Also test all pairs of samples, and order 2: for two shares."
)


def _run(analysis: Any, dataset: Path, plot: Path | None, as_json: bool, **options: Any) -> Any:
    from fantomlab._datasets import open_dataset

    data = open_dataset(dataset)
    if options["window"] and options["window"][1] is None:
        options["window"] = options["window"][0], data.samples
    result = analysis(data, progress=sys.stderr.isatty(), **options)
    if plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3.4), layout="constrained")
        result.plot(figure.add_subplot())
        figure.savefig(plot, dpi=150)
    emit(as_json, result.to_json(), str(result))
    return result


@click.command()
@_dataset
@_order
@_pairs
@click.option("--max-distance", type=int, help="Only pairs at most this many samples apart.")
@click.option(
    "--tuple",
    "tuples",
    metavar="I,J,K",
    multiple=True,
    callback=_parse_tuples,
    help="Also test the product of these samples. May be repeated.",
)
@click.option("--chi-squared", is_flag=True, help="Also compare whole histograms.")
@_window
@click.option(
    "--specific",
    metavar="NAME:PART",
    help="Classes from an intermediate value: round1.sbox_out:bit5, :byte0 or :byte0=0x2b.",
)
@_cipher
@_alpha
@_rule
@click.option(
    "--effect", type=float, help="Effect, in standard deviations, that a pass must cover."
)
@_power
@click.option("--noise-free", is_flag=True, help="Imported traces are simulated: allow constants.")
@_threads
@_plot
@json_option
def tvla(**options: Any) -> int:
    """Test whether the two groups of DATASET differ.

    Exit status: 0 no leak found, 3 leak, 4 inconclusive.
    """
    from fantomlab._assessment import tvla

    return VERDICT_STATUS[_run(tvla, **options).verdict]


@click.command()
@_dataset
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
@_cipher
@_window
@_threads
@_plot
@json_option
def snr(**options: Any) -> int:
    """Find where in DATASET a known value leaks, and how strongly."""
    from fantomlab._assessment import snr

    _run(snr, **options)
    return 0


@click.command()
@click.option("--effect", type=float, help="Difference of means to find, in standard deviations.")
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
    from fantomlab._analysis import (
        LEVEL_EFFECTS,
        detectable_effect,
        level_per_test,
        threshold_for,
        traces_needed,
    )
    from fantomlab._core import RESULT_VERSION, finite, plural

    if sum(goal is not None for goal in (effect, level, traces)) != 1:
        raise InputError("give one of --effect, --level and --traces, as in: plan --level 3")
    tests = samples * max(order, 2) + samples * (samples - 1) // 2 if pairs else samples * order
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
