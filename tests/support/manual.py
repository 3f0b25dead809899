"""The manual's pages, and the code in Markdown."""

import re

from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def short_name(path):
    return path.relative_to(ROOT).as_posix()


def fenced_blocks(markdown):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


def python_blocks(markdown):
    return [text for language, text in fenced_blocks(markdown) if language == "python"]
