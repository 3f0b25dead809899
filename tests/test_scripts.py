"""What people copy uses public names only: the scripts, the notebooks and the manual's examples."""

import ast
import importlib
import json
import runpy
from pathlib import Path

import pytest

import fantomlab
from support import ROOT
from support.manual import PAGES, python_blocks, short_name

ANALYSES = sorted(ROOT.glob("analysis/*.py"))
CAMPAIGNS = sorted(ROOT.glob("capture/*.py"))
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

PACKAGES = ("analysis", "capture", "ciphers", "datasets", "firmware", "masking")
MODULES = ("fantomlab", *(f"fantomlab.{package}" for package in PACKAGES))


def public_names():
    stub = ast.parse(Path(fantomlab.__file__).with_suffix(".pyi").read_text("utf-8"))
    names = [node.name for node in ast.walk(stub) if isinstance(node, ast.alias)]
    for package in PACKAGES:
        exported = importlib.import_module(f"fantomlab.{package}").__all__
        names += [package, *(f"{package}.{name}" for name in exported)]
    return {f"fantomlab.{name}" for name in names}


PUBLIC = public_names()


def code_of(path):
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        sources = [(cell["cell_type"], "".join(cell["source"])) for cell in cells]
        code = [text for kind, text in sources if kind == "code" and not text.startswith("%%")]
        text = "\n".join(text for kind, text in sources if kind == "markdown")  # the solutions
        return "\n".join([*code, *python_blocks(text)])
    if path.suffix == ".md":
        return "\n".join(python_blocks(text))
    return text


def attributes_in(node):
    """Each (owner, name) that one node imports or reads."""
    match node:
        case ast.Import(names=aliases):
            paths = [alias.name.split(".") for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases):
            paths = [f"{module}.{alias.name}".split(".") for alias in aliases]
        case ast.Attribute(value=owner, attr=name):
            paths = [[ast.unparse(owner), name]]
        case ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=name), *_]):
            paths = [[ast.unparse(owner), name]]
        case _:
            paths = []
    return [(".".join(path[:n]), path[n]) for path in paths for n in range(1, len(path))]


def is_private(owner, name):
    if owner in MODULES:
        return f"{owner}.{name}" not in PUBLIC
    return name.startswith("_") and not name.endswith("__")


def private_names(code):
    used = [pair for node in ast.walk(ast.parse(code)) for pair in attributes_in(node)]
    return sorted({f"{owner}.{name}" for owner, name in used if is_private(owner, name)})


@pytest.mark.parametrize(
    "path", [*ANALYSES, *CAMPAIGNS, *NOTEBOOKS, *filter(code_of, PAGES)], ids=short_name
)
def test_only_public_names_are_used(path):
    assert private_names(code_of(path)) == []


def test_code_is_found_in_every_kind_of_file():
    for paths in (ANALYSES, CAMPAIGNS, NOTEBOOKS, PAGES):
        assert any("import fantomlab" in code_of(path) for path in paths)


@pytest.mark.parametrize(
    ("code", "offender"),
    [
        ("import fantomlab._core.arrays as arrays", "fantomlab._core"),
        ("from fantomlab._capture import Schedule", "fantomlab._capture"),
        ("from fantomlab import cost, _core", "fantomlab._core"),
        ("from fantomlab.cli import main", "fantomlab.cli"),
        ("from fantomlab.masking import Program", "fantomlab.masking.Program"),
        ("from fantomlab.masking import *", "fantomlab.masking.*"),
        ("def later():\n    import fantomlab._isa", "fantomlab._isa"),
        ("fantomlab.analysis.Evidence()", "fantomlab.analysis.Evidence"),
        ("lab._core.resource('firmware')", "lab._core"),
        ("print(f'{explain(target)._map.path}')", "explain(target)._map"),
        ("getattr(cipher, '_library', None)", "cipher._library"),
    ],
)
def test_the_check_finds_a_private_name(code, offender):
    assert private_names(code) == [offender]


def test_the_check_accepts_public_names():
    code = (
        "import fantomlab.masking\n"
        "from fantomlab.analysis import TTest\n"
        "_, name = fantomlab.__version__, fantomlab.masking.prove.__name__\n"
    )
    assert private_names(code) == []


@pytest.mark.parametrize("path", ANALYSES, ids=short_name)
def test_an_analysis_imports_without_running(path, capsys):
    assert runpy.run_path(str(path))["__doc__"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("path", CAMPAIGNS, ids=short_name)
def test_the_imports_of_a_campaign_work(path):
    """These scripts capture as soon as they are loaded, so other tests run the rest."""
    module = ast.parse(code_of(path))
    module.body = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    names = {}
    exec(compile(module, path, "exec"), names)
    assert names["fantomlab"] is fantomlab
