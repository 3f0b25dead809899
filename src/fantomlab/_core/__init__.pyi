from .arrays import (
    Array as Array,
    Bytes as Bytes,
    BytesLike as BytesLike,
    Floats as Floats,
    as_array as as_array,
    as_bytes as as_bytes,
)
from .cache import (
    cache_folder as cache_folder,
    cached as cached,
    fetch as fetch,
    fetch_sealed as fetch_sealed,
    store as store,
    store_sealed as store_sealed,
)
from .checks import (
    check_choice as check_choice,
    check_flag as check_flag,
    check_known as check_known,
    check_real as check_real,
    check_type as check_type,
    check_whole as check_whole,
    is_real as is_real,
    is_whole as is_whole,
)
from .collector import collect_at_exit as collect_at_exit, collect_seldom as collect_seldom
from .errors import (
    FantomlabError as FantomlabError,
    InputError as InputError,
    import_extra as import_extra,
    users_code as users_code,
)
from .files import (
    GENERATED as GENERATED,
    check_replaceable as check_replaceable,
    check_sarif_file as check_sarif_file,
    publish as publish,
    refuse_existing as refuse_existing,
    staging_folder as staging_folder,
    superseding as superseding,
    sync_folder as sync_folder,
)
from .journal import (
    Invocation as Invocation,
    JournalEntry as JournalEntry,
    Note as Note,
    command_line as command_line,
    current_call as current_call,
    dated as dated,
    note_files as note_files,
    now as now,
)
from .kernels import cached_kernel as cached_kernel
from .memory import (
    check_room as check_room,
    gigabytes as gigabytes,
    has_room as has_room,
    require_memory as require_memory,
)
from .pages import paged_zeros as paged_zeros
from .pickles import (
    RenamedAttributes as RenamedAttributes,
    register_former_modules as register_former_modules,
)
from .progress import WORTH_A_WARNING as WORTH_A_WARNING, progress_bar as progress_bar
from .resources import resource as resource, source_digest as source_digest
from .result import (
    ASSESSMENT_FILES as ASSESSMENT_FILES,
    RESULT_VERSION as RESULT_VERSION,
    Axes as Axes,
    Displayed as Displayed,
    Record as Record,
    Result as Result,
    Verdict as Verdict,
    plain as plain,
    render as render,
)
from .revision import (
    FIRST_REVISION as FIRST_REVISION,
    MODEL_REVISION as MODEL_REVISION,
    Modelled as Modelled,
    revision_notes as revision_notes,
)
from .site import Site as Site
from .text import encoding_of as encoding_of, open_text as open_text, read_text as read_text
from .threads import (
    check_threads as check_threads,
    in_threads as in_threads,
    ordered_map as ordered_map,
    ranges as ranges,
    spans as spans,
    usable_cores as usable_cores,
)
from .version import __version__ as __version__
from .wording import (
    UNKNOWN_SOURCE as UNKNOWN_SOURCE,
    Regions as Regions,
    duration as duration,
    finite as finite,
    listing as listing,
    plural as plural,
    printable as printable,
)
