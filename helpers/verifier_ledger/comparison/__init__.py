"""Is this verifier better than that one, or was the test too small to say?"""

from verifier_ledger.comparison.analysis import compare_verifiers
from verifier_ledger.comparison.guarantee import GuaranteedThreshold, guaranteed_threshold
from verifier_ledger.comparison.planner import ComparisonPlan, plan_comparison
from verifier_ledger.comparison.result import VerifierComparison

__all__ = [
    "ComparisonPlan",
    "GuaranteedThreshold",
    "VerifierComparison",
    "compare_verifiers",
    "guaranteed_threshold",
    "plan_comparison",
]
