from .attacks.attack_points import AttackPoint as AttackPoint
from .attacks.belief_propagation import (
    RoundGraph as RoundGraph,
    RoundModel as RoundModel,
    RoundProfile as RoundProfile,
    round_points as round_points,
)
from .attacks.cache_lookups import (
    Layer as Layer,
    find_layer as find_layer,
    find_tables as find_tables,
    possible_rows as possible_rows,
)
from .attacks.collisions import (
    Collisions as Collisions,
    ValueMeans as ValueMeans,
    find_collisions as find_collisions,
)
from .attacks.correlations import strongest as strongest
from .attacks.cpa import (
    CPA as CPA,
    Distinguisher as Distinguisher,
    Guesses as Guesses,
    noise_correlation as noise_correlation,
    peak_correlation as peak_correlation,
    shared_leakage as shared_leakage,
    tied_guesses as tied_guesses,
    top_guesses as top_guesses,
    view_of as view_of,
)
from .attacks.direct_cpa import (
    DirectCPA as DirectCPA,
    Grouped as Grouped,
    correlation_evidence as correlation_evidence,
)
from .attacks.distinguishers import (
    difference_of_means as difference_of_means,
    differences as differences,
    linear_regression as linear_regression,
)
from .attacks.estimators import (
    MOST_TRAINING_BYTES as MOST_TRAINING_BYTES,
    Estimator as Estimator,
    EstimatorModel as EstimatorModel,
    Examples as Examples,
    check_estimator as check_estimator,
    classes_by_value as classes_by_value,
    fit_estimators as fit_estimators,
    training_type as training_type,
)
from .attacks.leakage_models import (
    LeakageModel as LeakageModel,
    each_bit as each_bit,
    hamming_weight as hamming_weight,
    modelled_leakage as modelled_leakage,
    sbox_output as sbox_output,
)
from .attacks.mutual_information import (
    MutualInformation as MutualInformation,
    bin_limits as bin_limits,
    information_bins as information_bins,
    information_samples as information_samples,
)
from .attacks.second_order import (
    best_pairs as best_pairs,
    centred_products as centred_products,
    class_evidence as class_evidence,
    scan_pairs as scan_pairs,
)
from .attacks.templates import (
    Relevance as Relevance,
    TemplateModel as TemplateModel,
    Templates as Templates,
    combine_shares as combine_shares,
    perceived_information as perceived_information,
    points_of_interest as points_of_interest,
)
from .checks import (
    Window as Window,
    check_labels as check_labels,
    check_traces as check_traces,
    check_window as check_window,
    widened as widened,
)
from .detection.chi_squared import ChiSquared as ChiSquared
from .detection.decision import Decision as Decision, Point as Point, decide as decide
from .detection.dependence import (
    Dependence as Dependence,
    DependenceTest as DependenceTest,
    smallest_bias as smallest_bias,
)
from .detection.evidence import Evidence as Evidence, Limits as Limits
from .detection.long_ttest import (
    LongTTest as LongTTest,
    LongTTestResult as LongTTestResult,
    add_sums as add_sums,
)
from .detection.pairs import (
    DEFAULT_MEMORY as DEFAULT_MEMORY,
    PairResult as PairResult,
    PairTTest as PairTTest,
)
from .detection.planner import (
    detectable_effect as detectable_effect,
    level_per_test as level_per_test,
    threshold_for as threshold_for,
    traces_needed as traces_needed,
)
from .detection.snr import SNR as SNR, SnrResult as SnrResult, side_by_side as side_by_side
from .detection.timing import (
    TimingResult as TimingResult,
    TimingTest as TimingTest,
    check_timings as check_timings,
    timing_test as timing_test,
)
from .detection.ttest import TTest as TTest, TTestResult as TTestResult
from .detection.tuples import TupleTTest as TupleTTest
from .keys.cache_keys import (
    KEY_BITS as KEY_BITS,
    KeySieve as KeySieve,
    KeySpace as KeySpace,
    l_box_of as l_box_of,
    rows_of as rows_of,
)
from .keys.enumeration import enumerate_keys as enumerate_keys, search_keys as search_keys
from .keys.rank import KeyRank as KeyRank, key_rank as key_rank
from .screening.interleaving import GroupOrder as GroupOrder
from .screening.misalignment import COMPARED_TRACES as COMPARED_TRACES, misalignment as misalignment
from .screening.outliers import Fences as Fences
from .screening.screen import (
    Screen as Screen,
    TraceFaults as TraceFaults,
    name_traces as name_traces,
)
from .signal.alignment import Align as Align
from .signal.clock import Resample as Resample
from .signal.components import PCA as PCA
from .signal.functions import (
    FunctionStep as FunctionStep,
    StepLike as StepLike,
    as_steps as as_steps,
)
from .signal.matching import (
    Matches as Matches,
    MatchReview as MatchReview,
    find_matches as find_matches,
)
from .signal.numbering import recorded_places as recorded_places, sample_numbers as sample_numbers
from .signal.preprocessing import (
    Centre as Centre,
    Crop as Crop,
    Filter as Filter,
    Integrate as Integrate,
    RejectOutliers as RejectOutliers,
    Step as Step,
    Stepped as Stepped,
)
from .signal.warping import Warp as Warp
from .sums.class_sums import MOST_CLASSES as MOST_CLASSES
from .sums.moments import Moments as Moments
