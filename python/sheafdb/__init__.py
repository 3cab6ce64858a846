"""File-first storage for AI agents: plain JSON files with a database's guarantees. Start at `Store`."""

from sheafdb._calls import Page, Pending
from sheafdb._native import VERSION
from sheafdb._store import Batch, Store, Subscription
from sheafdb.errors import (
    AlreadyExistsError,
    BusyError,
    ClosedError,
    ConflictError,
    DamagedError,
    DamageWarning,
    InvalidError,
    NeedsRecoveryError,
    NewerFormatError,
    NotFoundError,
    OutcomeUnknownError,
    ReadOnlyError,
    SheafError,
    StorageError,
    TooLargeError,
    UnavailableError,
)

__version__ = VERSION
__all__ = [
    "AlreadyExistsError",
    "Batch",
    "BusyError",
    "ClosedError",
    "ConflictError",
    "DamageWarning",
    "DamagedError",
    "InvalidError",
    "NeedsRecoveryError",
    "NewerFormatError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Page",
    "Pending",
    "ReadOnlyError",
    "SheafError",
    "StorageError",
    "Store",
    "Subscription",
    "TooLargeError",
    "UnavailableError",
]
