"""One exception for each kind of error.

After any but `OutcomeUnknownError`, the commit that failed has written nothing. A call that commits in steps,
such as pruning or a repair, keeps the steps before it, and goes on when it is made again.
"""


class SheafError(Exception):
    """Any error of a store."""


class NotFoundError(SheafError, LookupError):
    """The thing named is absent."""


class AlreadyExistsError(SheafError):
    """The id or unique name is taken."""


class ConflictError(SheafError):
    """Someone else changed the data first, or a lease has ended. Read again and decide again."""


class BusyError(SheafError):
    """A lock was not to be had in time. Try again."""


class DamagedError(SheafError):
    """A file is there, but is not what it should be."""


class InvalidError(SheafError, ValueError):
    """The input was refused."""


class TooLargeError(SheafError, ValueError):
    """The input is past a limit, or the work past a run's budget."""


class StorageError(SheafError, OSError):
    """The operating system could not read or write a file."""


class UnavailableError(SheafError, ConnectionError):
    """The database server cannot be reached. The store works again once it can."""


class OutcomeUnknownError(SheafError):
    """The commit is whole or absent. Read before you retry."""


class ReadOnlyError(SheafError):
    """The store was opened read-only."""


class NeedsRecoveryError(SheafError):
    """A read-only store holds an unfinished commit. Open it once with write access."""


class NewerFormatError(SheafError):
    """A later release wrote the store."""


class ClosedError(SheafError):
    """The store has been closed."""


class DamageWarning(UserWarning):
    """Something could not be read, and was left out of a result."""
