from . import (
    analysis as analysis,
    capture as capture,
    ciphers as ciphers,
    datasets as datasets,
    firmware as firmware,
    masking as masking,
)
from ._assessment import (
    assess as assess,
    audit as audit,
    cache_attack as cache_attack,
    calibrate as calibrate,
    collision as collision,
    compare as compare,
    cost as cost,
    cpa as cpa,
    cut as cut,
    diff as diff,
    explain as explain,
    load as load,
    note as note,
    preprocess as preprocess,
    profile as profile,
    repair as repair,
    runs as runs,
    snr as snr,
    success_rate as success_rate,
    timing as timing,
    tvla as tvla,
)
from ._capture import record as record, simulate as simulate
from ._core import (
    FantomlabError as FantomlabError,
    InputError as InputError,
    __version__ as __version__,
)
from ._datasets import concat as concat, from_arrays as from_arrays, open_dataset as open_dataset
from ._report import LivePlot as LivePlot, report as report, view as view
