"""The residual audit: does a program know more of its hidden suite than the feedback told it?"""

from verifier_ledger.residual.audit import audit_residual
from verifier_ledger.residual.result import ResidualAudit, WeightyEpisode

__all__ = ["ResidualAudit", "WeightyEpisode", "audit_residual"]
