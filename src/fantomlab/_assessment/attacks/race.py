"""How many traces some attacks need, key after key. One emulation feeds them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fantomlab._analysis import AttackPoint, key_rank
from fantomlab._assessment.attacks.conclusion import conclude
from fantomlab._assessment.attacks.first_round import FirstRound
from fantomlab._assessment.attacks.source import AttackedTraces, without_secrets
from fantomlab._assessment.attacks.streamed import StreamedAttack
from fantomlab._capture import Schedule
from fantomlab._core import Floats

_SEARCHED_KEYS = 1 << 12
_FEWEST_KEYS, _TRACES_FOR_ALL_KEYS = 3, 10_000_000
_HOPELESS_BITS = 32


@dataclass(kw_only=True)
class Race:
    """Attacks at one noise level. For each key, the first of them to find it counts."""

    noise: float
    counts: Sequence[int]
    """At which they try."""
    attacks: list[StreamedAttack]
    unpromising: list[StreamedAttack]
    """Those for which no test found a leak. They get a second key only if they get near one."""
    needed: list[int | None] = field(default_factory=list)
    """For each key; None if all failed."""
    winners: list[str] = field(default_factory=list)
    ranks: list[float] = field(default_factory=list)
    """For each key that was not found, log2 of its best rank in the end."""
    _first_look: int = 0

    @property
    def goes_on(self) -> bool:
        spent = sum(count or self.counts[-1] for count in self.needed)
        return bool(self.attacks) and (
            len(self.needed) < _FEWEST_KEYS or spent < _TRACES_FOR_ALL_KEYS
        )

    @property
    def looks(self) -> list[int]:
        return [count for count in self.counts if count >= self._first_look]

    def look(self, count: int, key: "_Key") -> bool:
        """Whether this run of the key is over. If `needed` has not grown, it must run again."""
        if count not in self.looks:
            return False
        scores, winner = {}, None
        for attack in self.attacks:
            if winner is None or attack in self.unpromising:
                scores[attack] = attack.scores()
                winner = winner or (attack if key.is_found(scores[attack]) else None)
        if winner is None and count < self.counts[-1]:
            return False
        if winner and self.counts[0] < count == self._first_look:
            self._first_look = self.counts[self.counts.index(count) - 1]
            return True
        self.needed.append(count if winner else None)
        # A look costs as much as thousands of traces, so later keys start where the first failed.
        if len(self.needed) == 1:
            self._first_look = self.counts[max(self.counts.index(count) - 1, 0)]
        ranks = {a: key_rank(scores[a], key.guesses).bits for a in scores if a is not winner}
        if winner:
            self.winners.append(winner.name)
        else:
            self.ranks.append(min(ranks.values()))
        hopeless = [a for a in self.unpromising if a is not winner and ranks[a] > _HOPELESS_BITS]
        self.attacks = [attack for attack in self.attacks if attack not in hopeless]
        self.unpromising = []
        return True


class _Key:
    def __init__(self, source: FirstRound, schedule: Schedule) -> None:
        calls, self._point = source.whole_calls(schedule), AttackPoint(source.cipher)
        self._calls = AttackedTraces(calls)
        self.guesses = self._point.guesses(calls.fields["keys"][0])

    def is_found(self, scores: Floats) -> bool:
        """By a search that checks ciphertexts. The true key only spares one that must fail."""
        right = scores[np.arange(len(scores)), self.guesses]
        least_rank = math.prod((1 + (scores > right[:, None]).sum(axis=1)).tolist())
        if least_rank > _SEARCHED_KEYS:
            return False
        verified = conclude(self._calls, self._point, scores, _SEARCHED_KEYS)["verified"]
        if verified is None:  # No ciphertext can check a part of a key, so nothing is searched.
            return key_rank(scores, self.guesses).upper == 1
        return bool(verified)


def run_races(source: FirstRound, races: Sequence[Race], keys: int) -> None:
    for number in range(1, keys + 1):
        while running := [race for race in races if race.goes_on and len(race.needed) < number]:
            _attack_one_key(source, source.schedule("random", number), running)


def _attack_one_key(source: FirstRound, schedule: Schedule, races: list[Race]) -> None:
    key, done, running = _Key(source, schedule), 0, races
    for count in sorted({count for race in races for count in race.looks}):
        attacks = [(race.noise, attack) for race in running for attack in race.attacks]
        width = 1 + max(int(attack.samples[-1]) for _, attack in attacks)
        for batch in map(without_secrets, source.read(schedule, range(done, count), width)):
            for noise, attack in attacks:
                attack.update(source.measured(batch, noise, attack.samples))
        running, done = [race for race in running if not race.look(count, key)], count
        if not running:
            break
    for race in races:
        for attack in race.attacks:
            attack.restart()
