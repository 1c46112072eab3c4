"""Manifold as a kind of source: its terms, keys, defaults and caveats."""

from dataclasses import replace

from oddsaudit.sources.kind import LIVE_KEYS, Kind
from oddsaudit.sources.manifold.fetching import Manifold
from oddsaudit.sources.venues.live import window_access

TERMS = (
    "Data from Manifold (manifold.markets). Its terms allow academic and non-commercial use of the API, but ask "
    "for written permission to compile a database systematically. No right to redistribute the data is known. "
    "Read its terms before you publish."
)
API = replace(
    window_access(Manifold, keys=("category", "tag", "ids", "since", "until", "sample", *LIVE_KEYS)),
    defaults={"halts": False, "max_age": "none"},  # a price stands until the next bet
)
KIND = Kind(title="Manifold", terms=TERMS, live=API)
