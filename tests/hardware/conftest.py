from types import SimpleNamespace

import pytest

from fantomlab._capture.chipwhisperer import scope
from support.scope_targets import MASKED_XOR, XOR, build


@pytest.fixture(autouse=True)
def library(monkeypatch):
    """Stands in for the vendor's module, so that no test can reach an attached board."""

    def no_device(sn=None):
        raise OSError("Could not find ChipWhisperer. Is it connected?")

    double = SimpleNamespace(
        scope=no_device,
        programmers=SimpleNamespace(STM32FProgrammer=object()),
        program_target=lambda device, programmer, path, baud: device._scope.program(path, baud),
    )
    monkeypatch.setattr(scope, "import_extra", lambda module, extra: double)
    monkeypatch.setattr(scope, "_RESET_SECONDS", 0)
    monkeypatch.setattr(scope, "_LOCK_SECONDS", 0)
    return double


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Builds a target that takes few cycles, since the double records slowly."""
    folder = tmp_path_factory.mktemp("targets")

    def make(masked=False, **options):
        name = "masked.c" if masked else "xor.c"
        return build(folder, MASKED_XOR if masked else XOR, name, **options)

    return make
