"""What every notebook shares: checked parameters, captioned evidence and `results.json`."""

from verifier_ledger.notebook import rules
from verifier_ledger.notebook.chapter import Chapter

__all__ = ["Chapter", "rules"]
