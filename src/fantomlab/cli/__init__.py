"""The `fantomlab` command. Commands import the library when they run, so --help is instant."""

import importlib
import logging
import sys
from collections.abc import Sequence

import click

from fantomlab._core import (
    FantomlabError,
    InputError,
    __version__,
    collect_seldom,
    command_line,
    superseding,
)
from fantomlab.cli._memory import check_room_for, explaining_exhaustion
from fantomlab.cli._replaced import replaced_files
from fantomlab.cli._tasks import GroupByTask

_COMMAND_MODULES: list[str] = [
    "_assess",
    "_journal",
    "_report",
    "_capture",
    "_calibrate",
    "_analysis",
    "_attacks",
    "_profiles",
    "_timing",
    "_datasets",
    "_firmware",
    "_cost",
    "_masking",
    "_sbox",
    "_doctor",
    "_notebooks",
]


@click.group(
    cls=GroupByTask,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fantomlab")
def _root() -> None:
    """Side-channel evaluation, on an emulated Cortex-M or a ChipWhisperer.

    Start with `fantomlab demo`. `fantomlab COMMAND --help` gives a command's options.

    Exit status: 0 done or no leak found, 1 failure, 2 bad input, 3 leak, 4 inconclusive.
    """
    check_room_for(click.get_current_context().invoked_subcommand)


for _name in _COMMAND_MODULES:
    for _command in importlib.import_module(f"{__name__}.{_name}").COMMANDS:
        _root.add_command(_command)


def _fail(message: object, status: int) -> int:
    click.echo(f"fantomlab: {message}", err=True)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if arguments is None:  # The process is then ours.
        collect_seldom()
    notices = logging.StreamHandler(sys.stderr)
    notices.setFormatter(logging.Formatter("notice: %(message)s"))
    log = logging.getLogger("fantomlab")
    log.addHandler(notices)
    # Importing ChipWhisperer gives the root logger a handler, which would repeat each notice.
    propagate, log.propagate = log.propagate, False
    try:
        words = sys.argv[1:] if arguments is None else arguments
        with (
            superseding(replaced_files(_root, words)),
            explaining_exhaustion(),
            command_line(words),
        ):
            return int(_root.main(arguments, "fantomlab", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(" ".join(error.format_message().split()), 2)
    except click.Abort:
        return _fail("interrupted", 130)
    except InputError as error:
        return _fail(error, 2)
    except (FantomlabError, OSError) as error:
        return _fail(error, 1)
    finally:
        log.removeHandler(notices)
        log.propagate = propagate
