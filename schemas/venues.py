"""What is fixed for each kind of source: the keys that it takes, its defaults, its terms and its credit."""

from typing import Literal

Kind = Literal["table", "predictit", "manifold", "kalshi", "polymarket", "fivethirtyeight"]

NAMES = {
    "predictit": "PredictIt",
    "manifold": "Manifold",
    "kalshi": "Kalshi",
    "polymarket": "Polymarket",
    "fivethirtyeight": "FiveThirtyEight",
}

TERMS: dict[str, str] = {
    "predictit": "Data from PredictIt (predictit.org). Its data is reported to be licensed for non-commercial use, "
    "with PredictIt credited as the source. No right to redistribute it is known. Read its terms before you publish.",
    "manifold": "Data from Manifold (manifold.markets). Its terms allow academic and non-commercial use of the API, "
    "but ask for written permission to compile a database systematically. No right to redistribute the data is "
    "known. Read its terms before you publish.",
    "kalshi": "Data from Kalshi (kalshi.com). Calling its API binds you to its Developer Agreement, which is reported "
    "to confine use to a member's own trading, and to forbid storing, aggregating or sharing the data without written "
    "consent. Read it before you fetch, and publish nothing without that consent.",
    "polymarket": "Data from Polymarket (polymarket.com). Its terms are reported to ban scraping, and to require a "
    "written agreement of capital-markets firms and data distributors, even for derived data. No open licence is "
    "known. Read its terms before you fetch or publish.",
    "fivethirtyeight": 'Data from FiveThirtyEight, "How Good Are FiveThirtyEight Forecasts?", under CC BY 4.0. '
    "Credit FiveThirtyEight, and say that the data was reshaped.",
}

# What a reader must know of a kind's figures, by whether the source contacts the venue.
CAVEATS: dict[tuple[str, bool], str] = {
    ("polymarket", True): "its prices behave like midpoints of the book, not trades, and are scored under `last`.",
    ("polymarket", False): "the dump does not say when a market closed, and its trades' times are interpolated.",
    ("kalshi", False): "the dump has no schedules, and has trades only for markets whose lifetime volume reached "
    "100 contracts, which was not known at the cutoffs.",
}

# Quotes that stand until they change, so that only a `max_age` that the study sets can make them stale.
STANDING: dict[tuple[str, bool], tuple[str, ...]] = {("kalshi", True): ("book",)}

LABEL_KEYS = ("category", "series", "tag", "ids")
NARROWING_KEYS = (*LABEL_KEYS, "since", "until")
LIVE_KEYS = ("base_url", "rate")
VENUE_KEYS = (*NARROWING_KEYS, *LIVE_KEYS, "candles")
FILE_KEYS = ("path", "url")

# Besides the keys that every source takes: those of a source that contacts its venue, and of one that reads files.
KEYS_LIVE: dict[str, tuple[str, ...]] = {
    "predictit": ("ids", *LIVE_KEYS),
    "manifold": ("category", "tag", "ids", "since", "until", *LIVE_KEYS),
    "kalshi": (*NARROWING_KEYS, *LIVE_KEYS, "candles"),
    "polymarket": (*NARROWING_KEYS, *LIVE_KEYS),
}
KEYS_FILES: dict[str, tuple[str, ...]] = {
    "predictit": (*FILE_KEYS, "member", "ids"),
    "kalshi": (*FILE_KEYS, "series", "ids", "since", "until"),
    "polymarket": (*FILE_KEYS, "ids", "since", "until"),
    "fivethirtyeight": (*FILE_KEYS, "member"),
}

# Manifold and Kalshi say when each market resolved, so a market that has gone quiet has not halted.
DEFAULTS: dict[str, dict[str, str | bool]] = {
    "manifold": {"max_age": "none", "halts": False},  # a price stands until the next bet
    "kalshi": {"halts": False},
    "predictit": {"timezone": "America/New_York"},
    "fivethirtyeight": {"timezone": "America/New_York"},
}
