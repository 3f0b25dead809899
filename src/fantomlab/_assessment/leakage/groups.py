"""Classes that the user chooses: a field's name, an array, or a function of the fields."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fantomlab._analysis import check_labels
from fantomlab._assessment.leakage.screening import ROWS
from fantomlab._assessment.run.inputs import GivenFields
from fantomlab._core import Array, InputError, as_array, check_known, spans, users_code
from fantomlab._datasets import BATCH_BYTES, LazyRows, Recorded, rows_in

Classes = str | ArrayLike | Callable[[Mapping[str, Array]], ArrayLike]

_SAMPLED_PLAINTEXTS = 4096
_LEAST_FIXED_SHARE = 0.1
_RARER_THAN_FIXED = 8
"""A random plaintext may repeat by chance, but far less often than the fixed one."""
_NO_GROUPS = (
    "these traces have no groups; capture with --inputs fixed-vs-random, import with --groups, "
    "or choose classes with --specific or groups="
)


@dataclass(frozen=True)
class OwnClasses:
    """Gives a row of whole numbers for each trace of a batch."""

    keyword: str
    rule: str | Callable[[Mapping[str, Array]], ArrayLike]
    """A field's name, or the user's function."""
    name: str

    @classmethod
    def parse(cls, keyword: str, given: Classes, data: Recorded) -> tuple["OwnClasses", Recorded]:
        """These classes, and the traces with any field that they need."""
        if isinstance(given, str):
            if not data.fields:
                raise InputError(f"{keyword} names a field, but these traces have none")
            check_known("field", [given], list(data.fields))
            return cls(keyword, given, f"the field {given}"), data
        if callable(given):
            name = getattr(given, "__name__", "<lambda>")
            named = "your function" if name == "<lambda>" else f"the function {name}"
            return cls(keyword, given, named), data
        shape = getattr(given, "shape", None) or as_array(given, keyword).shape
        if shape[:1] != (len(data),):
            raise InputError(
                f"{keyword} must be a field's name, a function of the fields, or an array with a "
                f"row for each of the {len(data):,} traces, not one of shape {shape}"
            )
        field = f"given_{keyword}"
        return cls(keyword, field, f"the {keyword} given"), data.with_(**{field: given})

    def of(self, fields: Mapping[str, Array], count: int) -> Array:
        if isinstance(self.rule, str):
            return fields[self.rule]
        # Copies, since the function may change them.
        own = GivenFields({n: np.array(a) for n, a in fields.items() if n != ROWS}, self.keyword)
        names = ", ".join(own) or "none"
        expected = f"It must take one argument, a mapping of a batch's fields ({names})"
        with users_code(self.keyword, expected):
            returned = self.rule(own)
        made = as_array(returned, f"what {self.keyword} returns")
        if made.shape[:1] != (count,):
            found = "None" if returned is None else f"shape {made.shape}"
            raise InputError(
                f"{self.keyword} must return a row for each trace of the batch, here {count:,}, "
                f"not {found}"
            )
        return made


def with_groups(data: Recorded, given: Classes | None) -> tuple[Recorded, str | None]:
    """The traces with the field "groups", and where that comes from if it was not recorded."""
    if given is None and "groups" in data.fields:
        return data, None
    if given is None:
        fixed = _fixed_plaintext(data)
        name = f"plaintext (group 0 is the repeated one, {fixed.tobytes().hex()})"
        own = OwnClasses("groups", lambda fields: (fields["plaintexts"] != fixed).any(axis=1), name)
    else:
        own, data = OwnClasses.parse("groups", given, data)
    # Drawn once, a byte a trace, so that all passes agree even if the function tosses coins.
    groups = np.empty(len(data), np.uint8)
    for rows, fields in _blocks(data):
        block = own.of(fields, rows.stop - rows.start)
        groups[rows] = _two_classes(block, own.name, rows.start)
    if groups.min() == groups.max():
        raise InputError(f"{own.name} puts all {len(data):,} traces into group {groups[0]}")
    return data.with_(groups=groups), own.name


def _blocks(data: Recorded) -> Iterator[tuple[slice, dict[str, Array]]]:
    arrays = {name: a for name, a in data.lazy_arrays().items() if name in data.fields}
    size = rows_in(BATCH_BYTES, sum(array.row_bytes for array in arrays.values()))
    for rows in spans(len(data), size):
        yield rows, {name: array[rows] for name, array in arrays.items()}


def _two_classes(values: Array, name: str, first: int) -> Array:
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise InputError(
            f"groups must be one 0 or 1 for each trace, but {name} gives each {values.dtype} of "
            f"shape {values.shape[1:]}"
        )
    if len(wrong := np.flatnonzero((values != 0) & (values != 1))):
        raise InputError(
            f"groups must be 0 or 1, but {name} gives trace {first + wrong[0]} the value "
            f"{values[wrong[0]]}; compare it with something, as in fields[...] == 3, and leave "
            "other traces out with data[mask]"
        )
    return values


def _fixed_plaintext(data: Recorded) -> Array:
    """The one that many traces share, if the others' look random."""
    plaintexts: LazyRows | None = data.lazy_arrays().get("plaintexts")
    if plaintexts is None:
        raise InputError(_NO_GROUPS)
    # Not evenly spaced, since classes that take turns would then all be missed but one.
    count = min(len(data), _SAMPLED_PLAINTEXTS)
    rows = np.sort(np.random.default_rng(0).choice(len(data), count, replace=False))
    (fixed, often), *others = Counter(map(bytes, plaintexts[rows].astype(np.uint8))).most_common(2)
    if not others or often < _LEAST_FIXED_SHARE * count or often < _RARER_THAN_FIXED * others[0][1]:
        raise InputError(_NO_GROUPS)
    return np.frombuffer(fixed, np.uint8)


def label_rows(own: OwnClasses, fields: Mapping[str, Array], count: int, limit: int) -> Array:
    """(count, variables), whatever the shape of a trace's labels."""
    labels = own.of(fields, count)
    return check_labels(labels.reshape(count, -1), f"labels ({own.name})", count, limit, ndim=2)
