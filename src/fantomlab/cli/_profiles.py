"""Commands that need no leakage model: profiled attacks, and the collision attack."""

import sys
from pathlib import Path
from typing import Any

import click

import fantomlab
from fantomlab._core import InputError, refuse_existing
from fantomlab._options import AttackOptions, CpaOptions, ProfileOptions, check_keywords
from fantomlab.cli._attacks import _concluding, _prepared, _reading, _recorded_key, _show
from fantomlab.cli._flags import PATH, dataset_argument, flag, flags, traces_option, typed
from fantomlab.cli._output import show

_decrypt = flag("decrypt", group=CpaOptions)


@click.command()
@click.argument("profiling", type=PATH)
@click.argument("dataset", type=PATH, required=False)
@flags("method", "model", "points", group=ProfileOptions)
@click.option("--save", type=PATH, metavar="FILE", help="Keep the profile, to give as PROFILING.")
@_decrypt
@_reading
@_concluding
def profile(
    profiling: Path,
    dataset: Path | None,
    save: Path | None,
    search: int,
    rank: bool,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Learn the leakage from PROFILING, whose keys are known, and recover the key of DATASET.

    PROFILING may also be a saved profile. With --save, DATASET may be left out.
    The exit status is 0 whether or not a key was found; see `verified`.
    """

    check_keywords(AttackOptions, {"search": search})
    if dataset is None and (rank or not save):
        raise InputError("give a DATASET to attack, or only keep the profile with --save FILE")
    if save:
        refuse_existing(save)
    attacked = None if dataset is None else fantomlab.open_dataset(dataset)
    workers = {name: options.pop(name) for name in ("threads", "cluster")}
    workers["progress"] = sys.stderr.isatty()
    key = _recorded_key(dataset) if dataset and rank else None
    if profiling.is_file():
        learnt = fantomlab.load(profiling)
        _refuse_given(options)
    else:
        learnt = fantomlab.profile(profiling, **workers, **_prepared(options, profiling))
    if save:
        learnt.save(save)
    if attacked is None:
        return show(learnt, as_json, plot)
    return _show(learnt.attack(attacked, search=search, **workers), plot, as_json, key)


def _refuse_given(options: dict[str, Any]) -> None:
    given = typed(options)
    for option in click.get_current_context().command.params:
        if option.name in given:
            raise InputError(f"a saved profile has its own settings; leave {option.opts[0]} out")


@click.command()
@dataset_argument
@_decrypt
@traces_option
@_reading
@_concluding
def collision(dataset: Path, rank: bool, plot: Path | None, as_json: bool, **options: Any) -> int:
    """Recover the key of DATASET from S-boxes that leak alike, with no leakage model.

    The exit status is 0 whether or not a key was found; see `verified`.
    """

    key, progress = _recorded_key(dataset) if rank else None, sys.stderr.isatty()
    result = fantomlab.collision(dataset, progress=progress, **_prepared(options, dataset))
    return _show(result, plot, as_json, key)


COMMANDS = [profile, collision]
