"""How fast requests leave for one host, whichever thread, source or download sends them."""

import threading
import time
from collections.abc import Callable
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

THROTTLED_PAUSE = 1.0  # seconds, at the least
PAUSE_IN_GAPS = 4  # a slow host gets a longer pause: PredictIt's is a minute
SLOWING, RECOVERY = 1.5, 0.99  # of the gap, for each 429 and for each answer


class Pace:
    def __init__(self) -> None:
        self.gap = self._usual_gap = 0.0  # seconds between two requests
        self._next_turn = self._paused_until = self._slowed_at = 0.0
        self._turns, self._changes = threading.Lock(), threading.Lock()

    def keep_to(self, rate: float) -> None:
        self._usual_gap = max(self._usual_gap, 1 / rate)
        self.gap = max(self.gap, self._usual_gap)

    def wait_for_turn(self, sleep: Callable[[float], None]) -> float:
        """Returns when the turn came."""
        with self._turns:
            while (wait := max(self._next_turn, self._paused_until) - time.monotonic()) > 0:
                sleep(wait)
            sleep(0)
            turn = time.monotonic()
            self._next_turn = turn + self.gap
            return turn

    def pause(self, seconds: float) -> None:
        with self._changes:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def throttled(self, sent_at: float) -> None:
        """The requests that were in flight together were refused for one cause, so they slow the pace once."""
        pause = max(THROTTLED_PAUSE, PAUSE_IN_GAPS * self._usual_gap)
        self.pause(pause)
        with self._changes:
            if sent_at >= self._slowed_at:
                self._slowed_at = time.monotonic()
                self.gap = min(max(self.gap * SLOWING, THROTTLED_PAUSE / 5), 2 * pause)

    def answered(self) -> None:
        with self._changes:
            self.gap = max(self._usual_gap, self.gap * RECOVERY)


_paces = WeakValueDictionary[str, Pace]()


def pace_of(url: str, rate: float | None = None) -> Pace:
    """The pace of an address's host. It lasts while anything holds it, and keeps to the slowest rate given."""
    try:
        host = urlsplit(url).netloc.rpartition("@")[2].lower()
    except ValueError:
        return Pace()  # the request will say what is wrong with the address
    pace = _paces.setdefault(host, Pace())
    if rate:
        pace.keep_to(rate)
    return pace
