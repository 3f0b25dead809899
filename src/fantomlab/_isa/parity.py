"""The custom parity instruction of firmware/include/parity.h."""

from fantomlab._isa.instruction import Instruction
from fantomlab._isa.registers import PC, REGISTER_NAMES, SP
from fantomlab._isa.table import Kind

_OPCODE, _OPCODE_MASK = 0xEE800000, 0xFF800FF0


def decode_parity(address: int, code: bytes) -> Instruction | None:
    """None for any other instruction."""
    word = int.from_bytes(code[:2], "little") << 16 | int.from_bytes(code[2:4], "little")
    n, rn, rm, rd = word >> 20 & 7, word >> 16 & 15, word >> 12 & 15, word & 15
    if len(code) < 4 or word & _OPCODE_MASK != _OPCODE or {rn, rm, rd} & {SP, PC}:
        return None
    bits = min(2 << n, 32)
    operands = ", ".join(REGISTER_NAMES[number] for number in (rd, rn, rm))
    return Instruction(
        address=address,
        size=4,
        text=f"parity{bits} {operands}",
        kind=Kind.DATA,
        op="parity",
        outputs=(rd,),
        rn=rn,
        rm=rm,
        immediates=(bits,),
    )


def chunk_parities(value: int, bits: int) -> int:
    """The parity of each chunk of `bits` bits, in that chunk's lowest bit."""
    chunks = {low: value >> low & (1 << bits) - 1 for low in range(0, 32, bits)}
    return sum(chunk.bit_count() % 2 << low for low, chunk in chunks.items())
