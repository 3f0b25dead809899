"""The AES S-box on each of 16 bytes."""

from fantomlab._masking.circuits.parts import aes
from fantomlab._masking.circuits.parts.aes_s_box import s_box
from fantomlab._masking.design.layers import Layers
from fantomlab._masking.graph.circuit import circuit
from fantomlab._masking.graph.words import Word

LAYERS = Layers(s_box, 8)


@circuit(bits=32, words={"block": 4})
def aes_sbox(block: list[Word]) -> list[Word]:
    return aes.transpose(aes.sub_bytes(aes.transpose(block)))
