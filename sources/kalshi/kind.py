"""Kalshi as a kind of source: its terms, keys, defaults and caveats."""

from dataclasses import replace

from oddsaudit.sources.kalshi.dump import KalshiDump
from oddsaudit.sources.kalshi.fetching import Kalshi, KalshiSource
from oddsaudit.sources.kind import FILE_KEYS, LIVE_KEYS, NARROWING_KEYS, Kind
from oddsaudit.sources.venues.dumps import dump_access
from oddsaudit.sources.venues.live import window_access

TERMS = (
    "Data from Kalshi (kalshi.com). Calling its API binds you to its Developer Agreement, which is reported to "
    "confine use to a member's own trading, and to forbid storing, aggregating or sharing the data without "
    "written consent. Read it before you fetch, and publish nothing without that consent."
)
API = replace(window_access(Kalshi, keys=(*NARROWING_KEYS, *LIVE_KEYS, "candles")), standing_quotes=("book",))
DUMP = replace(
    dump_access(KalshiDump(), keys=(*FILE_KEYS, "series", "ids", "since", "until", "sample")),
    defaults={"halts": False},  # it says when each market resolved, so one that has gone quiet has not halted
    caveat="the dump has no schedules, and has trades only for markets whose lifetime volume reached "
    "100 contracts, which was not known at the cutoffs.",
)
KIND = Kind(title="Kalshi", terms=TERMS, files=DUMP, live=API, model=KalshiSource)
