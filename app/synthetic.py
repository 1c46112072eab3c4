"""The demo's market: generated, with known faults planted in it."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from scipy.special import expit, logit

from oddsaudit.schemas.columns import INSTANT
from oddsaudit.schemas.units import DAY, HOUR
from oddsaudit.transforms.times import microseconds

EVENTS, QUESTIONS_PER_EVENT, DAYS_QUOTED = 1500, 2, 16
CATEGORIES = np.array(["economy", "politics", "sport", "weather"])
# Each forecaster's price is expit(slope * logit(true chance) + lean).
FORECASTERS = {"fair": (1.0, 0.0), "overconfident": (1.9, 0.0), "yes-biased": (1.0, 0.55)}
VOID_SHARE, PENDING_SHARE, STALE_SHARE = 0.03, 0.015, 0.04


def synthetic_market(seed: int = 1) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Quotes and questions."""
    random = np.random.default_rng(seed)
    event = np.repeat(np.arange(EVENTS), QUESTIONS_PER_EVENT)
    count = len(event)
    scheduled = microseconds(datetime(2023, 1, 1, 18, tzinfo=UTC)) + random.integers(0, 730, EVENTS)[event] * DAY
    chance = random.beta(1.3, 1.3, count).clip(0.02, 0.98)
    # The questions of an event share one draw, as the rungs of a price ladder do.
    outcome = np.where(random.random(EVENTS)[event] < chance, "yes", "no")
    fate = random.random(count)
    outcome = np.where(fate < VOID_SHARE, "void", np.where(fate > 1 - PENDING_SHARE, "unresolved", outcome))
    questions = pl.DataFrame(
        {"event": event, "category": CATEGORIES[event % len(CATEGORIES)], "scheduled": scheduled, "outcome": outcome}
    ).with_columns(
        question=pl.format("Q{}", pl.int_range(pl.len())),
        title=pl.format("Synthetic {} question {}", "category", pl.int_range(pl.len())),
        event=pl.format("E{}", "event"),
        scheduled=pl.col("scheduled").cast(INSTANT),
        resolved_at=pl.when(pl.col("outcome") != "unresolved").then(pl.col("scheduled") + HOUR).cast(INSTANT),
    )

    question, days_left = np.divmod(np.arange(count * DAYS_QUOTED), DAYS_QUOTED)
    quotes = []
    for name, (slope, lean) in FORECASTERS.items():
        noise = random.normal(0, 0.04 + 0.012 * days_left)
        cents = np.rint(100 * expit(slope * logit(chance[question]) + lean + noise)).clip(2, 98)
        half_spread = random.integers(1, 3, len(cents)).clip(max=np.minimum(cents, 100 - cents) - 1)
        time = scheduled[question] - days_left * DAY - random.integers(1, 12 * 60, len(cents)) * (HOUR // 60)
        frame = pl.DataFrame(
            {
                "forecaster": name,
                "question": questions["question"].gather(question),
                "time": pl.Series(time).cast(INSTANT),
                "last": cents / 100,
                "bid": (cents - half_spread) / 100,
                "ask": (cents + half_spread) / 100,
                "volume": np.ceil(random.lognormal(3, 0.8, count)[question] * random.exponential(1, len(cents))),
            }
        )
        falls_silent = random.random(count) < STALE_SHARE
        quotes.append(frame.filter(~(falls_silent[question] & (days_left < 10))))
    return pl.concat(quotes), questions
