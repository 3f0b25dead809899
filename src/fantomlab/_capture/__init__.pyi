from .bench import Bench as Bench, Stimuli as Stimuli
from .campaign import Campaign as Campaign
from .chipwhisperer.bench import ChipWhispererBench as ChipWhispererBench
from .chipwhisperer.scope import (
    device_errors as device_errors,
    model_of as model_of,
    open_device as open_device,
)
from .emulated.bench import EmulatedBench as EmulatedBench
from .emulated.scope import EmulatedScope as EmulatedScope
from .emulated.usage import MOST_CALLS as MOST_CALLS, measure_calls as measure_calls
from .host_timing import HOST_OPTIONS as HOST_OPTIONS, HostProgram as HostProgram
from .known_answer import encrypt_over_uart as encrypt_over_uart
from .recording import record as record
from .schedule import Schedule as Schedule, choose_seed as choose_seed
from .setup import (
    TargetName as TargetName,
    emulated_twin as emulated_twin,
    load_image as load_image,
    open_bench as open_bench,
    open_emulator as open_emulator,
    recently_loaded as recently_loaded,
)
from .simulation import (
    matched_inputs as matched_inputs,
    run_inputs as run_inputs,
    simulate as simulate,
)
