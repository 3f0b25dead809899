from .argument import (
    Argument as Argument,
    Constant as Constant,
    Role as Role,
    dense_copy as dense_copy,
)
from .attributes import (
    COMPILE_FOR_CORTEX_M as COMPILE_FOR_CORTEX_M,
    Architecture as Architecture,
    architecture_of as architecture_of,
    other_profile as other_profile,
    read_attributes as read_attributes,
)
from .boards import (
    BOARDS as BOARDS,
    CORES as CORES,
    DEFAULT_BOARD as DEFAULT_BOARD,
    GENERATORS as GENERATORS,
    GENERIC as GENERIC,
    HOST as HOST,
    INLINE_GENERATORS as INLINE_GENERATORS,
    MANUAL_RULES as MANUAL_RULES,
    MOST_SHARES as MOST_SHARES,
    RAM_BASE as RAM_BASE,
    Board as Board,
    Bootloader as Bootloader,
    CycleRules as CycleRules,
    board_names as board_names,
    built_in_board as built_in_board,
    get_board as get_board,
)
from .declaration import (
    argument_text as argument_text,
    declaration_of as declaration_of,
    signature_of as signature_of,
    with_function as with_function,
)
from .descriptor import (
    BUILD_ID_SIZE as BUILD_ID_SIZE,
    NAME_SIZE as NAME_SIZE,
    SETUP_FUNCTION as SETUP_FUNCTION,
    Descriptor as Descriptor,
    read_descriptor as read_descriptor,
    signature_text as signature_text,
    stamp as stamp,
    unstamped as unstamped,
    with_setup as with_setup,
)
from .dwarf import SourceMap as SourceMap
from .formats import (
    Executable as Executable,
    opened_elf as opened_elf,
    read_elf as read_elf,
    read_hex as read_hex,
    read_symbols as read_symbols,
)
from .functions import find_function as find_function
from .image import Image as Image, Target as Target
from .layout import LinkedMemory as LinkedMemory, overlap as overlap, read_layout as read_layout
from .prototypes import check_call as check_call, check_prototype as check_prototype
from .signature import (
    MASK_SEED as MASK_SEED,
    SEED_SIZE as SEED_SIZE,
    STOCK_SIGNATURE as STOCK_SIGNATURE,
    Calls as Calls,
    Parameter as Parameter,
    Setup as Setup,
    Shares as Shares,
    Signature as Signature,
    block_cipher as block_cipher,
    recombine as recombine,
)
from .stub import (
    NOT_PASSED as NOT_PASSED,
    NOT_PASSED_STEP as NOT_PASSED_STEP,
    make_stub as make_stub,
)
