"""A hook of MkDocs that adds a page for each public name and for each group of commands."""

import inspect
import re
from collections.abc import Iterator
from typing import Any, Unpack, get_args, get_origin, get_type_hints

import click
import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import fantomlab
from fantomlab._options import declared
from fantomlab.cli import _root
from fantomlab.cli._tasks import TASKS


class FenceExamples(griffe.Extension):
    """Markdown would take the >>> of a docstring's example for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value
            )


def directive(thing: Any) -> str:
    """mkdocstrings reads the source, so it needs the defining module."""
    return f"::: {thing.__module__}.{thing.__qualname__}"


def keywords_of(function: Any) -> Iterator[str]:
    """A table of the keys of `**options`, which no signature shows."""
    hint = get_type_hints(function).get("options")
    if get_origin(hint) is not Unpack:
        return
    yield "| Option | Default | Meaning |\n|---|---|---|"
    for name, option in declared(get_args(hint)[0]).items():
        meaning = (option.help or "").replace("{default}", str(option.default))
        if option.choices:
            meaning += " One of " + ", ".join(f"`{choice}`" for choice in option.choices) + "."
        default = "" if option.default in (None, ()) else f"`{option.default!r}`"
        yield f"| `{name}` | {default} | {meaning.replace('|', '&#124;').replace('<', '&lt;')} |"


def public_names(module: Any) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}


def describe(thing: Any, described: set[object]) -> Iterator[str]:
    """Its docstring and options, and the class that it returns unless that has a place already."""
    yield directive(thing)
    if inspect.isfunction(thing):
        yield "\n".join(keywords_of(thing))
        hint = get_type_hints(thing).get("return")
        for kind in get_args(hint) or [hint]:
            ours = inspect.isclass(kind) and kind.__module__.startswith("fantomlab.")
            if ours and kind not in described:
                described.add(kind)
                yield directive(kind)


def python_pages() -> Iterator[tuple[str, str]]:
    modules = [module for _, module in inspect.getmembers(fantomlab, inspect.ismodule)]
    described = {thing for module in modules for thing in public_names(module).values()}
    for name, thing in sorted(public_names(fantomlab).items(), key=lambda item: item[0].lower()):
        yield f"fantomlab.{name}", "\n\n".join(describe(thing, described))
    for module in modules:
        things = public_names(module).values()
        parts = [part for thing in things for part in describe(thing, described)]
        yield module.__name__, "\n\n".join([inspect.getdoc(module) or "", *parts])


def help_of(command: click.Command, name: str, parent: click.Context) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=96)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from help_of(inner, inner_name, context)


def command_pages() -> Iterator[tuple[str, str]]:
    root = click.Context(_root, info_name="fantomlab")
    for task, names in TASKS.items():
        parts = [part for name in names for part in help_of(_root.commands[name], name, root)]
        yield task, "\n\n".join(parts)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    assert config.nav
    (reference,) = (entry["Reference"] for entry in config.nav if "Reference" in entry)
    sections = {"Commands": command_pages(), "Python": python_pages()}
    for section, pages in sections.items():
        paths = []
        for title, text in pages:
            paths.append(f"reference/{section}/{title}.md".lower().replace(" ", "-"))
            files.append(File.generated(config, paths[-1], content=f"# {title}\n\n{text}\n"))
        reference.append({section: paths})
    return files
