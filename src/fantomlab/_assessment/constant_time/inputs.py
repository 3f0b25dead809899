"""The two classes of inputs of a timing test."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, cast

from fantomlab._capture import Inputs, Schedule
from fantomlab._core import InputError, check_choice
from fantomlab._target import Harness, Image

VARIED = ("both", "plaintext", "key")


@dataclass(frozen=True)
class TimingInputs:
    """Class 0 has one key and one plaintext. In class 1, what `vary` names is random."""

    schedule: Schedule
    vary: str

    @classmethod
    def create(
        cls, name: str, harness: Harness | None, cipher: str | None, vary: str, **values: Any
    ) -> "TimingInputs":
        check_choice("vary", vary, VARIED)
        # A schedule needs no more of an image than this, and a host program has none.
        described = cast(Image, SimpleNamespace(name=name, harness=harness, cipher=cipher))
        inputs = "fixed-vs-random-key" if vary == "key" else "fixed-vs-random"
        schedule = Schedule.create(described, inputs=inputs, **values)
        if vary == "key" and not schedule.harness.key_size:
            raise InputError(f"vary is key, but {name} takes none; leave vary out")
        return cls(schedule, vary)

    def settings(self) -> dict[str, Any]:
        return self.schedule.settings() | {"vary": self.vary}

    def draw(self, span: range) -> Inputs:
        inputs = self.schedule.draw(span.start, len(span))
        if self.vary != "both":
            return inputs
        # Both schedules toss the same coins.
        keys = replace(self.schedule, inputs="fixed-vs-random-key").draw(span.start, len(span)).keys
        stimuli = self.schedule.share(span.start, inputs.plaintexts, keys)
        return replace(inputs, keys=keys, stimuli=stimuli)
