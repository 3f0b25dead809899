from .batch.counter import CountingEngine as CountingEngine, Usage as Usage
from .batch.simd import WIDTH as WIDTH
from .engine import Buffers as Buffers, Cycle as Cycle, Launch as Launch
from .faults import UnsupportedError as UnsupportedError
from .leakage.causes import describe_cause as describe_cause, find_partner as find_partner
from .leakage.model import NO_LEAKAGE as NO_LEAKAGE, model_weights as model_weights
from .leakage.sample_map import Region as Region, SampleMap as SampleMap
from .leakage.sensor import Sensor as Sensor
from .lowering.microcode import LANES as LANES
from .machine import Machine as Machine, run_to_trigger as run_to_trigger
from .observation import MAX_OBSERVED_BYTES as MAX_OBSERVED_BYTES
from .tracking.addresses import AddressTraces as AddressTraces, address_traces as address_traces
from .tracking.tracker import (
    ADDRESS as ADDRESS,
    BRANCH as BRANCH,
    LATENCY as LATENCY,
    SELECT as SELECT,
    Tracker as Tracker,
)
from .unicorn.board import EmulatedBoard as EmulatedBoard
