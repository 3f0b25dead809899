"""Python's collector of cycles, in a process that runs one command.

The libraries make some 400,000 objects that live to the end. Going through them all again and
again, and freeing them one by one at the exit, would take a third of a short assessment's time.
"""

import atexit
import gc

_YOUNG_PER_FULL_COLLECTION = 200


def collect_seldom() -> None:
    """Young garbage, which may hold a batch of traces, goes as promptly as ever."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_PER_FULL_COLLECTION)
    atexit.register(gc.freeze)


def collect_at_exit() -> None:
    """Before a user's file runs: only the last collection closes the files that it leaves open."""
    atexit.unregister(gc.freeze)
