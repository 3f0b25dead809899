from .batch.counter import CountingEngine as CountingEngine, Usage as Usage
from .batch.simd import WIDTH as WIDTH
from .batch.tile import Statics as Statics
from .boot import Boot as Boot
from .engine import (
    Buffers as Buffers,
    Cycle as Cycle,
    Launch as Launch,
    SummedExecution as SummedExecution,
)
from .faults import (
    EmulationError as EmulationError,
    NotSummableError as NotSummableError,
    UnsupportedError as UnsupportedError,
)
from .leakage.axis import SampleAxis as SampleAxis
from .leakage.calibration import (
    MOST_PHASES as MOST_PHASES,
    MOST_SLIPS as MOST_SLIPS,
    Alignment as Alignment,
    Calibration as Calibration,
)
from .leakage.calibration_file import (
    SHIPPED_CALIBRATIONS as SHIPPED_CALIBRATIONS,
    calibration_from as calibration_from,
    calibration_table as calibration_table,
    read_calibration as read_calibration,
    write_calibration as write_calibration,
)
from .leakage.causes import (
    describe_cause as describe_cause,
    find_makers as find_makers,
    find_partner as find_partner,
    uses_term as uses_term,
)
from .leakage.decode_reads import extra_register as extra_register
from .leakage.model import NO_LEAKAGE as NO_LEAKAGE, model_weights as model_weights
from .leakage.sample_map import Region as Region, SampleMap as SampleMap
from .leakage.sensor import Sensor as Sensor, ShapedSensor as ShapedSensor
from .lowering.microcode import LANES as LANES
from .machine import Machine as Machine
from .observation import (
    MAX_OBSERVED_BYTES as MAX_OBSERVED_BYTES,
    Observation as Observation,
    TableFullError as TableFullError,
)
from .tally import (
    CELL_NAMES as CELL_NAMES,
    CELLS as CELLS,
    MOST_RUNS as MOST_RUNS,
    Tally as Tally,
    cell_events as cell_events,
)
from .tracking.addresses import AddressTraces as AddressTraces, address_traces as address_traces
from .tracking.program import TaintCode as TaintCode, TaintInstruction as TaintInstruction
from .tracking.start import Flips as Flips
from .tracking.tracker import Tracker as Tracker
from .tracking.trail import (
    ADDRESS as ADDRESS,
    ANYWHERE as ANYWHERE,
    BRANCH as BRANCH,
    LATENCY as LATENCY,
    SELECT as SELECT,
    SKIPPED as SKIPPED,
    TAKEN as TAKEN,
    CodePlace as CodePlace,
    Declared as Declared,
    Draw as Draw,
    Overrun as Overrun,
    Trail as Trail,
    Uses as Uses,
    Way as Way,
)
from .unicorn.board import EmulatedBoard as EmulatedBoard
