"""Writes a scope's settings and reads them back: the library only logs what it cannot set."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from fantomlab._core import FantomlabError

_FREQUENCIES = ("clock.clkgen_freq", "clock.adc_freq", "adc.clk_freq", "io.clkout")
_FREQUENCY_TOLERANCE = 0.02
"""A synthesiser gives only fractions of its crystal's frequency."""
_GAIN_TOLERANCE_DB = 0.5
"""The amplifiers have steps of up to 0.65 dB."""


def write_settings(device: Any, settings: Mapping[str, Any]) -> None:
    """In their order. A name is the library's, such as "adc.offset"."""
    for name, value in settings.items():
        part, member = name.split(".")
        setattr(getattr(device, part), member, value)


def confirm_settings(device: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the scope has granted, or an error if that is not what was asked for."""
    if device._getCWType() != "cwnano":
        device.adc._clear_caches()  # or the library would repeat what it was told
    granted = {name: attrgetter(name)(device) for name in settings}
    refused = [
        f"{name} is {granted[name]}, not {value}"
        for name, value in settings.items()
        if not _agrees(name, granted[name], value)
    ]
    if refused:
        raise FantomlabError(
            f"the scope did not take its settings: {'; '.join(refused)}. "
            "Try other values, or unplug the scope and try again"
        )
    return granted


def _agrees(name: str, granted: Any, asked: Any) -> bool:
    if name in _FREQUENCIES:
        return bool(abs(granted - asked) <= _FREQUENCY_TOLERANCE * asked)
    if name == "gain.db":
        return bool(abs(granted - asked) <= _GAIN_TOLERANCE_DB)
    return bool(granted == asked)
