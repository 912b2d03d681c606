"""Three ways for a language model to check a proof: OSVerify, a referee and voting."""

from verifier_ledger.checkers.items import Item, read_items
from verifier_ledger.checkers.plan import Plan
from verifier_ledger.checkers.run import Check, run_checkers

__all__ = ["Check", "Item", "Plan", "read_items", "run_checkers"]
