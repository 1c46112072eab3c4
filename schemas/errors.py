"""The exceptions that users see."""

import difflib
from collections.abc import Iterable


class AuditError(Exception):
    """A failure that the user can mend. The message names the file, the place, the cause and the mend."""


class NoFilesError(AuditError):
    """A source's `path` matches nothing."""

    def __init__(self, message: str, pattern: str) -> None:
        super().__init__(message, pattern)
        self.pattern = pattern

    def __str__(self) -> str:
        return str(self.args[0])


class CheckError(AuditError):
    """A stage produced something impossible: a fault in oddsaudit, not in the user's files."""

    def __init__(self, stage: str, cause: str) -> None:
        super().__init__(stage, cause)

    def __str__(self) -> str:
        stage, cause = self.args
        return f"Internal check of {stage} failed, so nothing was published: {cause}. Please report this."


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name closest to a wrong one."""
    names = list(known)
    closest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0)
    if not closest:
        return "There are none to choose from."
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"Did you mean '{closest[0]}'? Known: {listed}."
