"""Loads the accumulators and profiles that version 0.1.0 pickled, under the names of that time."""

import importlib
import sys
from types import ModuleType
from typing import Any

_MODULES = {
    "analysis._alignment": "_analysis.signal.alignment",
    "analysis._attack_points": "_analysis.attacks.attack_points",
    "analysis._belief_propagation": "_analysis.attacks.belief_propagation",
    "analysis._chi_squared": "_analysis.detection.chi_squared",
    "analysis._class_sums": "_analysis.sums.class_sums",
    "analysis._cpa": "_analysis.attacks.cpa",
    "analysis._evidence": "_analysis.detection.evidence",
    "analysis._leakage_models": "_analysis.attacks.leakage_models",
    "analysis._moments": "_analysis.sums.moments",
    "analysis._pair_sums": "_analysis.sums.pair_sums",
    "analysis._pairs": "_analysis.detection.pairs",
    "analysis._preprocessing": "_analysis.signal.preprocessing",
    "analysis._snr": "_analysis.detection.snr",
    "analysis._templates": "_analysis.attacks.templates",
    "analysis._timing": "_analysis.detection.timing",
    "analysis._ttest": "_analysis.detection.ttest",
    "analysis._tuples": "_analysis.detection.tuples",
    "assessment": "_assessment",
    "assessment._attack_profiled": "_assessment.attacks.profiled",
    "ciphers._registry": "_ciphers.registry",
}
_CLASSES = {"Census": "TraceSummary", "FirstRound": "RoundGraph"}
_ATTRIBUTES = {
    "census": "summary",
    "_census": "_summary",
    "_classes": "_sums",
    "_histograms": "_sums",
}


class _FormerModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools that scan `sys.modules` must not load anything.
            raise AttributeError(name)
        home = _MODULES[self.__name__.removeprefix("fantomlab.")]
        return getattr(importlib.import_module(f"fantomlab.{home}"), _CLASSES.get(name, name))


def register_former_modules() -> None:
    for name in _MODULES:
        sys.modules[f"fantomlab.{name}"] = _FormerModule(f"fantomlab.{name}")


class RenamedAttributes:
    """For a class whose pickles may hold the former names of its attributes."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({_ATTRIBUTES.get(name, name): value for name, value in state.items()})
