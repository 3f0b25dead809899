"""How many traces a test needs, and what effect a given number can show."""

import math

from scipy import special

from fantomlab._analysis.detection.welch import critical_value
from fantomlab._core import InputError, check_choice, check_real, check_whole, is_real
from fantomlab._options import DEFAULT_ALPHA, DEFAULT_POWER, LEVEL_EFFECTS, RULES, check_effect

CLASSIC_THRESHOLD = 4.5
EFFECT_CEILING = 1.0
"""Unless an effect is declared, a pass must have been able to show this one. It is a leak as large
as the noise: unprotected software leaks more, so a test that would miss it has shown nothing."""


def level_per_test(alpha: float, tests: int, looks: int) -> float:
    """Bonferroni's share of `alpha`, which holds however the tests depend on each other."""
    shares = check_whole("tests", tests, 1) * check_whole("looks", looks, 1)
    return check_real("alpha", alpha, 0, 1, strict=True) / shares


def threshold_for(level: float, smaller_group: int, rule: str) -> float:
    """The |t| that a point must exceed.

    Welch's degrees of freedom are never fewer than the smaller group's, so one threshold with
    those serves every point.
    """
    if rule != "corrected":
        return CLASSIC_THRESHOLD
    return float(critical_value(level, max(smaller_group - 1, 1)))


def detectable_effect(
    traces: int | tuple[int, int],
    *,
    tests: int = 1,
    looks: int = 1,
    alpha: float = DEFAULT_ALPHA,
    power: float = DEFAULT_POWER,
    rule: str = "corrected",
) -> float:
    """The smallest difference of means, in standard deviations, that is found with `power`.

    `traces` is the total, split evenly, or the size of each group. `tests` counts every sample,
    order and pair. The result is infinite if so few traces can show no leak at all.
    """
    if not isinstance(traces, tuple) or len(traces) != 2:
        half = check_whole("traces", traces, 1) // 2
        traces = (half, traces - half)
    level = level_per_test(alpha, tests, looks)
    power = check_real("power", power, 0, 1, strict=True)
    first, second = traces
    for count in traces:
        check_real("traces", count, 0, math.inf)
    check_choice("rule", rule, RULES)
    if rule == "two-set":
        first, second, power = first // 2, second // 2, math.sqrt(power)
    total = first + second
    if min(first, second) < 2:
        return math.inf
    needed = threshold_for(level, min(first, second), rule)
    if rule == "corrected":
        # The score that confirms a leak is t * sqrt(N / (N - 2 + t^2)), at most sqrt(N).
        z = float(critical_value(level))
        if total <= z**2:
            return math.inf
        needed = max(needed, z * math.sqrt((total - 2) / (total - z**2)))
    spread = math.sqrt(1 + needed**2 / (2 * (total - 2)))  # of a noncentral t
    return max(needed + spread * float(special.ndtri(power)), 0) * math.sqrt(1 / first + 1 / second)


def traces_needed(
    effect: float | None = None,
    *,
    level: int | None = None,
    tests: int = 1,
    looks: int = 1,
    alpha: float = DEFAULT_ALPHA,
    power: float = DEFAULT_POWER,
    rule: str = "corrected",
) -> int:
    """Traces, of both groups together, that find `effect` with `power`.

    Give `effect`, a difference of means in standard deviations, or `level`: 3 for 0.04 and 4 for
    0.01, in the style of ISO/IEC 17825. For large counts this is
    4 (threshold + z(power))^2 / effect^2.

    >>> traces_needed(level=3)
    91890
    """
    if (effect is None) == (level is None):
        raise InputError("give either an effect or a level, 3 or 4")
    if effect is None:
        if level is None or not is_real(level) or level not in LEVEL_EFFECTS:
            raise InputError(f"level must be 3 or 4, not {level!r}")
        effect = LEVEL_EFFECTS[level]
    wanted: float = check_effect("effect", effect)

    def enough(per_group: int) -> bool:
        found = detectable_effect(
            2 * per_group, tests=tests, looks=looks, alpha=alpha, power=power, rule=rule
        )
        return found <= wanted

    too_few, sufficient = 1, 2
    while not enough(sufficient):
        too_few, sufficient = sufficient, 2 * sufficient
    while sufficient - too_few > 1:
        middle = (too_few + sufficient) // 2
        too_few, sufficient = (too_few, middle) if enough(middle) else (middle, sufficient)
    return 2 * sufficient
