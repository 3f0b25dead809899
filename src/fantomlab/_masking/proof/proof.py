"""`prove`: the verdict, a witness for each attack, and the refreshes that mend the circuit."""

import time
from dataclasses import dataclass, field
from typing import Any

from fantomlab._core import Axes, Result, check_choice
from fantomlab._masking.graph.circuit import Circuit
from fantomlab._masking.library import CircuitLike, load_circuit
from fantomlab._masking.proof.prover import Attack, Probe, find_attacks, smallest
from fantomlab._masking.proof.refreshes import repair

PROBING_MODELS = ("bit", "register")

_WITNESSES_SHOWN = 3
_PLACES_SHOWN = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class Proof(Result):
    """What `prove` decided."""

    model: str
    secure: bool
    """Whether the circuit as given withstands t probes on t + 1 shares, for every t."""
    witnesses: list[str]
    """One for each operand that can be attacked."""
    refreshes: int
    """How many more refreshes one run of `repaired` makes."""
    refreshed: list[str]
    """Where they are in the source."""
    repaired: Circuit
    """The circuit with the refreshes that it needs."""
    seconds: float = field(default=0.0, compare=False)
    """The wall time of the proof, with the repair and its own proof."""

    _json = "model secure witnesses refreshes refreshed"

    def _more_json(self) -> dict[str, Any]:
        return {
            "circuit": self.repaired.name,
            "products": self.repaired.count()["product"],
            "seconds": round(self.seconds, 3),
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the circuit, with any refreshes that it needed."""
        return self.repaired.plot(ax)

    def __str__(self) -> str:
        subject = f"{self.repaired.name} in the {self.model} model"
        if self.secure:
            products = self.repaired.count()["product"]
            lines = [f"secure: {subject}, at every order ({products} products, no refresh added)"]
        else:
            lines = [
                f"attack: {subject}, on {len(self.witnesses)} operand(s)",
                *_first(self.witnesses, _WITNESSES_SHOWN),
                f"Secure at every order with {self.refreshes} more refresh(es), of:",
                *(f"  {place}" for place in _first(self.refreshed, _PLACES_SHOWN)),
            ]
        return "\n".join([*lines, f"The proof took {self.seconds:.2f} s."])


def prove(circuit: CircuitLike, *, model: str = "register") -> Proof:
    """Decide probing security, and add refreshes if the circuit needs them.

    `circuit` is a `Circuit`, the name of a shipped one, or a .py file. A probe reads one bit in
    the "bit" model, and one word in the "register" model.

    >>> prove("fantomas").secure
    True
    """
    check_choice("model", model, PROBING_MODELS)
    given = load_circuit(circuit)
    start = time.perf_counter()
    attacks = list(map(smallest, find_attacks(given, model)))
    mended = repair(given, model, attacks)
    return Proof(
        model=model,
        secure=not attacks,
        witnesses=list(map(_witness, attacks)),
        refreshes=mended.refreshes - given.count()["refresh"],
        refreshed=mended.places,
        repaired=mended.circuit,
        seconds=time.perf_counter() - start,
    )


def _first(items: list[str], count: int) -> list[str]:
    return [*items[:count], f"and {len(items) - count} more"] if len(items) > count else items


def _witness(attack: Attack) -> str:
    def place(probe: Probe) -> str:
        passes = ".".join(map(str, probe.gate.passes))
        bit = "" if probe.bit is None else f", bit {probe.bit}"
        return f"{probe.gate.source}{f', pass {passes}' if passes else ''}{bit}"

    first = attack.probes[0]
    lines = [
        f"{attack.dimension} secret bit(s) of `{first.gate.source.operands[first.side]}` "
        f"({place(first)}) leak from probes in these products:"
    ]
    for probe in attack.probes:
        own, other = (probe.gate.source.operands[side] for side in (probe.side, 1 - probe.side))
        how = "is the target" if probe.own == first.own else "XOR the spares above is the target"
        lines.append(f"  {place(probe)}: `{own}` {how}; a share of `{other}` is spare")
    lines.append("  The spares add up to one more share of the target, so t probes get all t + 1.")
    return "\n".join(lines)
