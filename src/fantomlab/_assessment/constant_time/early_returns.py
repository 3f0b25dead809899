"""The line of an early return that the compiler has made one conditional instruction.

`if (a != b) return;` may become `cmp; it ne; popne {r7, pc}`. The debug information then gives the
`popne` the line of the function's closing brace, which says nothing about the cause.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fantomlab._core import Site
from fantomlab._isa import Instruction
from fantomlab._target import Image


class EarlyReturns:
    def __init__(self, image: Image, ran: Mapping[int, Instruction]) -> None:
        self._image = image
        self._ending_at = {each.end: each for each in ran.values()}

    def at_condition(self, site: Site) -> Site:
        """`site`, which is in an IT block; if that block leaves, on the line that set the flags."""
        earlier = self._before(site.address)
        opener = next((each for each in earlier if each.block), None)
        if opener is None or not opener.block[-1].branches:
            return site
        test = next((each for each in earlier if each.sets_flags), None)
        # The function stays the same, since `only` and `allow` go by it.
        for frame in self._image.locate(test.address).stack if test else ():
            if frame.line and (frame.function, frame.callers) == (site.function, site.callers):
                return replace(site, file=frame.file, line=frame.line, shipped=frame.shipped)
        return site

    def _before(self, address: int) -> Iterator[Instruction]:
        """The instructions that run on into `address`, the nearest first."""
        while (each := self._ending_at.get(address)) is not None:
            if each.branches and not each.is_conditional:
                return
            yield each
            address = each.address
