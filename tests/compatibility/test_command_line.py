"""The released commands, flags and JSON fields exist."""

import pytest
from compatibility.examples import json_fields, read_help, released

COMMANDS = released("commands.toml")
FIELDS = released("json_fields.toml")


@pytest.mark.parametrize("command", COMMANDS)
def test_arguments_and_flags(cli, command):
    shown = cli(*command.split()[1:], "--help")
    assert shown.status == 0
    arguments, flags = read_help(shown.out)
    before = dict(COMMANDS[command])
    old_arguments = before.pop("arguments")
    assert len(arguments) >= len(old_arguments)
    for old, new in zip(old_arguments, arguments, strict=False):
        assert "optional" in new or "optional" not in old
        assert "many" in new or "many" not in old
    assert all("optional" in new for new in arguments[len(old_arguments) :])

    assert before.keys() <= flags.keys()
    for flag, new in flags.items():
        old = before.get(flag, {})
        assert old.get("required") or not new.get("required"), flag
        if flag in before:
            assert takes_value(new) == takes_value(old), flag
            if "choices" in old:
                assert set(old["choices"]) <= set(new["choices"]), flag
            if "default" in old:
                assert new.get("default") == old["default"], flag


def takes_value(traits):
    return "value" in traits or "choices" in traits


@pytest.mark.parametrize("name", FIELDS)
def test_json_fields(run_example, name):
    found = json_fields(run_example(name))
    missing = {path: set(names) - found.get(path, set()) for path, names in FIELDS[name].items()}
    assert {path: names for path, names in missing.items() if names} == {}
