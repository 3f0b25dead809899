"""What was done to traces before a test got them, and keeps something from its checks."""

import numpy as np

from fantomlab._analysis import GroupOrder
from fantomlab._assessment.leakage.result import TvlaResult
from fantomlab._core import Verdict
from fantomlab._datasets import Recorded, Selected

_CHOOSING_STEPS = ("Crop", "Cut")
"""These choose samples as a window does, and change none."""


def hidden_order(data: Recorded) -> str | None:
    """Shuffling interleaves the groups, but any drift between their captures stays."""
    chosen = data.lazy_arrays()["lengths"]
    if not isinstance(chosen, Selected) or isinstance(chosen.origins, range):
        return None
    groups = np.asarray(data.fields["groups"], np.int8)
    if GroupOrder.of(groups, np.arange(len(groups))).warning():
        return None  # The test's own pass has said so.
    order = np.argsort(chosen.origins, kind="stable")
    warning = GroupOrder.of(groups[order], chosen.origins[order]).warning()
    return warning and f"before these traces were shuffled, {warning}"


def untested_steps(data: Recorded, result: TvlaResult) -> str | None:
    names = [str(step["step"]) for step in data.info.steps if step["step"] not in _CHOOSING_STEPS]
    if not names or result.verdict != Verdict.NO_LEAK_FOUND:
        return None
    return (
        f"the recorded traces were not tested, and may show a leak that {', '.join(names)} "
        "removed; give tvla those, with the same steps="
    )
