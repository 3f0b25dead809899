"""Forks one `fantomlab capture ARGUMENTS` for each line of input, so that start-up is paid once.

A capture prints its process id once its dataset is open, and "ended" follows when it is gone.
"""

import os
import signal
import sys

import fantomlab
from fantomlab._capture import recording
from fantomlab._capture.emulated import bench
from fantomlab._datasets.store import writer
from fantomlab.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it

# Small, frequent commits, so that signals land in every phase of one.
bench._MOST_TRACES, writer._COMMIT_SECONDS = 8, 0
opened = recording._open_writer
recording._open_writer = lambda *a: (opened(*a), print(os.getpid(), flush=True))[0]

fantomlab.simulate(sys.argv[1], bytes(16), bytes(16))  # loads the kernels
for _ in sys.stdin:
    if os.fork() == 0:
        sys.exit(main(["capture", *sys.argv[1:]]))
    os.wait()
    print("ended", flush=True)
