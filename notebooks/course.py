"""The check behind the exercises. Keep this file beside the notebooks."""

import numpy as np


def check(answer: object, expected: object, hint: str = "", *, within: float = 0) -> None:
    """Say whether an answer is right. Numbers and arrays may be off by `within`, or by rounding."""
    if answer is None:
        print("Not answered yet.")
    elif fault := _fault(answer, expected, within):
        print(f"Not right yet: {fault}. {hint}".strip())
    else:
        print("Correct.")


def _fault(answer: object, expected: object, within: float) -> str | None:
    if isinstance(expected, str | bytes | set | dict):
        if not isinstance(answer, type(expected)) and not isinstance(expected, type(answer)):
            return f"expected {type(expected).__name__}, not {type(answer).__name__}"
        return None if answer == expected else "the value differs"
    wanted = np.asarray(expected)
    try:
        given = np.asarray(list(answer) if isinstance(answer, bytes) else answer, float)
    except (TypeError, ValueError):
        return f"expected {'an array of numbers' if wanted.ndim else 'a number'}"
    if given.shape != wanted.shape:
        return f"the shape is {given.shape}, and should be {wanted.shape}"
    rounding = 1e-4 if wanted.dtype.kind == "f" else 0
    right = np.isclose(given, wanted, rounding, max(within, rounding / 100), equal_nan=True)
    if right.all():
        return None
    return f"{np.sum(~right)} of {right.size} values differ" if right.ndim else "the value differs"
