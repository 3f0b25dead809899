"""Tells which argument an address was computed from.

The arguments lie side by side, so a read past one lands in the next. Tracking therefore gives each
pointer a mirror of the RAM to itself. The mirrors keep the arguments' order and alignment, and lie
below the stack as they do.
"""

from dataclasses import dataclass

from fantomlab._emulator.engine import Buffers
from fantomlab._target import RAM_BASE, Role, Signature

_FIRST_MIRROR = 0x1800_0000  # nothing is mapped here
_MIRROR_BITS = 20
_MARGIN = 1 << 19


@dataclass(frozen=True)
class Pointer:
    name: str
    register: int
    address: int
    size: int

    def outside(self, address: int, width: int) -> int | None:
        """The offset by which an access strays. A word may cover the padding after the end."""
        offset = address - self.address
        if offset < 0:
            return offset
        if offset >= self.size or offset + width > self.size + -self.size % 4:
            return offset + width - 1
        return None


def pointers(signature: Signature, route: Buffers) -> tuple[Pointer, ...]:
    """What the harness passes in r0 to r3, in the order of their addresses."""
    found = []
    passed = [argument for argument in signature.arguments if argument.role is not Role.RANDOM]
    for register, argument in enumerate(passed):
        base = route.output if argument.role is Role.OUT else route.job
        address = base + signature.places[argument.name].start
        found.append(Pointer(argument.name, register, address, argument.buffer_size))
    return tuple(sorted(found, key=lambda pointer: pointer.address))


def mirrored(address: int, mirror: int) -> int:
    return _FIRST_MIRROR + (mirror << _MIRROR_BITS) + _MARGIN + address - RAM_BASE


def unmirrored(address: int, mirrors: int) -> tuple[int, int | None]:
    """The real address, and the number of the mirror if it lies in one."""
    mirror = address - _FIRST_MIRROR >> _MIRROR_BITS
    if not 0 <= mirror < mirrors:
        return address, None
    return address - mirrored(RAM_BASE, mirror) + RAM_BASE, mirror
