"""`record pricing`: the live repair loop on MBPP+, its prices, and the public repair logs."""

from verifier_ledger.recording.pricing.cli import command

__all__ = ["command"]
