"""Which calls are under way as an instruction runs."""

from fantomlab._isa import LR, SP, Instruction
from fantomlab._target import Image


class CallStack:
    def __init__(self, image: Image) -> None:
        self.calls: tuple[int, ...] = ()
        """The addresses of the calling instructions, outermost first. Each is listed once, at its
        innermost place, so a recursion names all of its functions and gives few chains."""
        self.functions: tuple[int, ...] = ()
        """What was called, at every depth, like the next two."""
        self._sites: tuple[int, ...] = ()
        self._returns: tuple[int | None, ...] = ()
        """None for a tail call."""
        self._starts, self._function = image.function_starts, image.function_number

    @property
    def is_recursive(self) -> bool:
        return len(self.calls) < len(self._sites)

    @property
    def state(self) -> tuple[tuple[int | None, ...], ...]:
        return self._sites, self.functions, self._returns

    def branch(self, instruction: Instruction, target: int) -> None:
        """`instruction` has gone on at `target`."""
        if instruction.is_conditional and target == instruction.end:
            return
        if instruction.op in ("bl", "blx"):
            if instruction.address in self.calls and target not in self._starts:
                self._keep(self._sites.index(instruction.address))  # the M0's far jump, in a loop
            self._enter(instruction.address, target, instruction.end)
        elif (instruction.rm is not None or instruction.loads_pc) and target in self._returns:
            self._keep(len(self._returns) - 1 - self._returns[::-1].index(target))
        elif target in self._starts and self.functions and target != self.functions[-1]:
            self._enter_by_tail(instruction.address, target)
        elif self.calls and is_return(instruction):
            self._keep(len(self._sites) - 1)  # as from gcc's helpers for `switch`
        elif self.calls and self._function(target) != self._function(instruction.address):
            self._cross(instruction.address, target)

    def _cross(self, site: int, target: int) -> None:
        """A jump into the middle of another function: to a shared tail, or back from one."""
        for depth in reversed(range(len(self._sites))):
            if self._function(self._sites[depth]) == self._function(target):
                self._keep(depth)
                return
            if self._returns[depth] is not None:
                break
        self._enter_by_tail(site, target)

    def _enter_by_tail(self, site: int, target: int) -> None:
        """Tail calls may go round in circles for ever, so one that comes again only moves up."""
        frames = list(zip(self._sites, self.functions, strict=True))
        depth = len(frames)
        while depth and self._returns[depth - 1] is None:
            depth -= 1
        self._keep(depth)
        for frame in (*(each for each in frames[depth:] if each[0] != site), (site, target)):
            self._enter(*frame, None)

    def _enter(self, site: int, target: int, returns_to: int | None) -> None:
        self.calls = (*(each for each in self.calls if each != site), site)
        self._sites += (site,)
        self.functions += (target,)
        self._returns += (returns_to,)

    def _keep(self, depth: int) -> None:
        self._sites = self._sites[:depth]
        self.functions, self._returns = self.functions[:depth], self._returns[:depth]
        self.calls = tuple(dict.fromkeys(reversed(self._sites)))[::-1]


class Callers:
    """Numbers the call stacks of an image, from 0 for the empty one.

    Recursive ones share a number if they have the same `calls`.
    """

    def __init__(self, image: Image) -> None:
        self._stacks: list[CallStack] = []
        self._numbers: dict[object, int] = {}
        self.number(CallStack(image))

    def __getitem__(self, number: int) -> CallStack:
        return self._stacks[number]

    def number(self, stack: CallStack) -> int:
        key = stack.calls if stack.is_recursive else stack.state
        if key not in self._numbers:
            self._numbers[key] = len(self._stacks)
            self._stacks.append(stack)
        return self._numbers[key]


def is_return(instruction: Instruction) -> bool:
    return instruction.rm == LR or (instruction.loads_pc and instruction.rn == SP)
