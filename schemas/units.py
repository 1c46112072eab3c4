"""Units and fixed vocabularies. This module imports no library, so the command line can read it at start-up."""

from typing import Literal, get_args

CERTAIN = 1_000_000_000  # prices are integer billionths, which fit 32 bits
VOLUME_UNIT = 1_000_000  # volumes are integer millionths

MINUTE = 60_000_000  # times are integer microseconds since 1970, UTC
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# The time of a row that has none. NEVER is a cutoff before every row, ALWAYS one after every row.
NO_TIME = -(2**62)
NEVER = NO_TIME - 1
ALWAYS = 2**62

PriceRule = Literal["last", "mid", "bid", "ask"]
PRICE_RULES: tuple[PriceRule, ...] = get_args(PriceRule)
WEIGHTINGS = ("equal", "event", "volume")
OUTCOMES = ("yes", "no", "void", "partial", "pending")
PERIODS = ("year", "quarter", "month", "week")

# In order: a ledger row takes the first that applies.
STATUSES = {
    "excluded": "the study excludes it",
    "conflict": "the inputs disagree on its outcome, its schedule, or the price at the instant picked",
    "no_schedule": "the horizon needs a time that the question lacks",
    "not_due": "its scheduled time is still ahead",
    "void": "it was cancelled",
    "partial": "it paid something other than 0 or 1",
    "already_known": "it was resolved or called at or before the cutoff",
    "no_quote": "there is no quote at or before the cutoff",
    "no_price": "the price rule has nothing to read",
    "stale": "the quote is older than max_age",
    "wide_spread": "the spread is negative or above max_spread",
    "pending": "it is priced, but not yet resolved",
    "scored": "it is a pair",
}

QUESTION_TEXTS = ("title", "rules", "note", "event", "side", "category", "cycle")
QUESTION_ROLES = (*QUESTION_TEXTS, "scheduled", "opened", "outcome", "winner", "resolved_at")
PRICES = ("last", "bid", "ask")
QUOTE_ROLES = ("forecaster", "time", "horizon", "probability", *PRICES, "volume", "sequence", "trade_id")
ROLES = ("question", *QUOTE_ROLES, *QUESTION_ROLES)

SIGN_CONVENTION = "Bias is mean(p − y) in percentage points: positive means that YES was priced too high."
