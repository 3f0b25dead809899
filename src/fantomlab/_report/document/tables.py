"""Plans and provenance as rows that a person can read."""

from collections.abc import Mapping
from typing import Any

Rows = list[tuple[str, str]]

_MOST_ITEMS, _LONGEST_VALUE, _DEEPEST = 40, 600, 6
_LABELS = {
    "adc_bits": "ADC bits",
    "alpha": "False-alarm rate",
    "chi_squared": "Chi-squared test",
    "effect": "Smallest effect to find",
    "fantomlab": "fantomlab",
    "limits": "ADC limits",
    "max_distance": "Greatest distance in a pair",
    "opt": "Optimisation level",
    "order": "Highest order",
    "pairs": "Pairs of samples",
    "power": "Chance of finding the effect",
    "rng_period": "RNG period",
    "rule": "Threshold rule",
    "sha256": "SHA-256",
    "specific": "Specific tests",
    "steps": "Preprocessing",
    "traces": "Traces",
}
_GROUPS = {"image": "Firmware image", "setup": "Set-up", "versions": "Software"}
_UNGROUPED_DIGITS = ("seed",)


def tables(title: str, facts: Mapping[str, Any]) -> list[tuple[str, Rows]]:
    """One table of the plain facts, and one for each group of facts among them."""
    groups = {name: group for name, group in facts.items() if isinstance(group, Mapping)}
    plain = {name: facts[name] for name in facts if name not in groups}
    if "versions" in groups and "fantomlab" in plain:
        groups["versions"] = {"fantomlab": plain.pop("fantomlab"), **groups["versions"]}
    found = [(title, _rows(plain))]
    for name, group in groups.items():
        rows = _rows(group)
        if name == "versions":  # packages keep their spelling
            rows = [(str(package), _words(version)) for package, version in group.items()]
        found.append((_GROUPS.get(name) or _label(name), rows))
    return [(name, rows) for name, rows in found if rows]


def _rows(facts: Mapping[str, Any]) -> Rows:
    rows = []
    for name, value in facts.items():
        if name == "flags" and isinstance(value, list):
            value = " ".join(map(str, value))
        text = str(value) if name in _UNGROUPED_DIGITS and value is not None else _words(value)
        if text and name != "version":
            more = "\N{HORIZONTAL ELLIPSIS}" if len(text) > _LONGEST_VALUE else ""
            rows.append((_label(name), text[:_LONGEST_VALUE] + more))
    return rows


def _label(name: object) -> str:
    words = str(name).replace("_", " ")
    return _LABELS.get(str(name)) or words[:1].upper() + words[1:]


def _words(value: Any, depth: int = 0) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}" if depth == 0 else str(value)
        case float():
            return f"{value:g}"
        case Mapping() | list() | tuple() if depth == _DEEPEST:
            return "\N{HORIZONTAL ELLIPSIS}"
        case Mapping():
            told = {str(key): _words(item, depth + 1) for key, item in value.items()}
            items = [f"{key.replace('_', ' ')} {text}" for key, text in told.items() if text]
        case list() | tuple():
            items = [_words(item, depth + 1) for item in value]
        case _:
            return str(value)
    if len(items) > _MOST_ITEMS:
        items = [*items[:_MOST_ITEMS], f"and {len(items) - _MOST_ITEMS:,} more"]
    text = ", ".join(items)
    return f"({text})" if depth and len(items) > 1 else text
