from .build.compile import (
    DEFAULT_SHARES as DEFAULT_SHARES,
    declared_signature as declared_signature,
    first_error as first_error,
    harness_macros as harness_macros,
)
from .build.load import (
    check_build_options as check_build_options,
    find_source as find_source,
    list_targets as list_targets,
    load_target as load_target,
    target_name as target_name,
)
from .build.toolchains import ToolError as ToolError, find_toolchain as find_toolchain, run as run
from .host.build import units as units
from .host.cipher import HostCipher as HostCipher, find_key as find_key, open_host as open_host
from .serial.client import Client as Client, connect as connect
from .serial.simpleserial import (
    ProtocolError as ProtocolError,
    parse_stock_reply as parse_stock_reply,
    stock_request as stock_request,
)
