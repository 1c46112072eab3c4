"""Telling how many requests a fetch has left, and how long they will take."""

import time

from oddsaudit.warehouse.workspace import log

MANY_REQUESTS, TELL_EVERY = 100, 60.0  # seconds


class Outlook:
    """A short fetch is silent. `gap` is the seconds between two requests."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._left = self._sent = 0
        self._told_at: float | None = None

    def expect(self, requests: int, gap: float) -> None:
        """At least this many are to come."""
        if requests > self._left:
            self._left = requests
            if requests >= MANY_REQUESTS or requests * gap >= TELL_EVERY:
                self._tell(gap)

    def count(self, gap: float) -> None:
        self._left, self._sent = max(0, self._left - 1), self._sent + 1
        self._told_at = self._told_at or time.monotonic()
        if self._sent >= MANY_REQUESTS and time.monotonic() > self._told_at + TELL_EVERY:
            self._tell(gap)

    def _tell(self, gap: float) -> None:
        self._told_at = time.monotonic()
        if self._left:
            said = f"about {self._left:,} requests are left in this step: {_spelled(self._left * gap)}"
        else:
            said = f"{self._sent:,} requests so far, and the venue does not say how many pages follow"
        log.warning("Source '%s': %s, at %.3g a second. An interrupted run resumes.", self.source, said, 1 / gap)


def _spelled(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else "a minute or less"
