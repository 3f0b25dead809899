"""What import-linter cannot see: the stubs of the packages, and the names of classes."""

import ast
import importlib
import pkgutil
from collections import Counter
from pathlib import Path
from types import ModuleType

import pytest

import fantomlab

LIBRARY = Path(fantomlab.__file__).parent
PACKAGES = [f"fantomlab.{stub.parent.name}" for stub in sorted(LIBRARY.glob("*/__init__.pyi"))]


@pytest.mark.parametrize("name", ["fantomlab", *PACKAGES])
def test_every_export_loads_and_no_module_hides_it(name):
    package = importlib.import_module(name)
    modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    assert package.__all__
    assert not modules & set(package.__all__)
    assert not [each for each in package.__all__ if isinstance(getattr(package, each), ModuleType)]


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in LIBRARY.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
