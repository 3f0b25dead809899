from .bench import Bench as Bench, Stimuli as Stimuli
from .campaign import Campaign as Campaign
from .chipwhisperer.bench import ChipWhispererBench as ChipWhispererBench
from .chipwhisperer.scope import (
    device_errors as device_errors,
    model_of as model_of,
    open_device as open_device,
)
from .classes import (
    audit_schedule as audit_schedule,
    differing_in_secrets as differing_in_secrets,
    tested_together as tested_together,
    timing_schedule as timing_schedule,
    timing_settings as timing_settings,
    variants as variants,
    with_zeros as with_zeros,
)
from .emulated.bench import EmulatedBench as EmulatedBench
from .emulated.models import load_model as load_model
from .emulated.scope import EmulatedScope as EmulatedScope
from .emulated.usage import MOST_CALLS as MOST_CALLS, measure_calls as measure_calls
from .fields import (
    field_names as field_names,
    is_recorded as is_recorded,
    recorded_fields as recorded_fields,
)
from .host_timing import HOST_OPTIONS as HOST_OPTIONS, HostProgram as HostProgram
from .known_answer import encrypt_over_uart as encrypt_over_uart
from .oracle import cipher_arguments as cipher_arguments
from .recording import record as record
from .schedule import HELD as HELD, TWO_CLASS_INPUTS as TWO_CLASS_INPUTS, Schedule as Schedule
from .setup import (
    TargetName as TargetName,
    emulated_twin as emulated_twin,
    load_image as load_image,
    open_bench as open_bench,
    open_emulator as open_emulator,
    recently_loaded as recently_loaded,
    reopen_emulator as reopen_emulator,
    resumed_options as resumed_options,
)
from .simulation import (
    Inputs as Inputs,
    matched_inputs as matched_inputs,
    simulate as simulate,
    traces_to_attack as traces_to_attack,
)
from .streams import choose_seed as choose_seed
from .summed import SummedBatch as SummedBatch, SummedCampaign as SummedCampaign
