"""Commands that recover the key of a stored dataset, and measure how many traces that takes."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import fantomlab
from fantomlab._core import InputError, render
from fantomlab._options import (
    AttackOptions,
    CpaOptions,
    ProfileOptions,
    declared,
    given,
)
from fantomlab.cli._flags import (
    PATH,
    cipher_option,
    dataset_argument,
    flag,
    flags,
    parse_numbers,
    parsed_by,
    plot_option,
    pop_steps,
    step_options,
    threads_option,
    traces_option,
    window_option,
)
from fantomlab.cli._output import emit, json_option

_reading = flags(
    cipher_option,
    flag("round", group=AttackOptions),
    step_options,
    window_option,
    threads_option,
)
_CPA_ONLY = ("order", "max_distance", "distinguisher", "polarity", "decrypt")
_unprofiled = flags("model", *_CPA_ONLY, group=CpaOptions)
_concluding = flags(
    flag("search", group=AttackOptions),
    click.option("--rank", is_flag=True, help="Afterwards, rank the key that DATASET records."),
    click.option("--cluster", metavar="ADDRESS", help="Share the work with a Dask scheduler."),
    plot_option,
    json_option,
)


def _prepared(options: dict[str, Any], dataset: Path) -> dict[str, Any]:
    """`options` with the preprocessing flags as steps, and an open-ended window closed."""
    from fantomlab._assessment import AttackedTraces

    steps = pop_steps(options)
    if options["window"] and options["window"][1] is None:
        options["window"] = options["window"][0], AttackedTraces(dataset, steps).samples
    return {**given(options), "steps": steps}


def _recorded_key(dataset: Path) -> Any:

    keys = fantomlab.open_dataset(dataset).keys
    if keys is None or not len(keys) or (keys != keys[0]).any():
        raise InputError(f"--rank needs one recorded key in {dataset}; import it with --key")
    return keys[0]


def _show(result: Any, plot: Path | None, as_json: bool, key: Any = None) -> int:
    fields, text = result.to_json(), str(result)
    if key is not None:
        rank = result.rank(key)
        fields["rank"] = {"lower": rank.lower, "upper": rank.upper, "tied": rank.tied}
        text += f"\n  the recorded key has {rank}"
    if plot:
        render("save_figure", result.plot, plot)
    emit(as_json, fields, text)
    return 0


@click.command()
@dataset_argument
@_unprofiled
@traces_option
@_reading
@_concluding
def cpa(dataset: Path, rank: bool, plot: Path | None, as_json: bool, **options: Any) -> int:
    """Recover the key of DATASET by correlation.

    Preprocessing runs in this order: filters, alignment, warping, outliers, integration, centring,
    window.
    The exit status is 0 whether or not a key was found; see `verified`.
    """

    key = _recorded_key(dataset) if rank else None
    result = fantomlab.cpa(dataset, progress=sys.stderr.isatty(), **_prepared(options, dataset))
    return _show(result, plot, as_json, key)


@click.command("success-rate")
@click.argument("datasets", nargs=-1, required=True, type=PATH)
@click.option(
    "--counts",
    metavar="N,N,...",
    required=True,
    help="Trace counts to attack with. The largest is the size of each disjoint set.",
    **parsed_by(lambda text: parse_numbers(text, "trace counts, as in 100,200,500")),
)
@click.option("--budget", default=1, show_default=True, help="The worst rank that is a success.")
@click.option("--profiling", type=PATH, help="Measure a profiled attack, not CPA.")
@flag("method", "With --profiling.", ProfileOptions, show_default=False)
@_unprofiled
@_reading
@plot_option
@json_option
def success_rate(
    datasets: tuple[Path, ...],
    counts: list[int],
    budget: int,
    profiling: Path | None,
    method: str | None,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Measure how many traces an attack needs, on DATASETS whose keys are recorded."""

    options, progress = _prepared(options, profiling or datasets[0]), sys.stderr.isatty()
    attack: Callable[..., Any] = partial(fantomlab.cpa, search=1, **options)
    if profiling:
        for name in _CPA_ONLY:
            default = declared(CpaOptions)[name].default
            if options.pop(name, default) != default:
                raise InputError(f"--{name.replace('_', '-')} is for CPA; leave it out here")
        learnt = fantomlab.profile(
            profiling, method=method or "templates", progress=progress, **options
        )
        attack = partial(learnt.attack, search=1)
    elif method:
        raise InputError("--method needs --profiling, a dataset with known keys")
    result = fantomlab.success_rate(
        datasets, counts, attack=attack, budget=budget, progress=progress
    )
    return _show(result, plot, as_json)


COMMANDS = [cpa, success_rate]
