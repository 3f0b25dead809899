from .figures.attacks import (
    plot_cpa as plot_cpa,
    plot_guess_curves as plot_guess_curves,
    plot_information as plot_information,
    plot_rank_curve as plot_rank_curve,
    plot_scores as plot_scores,
    plot_success as plot_success,
)
from .figures.audits import plot_audit as plot_audit, plot_repair as plot_repair
from .figures.calibration import plot_calibration as plot_calibration
from .figures.changes import plot_changes as plot_changes
from .figures.circuits import plot_circuit as plot_circuit
from .figures.collisions import plot_collision as plot_collision
from .figures.comparison import plot_comparison as plot_comparison
from .figures.cost import plot_cost as plot_cost
from .figures.pictures import plot_picture as plot_picture
from .figures.signals import (
    plot_cut as plot_cut,
    plot_spectrogram as plot_spectrogram,
    plot_spectrum as plot_spectrum,
)
from .figures.statistics import plot_snr as plot_snr, plot_tvla as plot_tvla
from .figures.timing import (
    plot_cache_attack as plot_cache_attack,
    plot_sweep as plot_sweep,
    plot_timing_history as plot_timing_history,
    plot_timings as plot_timings,
    sweep_figure as sweep_figure,
    timing_figure as timing_figure,
)
from .figures.traces import (
    LivePlot as LivePlot,
    plot_trace as plot_trace,
    plot_traces as plot_traces,
    source_bundle as source_bundle,
)
from .html import notebook_html as notebook_html, save_figure as save_figure
from .joining import report as report
from .pages import (
    assessment_html as assessment_html,
    comparison_html as comparison_html,
    demo_html as demo_html,
    sweep_html as sweep_html,
)
from .viewer.viewer import view as view
