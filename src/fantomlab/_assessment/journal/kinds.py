"""The names under which objects are stored. They are a promise: never change or reuse one.

A class may move or be renamed. It may gain a field that has a default. If a field is renamed,
enter its former name in `FORMER_FIELDS`.
"""

from fantomlab._analysis import Collisions, KeyRank, Point, SnrResult, TimingResult
from fantomlab._assessment.attacks.cache import CacheAttackResult
from fantomlab._assessment.attacks.collision import CollisionResult
from fantomlab._assessment.attacks.cpa_result import CpaResult
from fantomlab._assessment.attacks.curves import GuessCurves, RankCurve
from fantomlab._assessment.attacks.profile_labels import OwnLabels, SboxLabels
from fantomlab._assessment.attacks.profiled import Profile, ProfiledResult
from fantomlab._assessment.attacks.success import SuccessResult
from fantomlab._assessment.auditing.result import Audit, TermAudit
from fantomlab._assessment.calibrating.result import CalibrationResult
from fantomlab._assessment.constant_time.outputs import TargetChecks
from fantomlab._assessment.constant_time.result import TimingReport
from fantomlab._assessment.constant_time.secrets import Declaration, SecretTracking, SecretUse
from fantomlab._assessment.constant_time.sweep import SweptBuild, TimingSweep
from fantomlab._assessment.inspect.comparison import Comparison, Row
from fantomlab._assessment.inspect.cost import Cost
from fantomlab._assessment.journal.summary import ShownResult
from fantomlab._assessment.leakage.leak import Leak
from fantomlab._assessment.leakage.result import TvlaResult
from fantomlab._assessment.narrowing.result import Assumptions, Exemption
from fantomlab._assessment.narrowing.rules import Allowance, Narrowing
from fantomlab._assessment.plan.controls import Control
from fantomlab._assessment.plan.result import Assessment, RunResult
from fantomlab._assessment.repairing.result import Covered, Mend, Repair
from fantomlab._core import Site
from fantomlab._datasets import Spectrogram, Spectrum
from fantomlab._emulator import Region

KINDS: dict[str, type] = {
    # Results
    "assessment": Assessment,
    "audit": Audit,
    "cache-attack": CacheAttackResult,
    "calibration": CalibrationResult,
    "collision": CollisionResult,
    "comparison": Comparison,
    "cost": Cost,
    "cpa": CpaResult,
    "guess-curves": GuessCurves,
    "profiled-attack": ProfiledResult,
    "rank-curve": RankCurve,
    "repair": Repair,
    "snapshot": ShownResult,
    "snr": SnrResult,
    "spectrogram": Spectrogram,
    "spectrum": Spectrum,
    "success-rate": SuccessResult,
    "times": TimingResult,
    "timing": TimingReport,
    "timing-sweep": TimingSweep,
    "tvla": TvlaResult,
    # Their parts
    "allowance": Allowance,
    "assumptions": Assumptions,
    "collisions": Collisions,
    "comparison-row": Row,
    "control": Control,
    "covered": Covered,
    "exemption": Exemption,
    "key-rank": KeyRank,
    "leak": Leak,
    "mend": Mend,
    "narrowing": Narrowing,
    "own-labels": OwnLabels,
    "point": Point,
    "profile-findings": Profile,
    "region": Region,
    "run": RunResult,
    "sbox-labels": SboxLabels,
    "secret-tracking": SecretTracking,
    "secret-use": SecretUse,
    "declaration": Declaration,
    "site": Site,
    "swept-build": SweptBuild,
    "target-checks": TargetChecks,
    "term-audit": TermAudit,
}
NAMES = {kind: name for name, kind in KINDS.items()}

FORMER_FIELDS: dict[tuple[str, str], str] = {}
"""From a kind and a stored field to the field's name today."""

LEFT_OUT: dict[type, tuple[str, ...]] = {
    CpaResult: ("_rerun", "_each_guess"),
    CollisionResult: ("_rerun",),
    ProfiledResult: ("_rerun",),
    Profile: ("_fitted", "_steps"),
    Leak: ("kept",),
    Mend: ("kept",),
    SecretUse: ("kept",),
    Declaration: ("kept",),
    Site: ("kept",),
}
"""Fields that hold traces, models or the user's functions. They come back as None."""
