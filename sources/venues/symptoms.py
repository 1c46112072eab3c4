"""What a venue's answers can show to be wrong with it, although every request succeeded."""

from collections.abc import Iterable

from oddsaudit.schemas.units import DAY
from oddsaudit.sources.venues.history import Prices, Window

EMPTY_WINDOWS = "its newly due windows all came back empty"
UNKNOWN_FIELDS = "its answers hold rows but no field that we know"
FEWEST_MARKETS, COMPARED_WITH, BY_CHANCE = 3, 200, 0.001
ASSUMED_QUIET = 0.2  # the share of quiet markets, until some have been seen


def unknown_fields(missed: Iterable[str]) -> list[str]:
    names = ", ".join(sorted(set(missed)))
    return [f"{UNKNOWN_FIELDS} (missing: {names})"] if names else []


def is_empty(window: Window, prices: Prices) -> bool:
    """A frozen venue still serves its old prices, so only the window's last day counts."""
    return (prices.newest or 0) < window.end - DAY


def is_more_than_quiet(empty_markets: int, earlier_were_empty: list[bool]) -> bool:
    """Whether so many empty markets in a row would be rare, by how often the source's earlier ones were empty."""
    earlier = earlier_were_empty[-COMPARED_WITH:]
    share = (sum(earlier) + ASSUMED_QUIET) / (len(earlier) + 1)
    return empty_markets >= FEWEST_MARKETS and share**empty_markets < BY_CHANCE
