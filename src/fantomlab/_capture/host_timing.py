"""A target timed on this computer, with its outputs checked."""

from fantomlab._capture.oracle import WrongOutputError, cipher_oracle
from fantomlab._core import Array, FantomlabError
from fantomlab._firmware import TimingDriver
from fantomlab._target import Calls

HOST_OPTIONS = ("shares", "toolchain", "opt", "cipher", "evict")


class HostProgram(TimingDriver):
    def time(self, calls: Calls) -> Array:
        """The counter's ticks for each call. The outputs are checked if the cipher is known."""
        ticks, outputs = self.run(calls)
        if oracle := cipher_oracle(self.target):
            try:
                oracle.check(self.target, calls, outputs)
            except WrongOutputError:
                raise FantomlabError(
                    f"on the host, {self.name} does not compute {oracle.name}"
                ) from None
        return ticks
