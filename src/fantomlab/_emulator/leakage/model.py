"""The leakage models: a sample is a weighted sum of named terms."""

from collections.abc import Mapping
from enum import IntEnum

from fantomlab._core import InputError, check_choice, check_known, check_whole


class Term(IntEnum):
    RESULT = 0
    LOAD = 1
    STORE = 2
    REGISTER = 3
    OPERAND_A = 4
    OPERAND_B = 5
    ALU = 6
    ADDRESS = 7
    READ_BUS = 8
    WRITE_BUS = 9
    MEMORY = 10

    @property
    def label(self) -> str:
        return self.name.lower()


Weights = tuple[int, ...]
"""One weight per `Term`."""
NO_LEAKAGE: Weights = (0,) * len(Term)

# Calibrated against an STM32F303: see analysis/calibration.py.
_VALUE = {"result": 3, "load": 6, "store": 6}
_TRANSITIONS = {
    "register": 1,
    "operand_a": 2,
    "operand_b": 2,
    "alu": 2,
    "address": 1,
    "read_bus": 1,
    "write_bus": 1,
    "memory": 1,
}
MODELS = {"value": _VALUE, "pipeline": _VALUE | _TRANSITIONS}

# Keeps the busiest cycle's sum inside an int16.
_MAX_WEIGHT = 50


def model_weights(model: str, changes: Mapping[str, int] | None = None) -> Weights:
    """The weights of a named model, with some of them changed. Zero drops a term."""
    check_choice("model", model, MODELS)
    labels = [term.label for term in Term]
    check_known("leakage term", changes or {}, labels)
    for name, weight in (changes or {}).items():
        check_whole(f"the weight of {name}", weight, 0, _MAX_WEIGHT)
    chosen = {**MODELS[model], **(changes or {})}
    if not any(chosen.values()):
        raise InputError("every leakage term has weight 0, so nothing could ever leak")
    return tuple(int(chosen.get(label, 0)) for label in labels)


def only(term: Term, weight: int = 1) -> Weights:
    return tuple(weight * (other is term) for other in Term)
