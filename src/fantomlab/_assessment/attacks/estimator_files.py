"""Fitted estimators as bytes, through skops, which needs no pickle.

What may be built is fixed here and by skops, and never by the file. Trees and support vector
machines are left out: their compiled code follows stored indices without checking them.
"""

import json
from typing import Any

from fantomlab._assessment.attacks.archive import open_stored
from fantomlab._core import InputError, import_extra

_MODULES = (
    *("decomposition", "discriminant_analysis", "feature_selection", "linear_model", "multiclass"),
    *("naive_bayes", "neural_network", "pipeline", "preprocessing"),
)
_BASICS = ("builtins.", "numpy.", "scipy.")
"""Of these, skops trusts only containers, arrays and elementwise functions."""
_ALSO_TRUSTED = [
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "numpy.dtype",
]


def dump_estimators(estimators: list[Any]) -> bytes:
    refused = {f"{type(each).__module__}.{type(each).__name__}" for each in estimators}
    if refused := {name for name in refused if not _is_allowed(name)}:
        raise _cannot_save(", ".join(sorted(refused)))
    skops = import_extra("skops.io", "learn")
    try:
        data: bytes = skops.dumps(estimators)
    except (TypeError, import_extra("skops.io.exceptions", "learn").UnsupportedTypeException) as e:
        raise _cannot_save(f"this estimator ({e})") from None
    if refused := _untrusted(data):
        raise _cannot_save(", ".join(sorted(refused)))
    return data


def load_estimators(data: bytes) -> list[Any]:
    if refused := _untrusted(data):
        raise InputError(f"it names {', '.join(sorted(refused))}, which is never loaded")
    return list(import_extra("skops.io", "learn").loads(data, trusted=_ALSO_TRUSTED))


def _cannot_save(what: str) -> InputError:
    return InputError(
        f"{what} cannot be saved, as it could not be loaded safely. Only estimators from these "
        f"modules of scikit-learn can: {', '.join(_MODULES)}. Keep the script that fits it instead"
    )


def _is_allowed(name: str) -> bool:
    return name.startswith(tuple(f"sklearn.{module}." for module in _MODULES))


def _untrusted(data: bytes) -> set[str]:
    refused = set()

    def check(node: dict[str, Any]) -> None:
        name = f"{node.get('__module__')}.{node.get('__class__')}"
        if node.get("__loader__") == "MethodNode":
            refused.add("a bound method")
        elif "__module__" in node and not (_is_allowed(name) or name.startswith(_BASICS)):
            refused.add(name)

    json.loads(open_stored(data).read("schema.json"), object_hook=check)
    if refused:
        return refused
    return set(import_extra("skops.io", "learn").get_untrusted_types(data=data)) - {*_ALSO_TRUSTED}
