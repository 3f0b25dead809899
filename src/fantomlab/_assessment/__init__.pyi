from .attacks.cache import CacheAttackResult as CacheAttackResult, cache_attack as cache_attack
from .attacks.collision import CollisionResult as CollisionResult, collision as collision
from .attacks.cpa import CpaResult as CpaResult, cpa as cpa, first_traces as first_traces
from .attacks.curves import GuessCurves as GuessCurves, RankCurve as RankCurve
from .attacks.loading import load as load
from .attacks.outcome import AttackOutcome as AttackOutcome
from .attacks.profiled import (
    Profile as Profile,
    ProfiledResult as ProfiledResult,
    profile as profile,
)
from .attacks.result import AttackResult as AttackResult
from .attacks.source import AttackedTraces as AttackedTraces, preprocess as preprocess
from .attacks.success import SuccessResult as SuccessResult, success_rate as success_rate
from .auditing.command import audit as audit
from .auditing.result import Audit as Audit
from .calibrating.command import calibrate as calibrate
from .calibrating.overlay import lay_over as lay_over
from .calibrating.recording import recorded_calls as recorded_calls
from .calibrating.result import CalibrationResult as CalibrationResult
from .changes.command import diff as diff
from .changes.result import Changes as Changes
from .constant_time.result import TimingReport as TimingReport
from .constant_time.secrets import SecretUse as SecretUse
from .constant_time.sweep import TimingSweep as TimingSweep
from .constant_time.timing import timing as timing
from .inspect.compare import compare as compare
from .inspect.comparison import Comparison as Comparison
from .inspect.cost import Cost as Cost, cost as cost
from .inspect.cutting import CutTraces as CutTraces, cut as cut
from .inspect.demo import Demo as Demo, run_demo as run_demo
from .inspect.doctor import diagnose as diagnose
from .inspect.explain import Explanation as Explanation, explain as explain
from .inspect.origin import Origin as Origin, UnexplainedError as UnexplainedError
from .inspect.overlay import RecordedCalls as RecordedCalls
from .journal.listing import runs as runs
from .journal.notes import note as note
from .journal.writing import save_result as save_result
from .leakage.labels import snr as snr
from .leakage.leak import Leak as Leak
from .leakage.result import TvlaResult as TvlaResult
from .leakage.tvla import tvla as tvla
from .narrowing.result import Assumptions as Assumptions
from .plan.assess import assess as assess
from .plan.result import Assessment as Assessment
from .plan.runs import count_points as count_points
from .repairing.command import repair as repair
from .repairing.result import Repair as Repair
from .run.inputs import open_source as open_source, window_within as window_within
