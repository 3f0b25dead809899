"""A writer for test_durability.py to kill. Usage: writer_process.py MODE PATH"""

import itertools
import os
import signal
import sys
from pathlib import Path

from fantomlab._datasets.store import layout
from fantomlab._datasets.store.writer import DatasetWriter
from support.batches import numbered_batch

layout._TRACE_CHUNK_ROWS, layout._FIELD_CHUNK_ROWS = 4, 6


def write(path, stops, report):
    if path.exists():
        writer = DatasetWriter.resume(path, settings={})
    else:
        writer = DatasetWriter.create(path, source="emulated")
    with writer:
        for stop in stops:
            if stop > len(writer):
                writer.append(numbered_batch(len(writer), stop, ragged=True))
                writer.commit()
                os.write(report, b"%d\n" % stop)


def signal_at_every_step(folder, number):
    """Process N gets the signal just before its Nth operation on a file."""
    for step in itertools.count():
        if (child := os.fork()) == 0:
            report = os.open(folder / f"{step}.log", os.O_WRONLY | os.O_CREAT)
            seen = itertools.count()

            def strike(event, arguments, seen=seen, step=step):
                changes = event in ("os.rename", "os.mkdir", "os.remove", "fcntl.flock")
                if (changes or (event == "open" and arguments[1] == "w")) and next(seen) == step:
                    signal.raise_signal(number)

            sys.addaudithook(strike)
            try:
                write(folder / str(step), (3, 11), report)
            except KeyboardInterrupt:
                os._exit(130)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            return
        assert status in (130, -signal.SIGKILL), status


if __name__ == "__main__":
    os.fsync = lambda _: None  # It matters only in a power cut, and would take most of the time.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if sys.argv[1] == "forever":
        write(Path(sys.argv[2]), itertools.count(3, 5), sys.stdout.fileno())
    else:
        signal_at_every_step(Path(sys.argv[2]), signal.Signals[sys.argv[1]])
