"""The ways in which a fetch fails. Unlike a mistake in a study, these cost only their own source."""

from oddsaudit.schemas.errors import AuditError


class FetchError(AuditError):
    """A site could not be reached, refused, or broke its contract."""


class NotFoundError(FetchError):
    """A site answered that it has no such thing."""


class RefusedError(FetchError):
    """A site does not want this client, so nothing more may be asked of it."""


class TransientError(FetchError):
    """A failure that another try may not meet."""


class UnfetchedError(AuditError):
    """The archive lacks a response, and the venue may not be asked."""
