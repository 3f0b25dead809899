"""Whatever the bench uses on the double must exist on the classes of chipwhisperer 6.0.0."""

import importlib
import inspect
import re

import pytest

from fantomlab._capture.chipwhisperer.bench import ChipWhispererBench
from fantomlab._capture.chipwhisperer.scope import SCOPE_MODELS
from support.scope import ScopeDouble
from support.scope_targets import vendor_library

_OPENADC = {
    "scope": "capture.scopes.OpenADC:OpenADC",
    "adc": "capture.scopes._OpenADCInterface:TriggerSettings",
    "gain": "capture.scopes._OpenADCInterface:GainSettings",
    "clock": "capture.scopes._OpenADCInterface:ClockSettings",
    "io": "capture.scopes.cwhardware.ChipWhispererExtra:GPIOSettings",
    "port": "hardware.naeusb.serial:USART",
}
CLASSES = {
    "cwlite": _OPENADC,
    "cw1200": _OPENADC,
    "cwhusky": _OPENADC
    | {
        "clock": "capture.scopes.cwhardware.ChipWhispererHuskyClock:ChipWhispererHuskyClock",
        "errors": "capture.scopes.cwhardware.ChipWhispererHuskyMisc:HuskyErrors",
    },
    "cwnano": {
        "scope": "capture.scopes.cwnano:CWNano",
        "adc": "capture.scopes.cwnano:ADCSettings",
        "io": "capture.scopes.cwnano:GPIOSettings",
        "port": "hardware.naeusb.serial:USART",
    },
}


def real_class(kind, part):
    vendor_library()
    module, name = CLASSES[kind][part].split(":")
    return getattr(importlib.import_module(f"chipwhisperer.{module}"), name)


@pytest.mark.parametrize("kind", CLASSES)
def test_every_name_that_we_use_exists(kind, small, library, cli):
    scope = ScopeDouble(kind, amplitude=20, polls_until_lock=15)
    library.scope = lambda sn: scope.device
    scope.inject({1: "usb"})
    image = small(board=scope.board_name)
    ChipWhispererBench(image).close()
    cli("doctor")

    assert {name for _, name, _ in scope.used} >= {
        "arm",
        "con",
        "nrst",
        "samples",
        "fw_version_str",
    }
    for part, name, access in scope.used:
        owner = real_class(kind, part)
        if part == "scope" and name in CLASSES[kind]:
            assert re.search(rf"self\.{name} = ", inspect.getsource(owner)), name
        elif access == "set":
            assert getattr(owner, name).fset is not None, (part, name)
        else:
            assert hasattr(owner, name), (part, name)


@pytest.mark.parametrize("kind", ["cwlite", "cwnano"])
def test_our_calls_fit_the_signatures(kind):
    scope, port = real_class(kind, "scope"), real_class(kind, "port")
    for function, arguments, keywords in [
        (scope.default_setup, (), {} if kind == "cwnano" else {"verbose": False}),
        (scope.con, (), {"sn": "1"}),
        (scope.capture, (), {}),
        (scope.get_last_trace, (), {"as_int": True}),
        (port.init, (38_400, 1, "none"), {}),
        (port.read, (6, 250), {}),
    ]:
        bound = inspect.signature(function).bind(None, *arguments, **keywords)
        assert keywords.keys() <= bound.arguments.keys()


def test_the_model_names_are_the_librarys():
    source = "".join(inspect.getsource(real_class(kind, "scope")._getCWType) for kind in CLASSES)
    assert set(SCOPE_MODELS) <= set(re.findall(r"""['"](cw\w+)['"]""", source))


def test_the_programmer_takes_our_arguments_and_reads_our_hex(small):
    library = vendor_library()
    assert "sn" in inspect.signature(library.scope).parameters
    assert library.programmers.STM32FProgrammer(baud=38_400)._baud == 38_400
    inspect.signature(library.program_target).bind(None, None, "image.hex", baud=38_400)

    image = small()
    parser = importlib.import_module("chipwhisperer.capture.utils.IntelHex").IntelHex
    content = parser(str(image.hex))
    assert content.minaddr() == 0x0800_0000
    assert bytes(content.tobinarray(start=content.minaddr())) == image.flash
