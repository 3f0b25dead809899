"""The options of every command that takes a TARGET. Their names are those of `load_target`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from fantomlab._target import BOARDS, CORES, DEFAULT_BOARD, GENERATORS, HOST

_Command = TypeVar("_Command", bound=Callable[..., Any])

board_option = click.option(
    "--board",
    type=click.Choice([*BOARDS, HOST]),
    default=DEFAULT_BOARD,
    show_default=True,
    help="The host is for encrypt, cost and timing.",
)

_OPTIONS = (
    board_option,
    click.option("--core", type=click.Choice(CORES), help="Emulator only. [default: the board's]"),
    click.option("--shares", type=int, metavar="N", help="For masked targets. [default: 2]"),
    click.option(
        "--toolchain", type=click.Choice(["zig", "gcc"]), default="zig", show_default=True
    ),
    click.option(
        "--opt",
        type=click.Choice(["0", "1", "2", "3", "s"]),
        default="2",
        show_default=True,
        help="Optimisation level of the target's own code.",
    ),
    click.option(
        "--generator",
        type=click.Choice(GENERATORS),
        help="Of masks: a fast one, Hash_DRBG, or the STM32F4's RNG, checked for each word or "
        "read directly. [default: xoshiro]",
    ),
    click.option("--cipher", metavar="NAME", help="The cipher that your own file implements."),
)


def target_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
