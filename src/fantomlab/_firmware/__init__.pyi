from .assembly.flow import (
    FLAGS as FLAGS,
    BasicBlock as BasicBlock,
    Flow as Flow,
    Use as Use,
    is_call as is_call,
    slot_after as slot_after,
)
from .assembly.listing import (
    Listing as Listing,
    Remark as Remark,
    Statement as Statement,
)
from .assembly.reach import (
    keep_in_reach as keep_in_reach,
)
from .assembly.spelling import (
    LOW_REGISTERS as LOW_REGISTERS,
    accessing as accessing,
    calling as calling,
    computing as computing,
    is_encodable as is_encodable,
    listing_registers as listing_registers,
    overwriting as overwriting,
    renamed as renamed,
    split as split,
    swapped as swapped,
    under_condition as under_condition,
)
from .assembly.writing import (
    comment as comment,
    write as write,
)
from .build.load import (
    is_target_file as is_target_file,
    list_targets as list_targets,
    load_listing as load_listing,
    load_target as load_target,
    target_name as target_name,
)
from .build.search import anchored_flags as anchored_flags, with_paths as with_paths
from .build.toolchains import find_toolchain as find_toolchain
from .host.cipher import HostCipher as HostCipher, find_key as find_key, open_host as open_host
from .host.timing import TimingDriver as TimingDriver
from .serial.client import Client as Client, connect as connect
from .serial.simpleserial import (
    ProtocolError as ProtocolError,
    parse_stock_reply as parse_stock_reply,
    stock_request as stock_request,
)
