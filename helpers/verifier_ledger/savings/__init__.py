"""What a log of weak scores, with strong labels on all or some rows, says a dispatcher saves."""

from verifier_ledger.savings.estimate import estimate_saving
from verifier_ledger.savings.pass_rate import PassRate, estimate_pass_rate
from verifier_ledger.savings.result import Saving

__all__ = ["PassRate", "Saving", "estimate_pass_rate", "estimate_saving"]
