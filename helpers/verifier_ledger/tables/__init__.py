"""Read users' files into checked tables."""

from verifier_ledger.tables.readers import (
    read_certificate,
    read_dispatch,
    read_paired,
    read_verifiers,
)
from verifier_ledger.tables.text import open_text

__all__ = ["open_text", "read_certificate", "read_dispatch", "read_paired", "read_verifiers"]
