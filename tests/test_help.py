"""`fantomlab --help` lists each command once, under its task."""

import re

from fantomlab.cli import _root


def test_every_command_is_listed_once_and_in_whole(cli):
    tasks = cli("--help").out.partition("Get started:")[2]
    assert sorted(re.findall(r"^  ([a-z-]+)  ", tasks, re.MULTILINE)) == sorted(_root.commands)
    assert "..." not in tasks
