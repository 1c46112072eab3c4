"""Polymarket as a kind of source: its terms, keys, defaults and caveats."""

from dataclasses import replace

from oddsaudit.sources.kind import FILE_KEYS, LIVE_KEYS, NARROWING_KEYS, Kind
from oddsaudit.sources.polymarket.dump import PolymarketDump
from oddsaudit.sources.polymarket.fetching import Polymarket
from oddsaudit.sources.venues.dumps import dump_access
from oddsaudit.sources.venues.live import window_access

TERMS = (
    "Data from Polymarket (polymarket.com). Its terms are reported to ban scraping, and to require a written "
    "agreement of capital-markets firms and data distributors, even for derived data. No open licence is known. "
    "Read its terms before you fetch or publish."
)
API = replace(
    window_access(Polymarket, keys=(*NARROWING_KEYS, *LIVE_KEYS)),
    caveat="its prices behave like midpoints of the book, not trades, and are scored under `last`.",
)
DUMP = replace(
    dump_access(PolymarketDump(), keys=(*FILE_KEYS, "ids", "since", "until", "sample")),
    caveat="the dump does not say when a market closed, and its trades' times are interpolated.",
)
KIND = Kind(title="Polymarket", terms=TERMS, files=DUMP, live=API)
