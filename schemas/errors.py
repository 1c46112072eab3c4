"""The one exception that users see."""

import difflib
from collections.abc import Iterable


class AuditError(Exception):
    """A failure that the user can mend. The message names the file, the place, the cause and the mend."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name closest to a wrong one."""
    names = list(known)
    closest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0)
    if not closest:
        return "There are none to choose from."
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"Did you mean '{closest[0]}'? Known: {listed}."
