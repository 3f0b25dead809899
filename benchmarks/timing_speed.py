"""A million emulated timings of `fantomas/table`, beside as many power traces, and tracking.

python benchmarks/timing_speed.py
"""

import time
from collections.abc import Callable
from functools import partial

import fantomlab
from fantomlab._assessment.constant_time.secrets import track_secrets
from fantomlab._capture.campaign import Campaign
from fantomlab._capture.schedule import Schedule
from fantomlab._capture.setup import load_image, open_emulator

MEASUREMENTS = 1_000_000
GOAL_SECONDS = 10
ROUNDS = 2


def campaign(target: str) -> Campaign:
    image = load_image(target, {})
    return Campaign(open_emulator(image, {}), Schedule.create(image, seed=1))


def best_of(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock and on the processors."""
    runs = []
    for _ in range(ROUNDS):
        clock, processor = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - clock, time.process_time() - processor))
    return min(runs)


def main() -> None:
    table, masked = campaign("fantomas/table"), campaign("fantomas/masked")
    bench = open_emulator(masked.bench.image, {})
    timing = partial(
        fantomlab.timing, "fantomas/table", measurements=MEASUREMENTS, seed=1, progress=False
    )
    peer = best_of(
        lambda: sum(len(batch) for batch in table.read(range(MEASUREMENTS), table.batch_size))
    )
    results = {
        f"{MEASUREMENTS:,} power traces, the peer": peer,
        f"{MEASUREMENTS:,} timings, STM32F3 (goal: under {GOAL_SECONDS} s)": best_of(timing),
        f"{MEASUREMENTS:,} timings, STM32F4 with its flash cache": best_of(
            partial(timing, board="stm32f4", wait_states=5, data_cache=True)
        ),
        f"tracking `fantomas/masked`, {bench.machine.typical_cycles:,} cycles": best_of(
            partial(track_secrets, bench, masked.schedule.draw(range(64)))
        ),
    }
    print("| Task | Seconds | CPU seconds | Time, as a ratio to the peer |\n|---|--:|--:|--:|")
    for task, (clock, processor) in results.items():
        print(f"| {task} | {clock:.2f} | {processor:.2f} | {clock / peer[0]:.2f} |")


if __name__ == "__main__":
    main()
