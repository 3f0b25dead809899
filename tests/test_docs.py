"""The examples in the manual run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from support import ROOT
from support.manual import PAGES, fenced_blocks, short_name
from support.scope_targets import vendor_library

GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
FILE_NAME = re.compile(r"(?:/\*|//|#|@) ([\w./-]+\.\w+)(?: \*/)?\n")


def is_run(page, language, text):
    if language == "console":
        return page in GUIDES
    return language == "python" and not text.startswith("# not run:")


def has_examples(page):
    return any(is_run(page, *block) for block in fenced_blocks(page.read_text()))


def missing_lines(shown, printed):
    """Those of the lines shown that were not printed. Three dots stand for anything."""
    printed = " ".join(printed.split())
    return [
        line
        for line in shown.splitlines()
        if not re.search(".*".join(map(re.escape, " ".join(line.split()).split("..."))), printed)
    ]


def run_commands(text, cli):
    for command, shown in re.findall(
        r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE
    ):
        program, *arguments = shlex.split(command.replace("\\\n", " "), comments=True)
        assert program == "fantomlab"
        outcome = cli(*arguments)
        printed = outcome.err + outcome.out
        assert outcome.status not in (1, 2) or "fantomlab: " in shown, printed
        assert missing_lines(shown, printed) == [], printed


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=short_name)
def test_examples_run(page, tmp_path, monkeypatch, cli):
    """Guides are followed to the letter: a block that opens with a file's name is saved as that."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for number, (language, text) in enumerate(fenced_blocks(page.read_text()), 1):
        if page in GUIDES and (file := FILE_NAME.match(text)):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(text)
        elif not is_run(page, language, text):
            continue
        elif language == "console":
            run_commands(text, cli)
        else:
            if "import chipwhisperer" in text:
                vendor_library()
            exec(compile(text, f"{page.name}, block {number}", "exec"), names)
    assert page in GUIDES or len(names) > 2


def test_output_that_a_guide_misquotes_is_found(cli):
    run_commands("$ fantomlab \\\n  list\nfantomas/... robin/ct\n...\n", cli)
    with pytest.raises(AssertionError, match="fantomas/unknown"):
        run_commands("$ fantomlab list\nfantomas/unknown\n", cli)


@pytest.mark.parametrize("page", PAGES, ids=short_name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
