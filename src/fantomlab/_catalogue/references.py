"""What a target's outputs are checked against: a NumPy model if there is one, or else a circuit."""

from dataclasses import dataclass
from functools import cache

from fantomlab._ciphers import Cipher, cipher_names, get_cipher
from fantomlab._core import Bytes, BytesLike, InputError, as_bytes
from fantomlab._masking import BITSLICED_BLOCKS, Circuit, circuit_names, input_sizes, load_circuit

SLICED = f"-x{BITSLICED_BLOCKS}"
"""Ends the name of a bitsliced target, and of the cipher that it computes."""


@dataclass(frozen=True)
class CircuitReference:
    """`lanes` blocks in a row, each under its own key and tweak. It has no intermediate values."""

    name: str
    circuit: Circuit
    lanes: int
    block_size: int
    key_size: int
    tweak_size: int

    def encrypt(self, blocks: BytesLike, keys: BytesLike, tweaks: BytesLike | None = None) -> Bytes:
        given = {
            "block": (blocks, self.block_size),
            "key": (keys, self.key_size),
            "tweak": (bytes(self.tweak_size) if tweaks is None else tweaks, self.tweak_size),
        }
        inputs = []
        for name, (value, size) in given.items():
            if not size and as_bytes(value, name).shape[-1]:
                raise InputError(f"{self.name} takes no {name}; leave it out")
            array = as_bytes(value, name, size)
            inputs.append(array.reshape(*array.shape[:-1], self.lanes, size // self.lanes))
        outputs = self.circuit.encrypt(*inputs)
        return outputs.reshape(*outputs.shape[:-2], self.block_size)


Reference = Cipher | CircuitReference


def reference_names() -> list[str]:
    circuits = circuit_names()
    return list(dict.fromkeys([*cipher_names(), *circuits, *(name + SLICED for name in circuits)]))


def get_reference(name: str) -> Reference:
    return get_cipher(name) if name in cipher_names() else _circuit_reference(name)


@cache
def _circuit_reference(name: str) -> CircuitReference:
    if name not in reference_names():
        known = ", ".join(other for other in reference_names() if not other.endswith(SLICED))
        raise InputError(f"unknown cipher {name!r}; choose from {known}")
    circuit = load_circuit(name.removesuffix(SLICED))
    lanes = BITSLICED_BLOCKS if name.endswith(SLICED) else 1
    sizes = (lanes * size for size in input_sizes(circuit).values())
    return CircuitReference(name, circuit, lanes, *sizes)


def get_model(name: str) -> Cipher:
    """For work that needs the values inside a cipher."""
    reference = get_reference(name)
    if not isinstance(reference, Cipher):
        raise InputError(
            f"{name} is known only as a circuit, without the intermediate values that this needs; "
            f"the ciphers that have them are {', '.join(cipher_names())}"
        )
    return reference
