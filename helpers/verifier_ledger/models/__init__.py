"""Language models for the recordings: one interface, two back ends, one cache."""

from verifier_ledger.models.interface import (
    Backend,
    Call,
    CapReached,
    Message,
    ModelError,
    PriceRequest,
    Reply,
    Request,
    Sample,
    Status,
)
from verifier_ledger.models.model import Model, Usage

__all__ = [
    "Backend",
    "Call",
    "CapReached",
    "Message",
    "Model",
    "ModelError",
    "PriceRequest",
    "Reply",
    "Request",
    "Sample",
    "Status",
    "Usage",
]
