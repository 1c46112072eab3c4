"""Markets whose true chances are known. Each run of one is a `cell`, so one query measures them all."""

import zlib
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from scipy.special import expit, logit

from oddsaudit.schemas.units import CERTAIN, DAY

SHAPES = ("independent", "ladders", "uneven", "top-heavy")
PRICE_RANGES = {"rare": (0.01, 0.05), "common": (0.05, 0.95)}
# The intercept and slope of logit(true chance) on logit(price).
TRUE_LINES = {"fair": (0.0, 1.0), "overconfident": (0.0, 0.7), "overpriced": (-0.7, 1.0)}
RUNGS, LARGEST_EVENT = 5, 100


def seeded(*names: object) -> np.random.Generator:
    """A regime draws the same numbers whichever others run."""
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def billionths(p: np.ndarray) -> np.ndarray:
    return (p.clip(0.001, 0.999).round(3) * CERTAIN).round().astype(np.int32)


@dataclass(frozen=True)
class Market:
    shape: str
    events: int
    outcomes: str
    pricing: str = "fair"

    def __str__(self) -> str:
        return f"{self.shape}, {self.events} events, {self.outcomes}, {self.pricing}"

    def draw(self, runs: int) -> pl.DataFrame:
        """Pairs, with each one's true `chance`, a `rival` forecaster's price and its event's `place` in the run."""
        random, count = seeded(str(self)), runs * self.events
        sizes = {
            "independent": np.ones(count, int),
            "ladders": np.full(count, RUNGS),
            "uneven": random.zipf(2, count).clip(max=LARGEST_EVENT),
            "top-heavy": np.full(count, 2),
        }[self.shape]
        event = np.repeat(np.arange(count, dtype=np.uint32), sizes)
        cell, place = np.divmod(event, self.events)
        level = logit(random.uniform(*PRICE_RANGES[self.outcomes], count))[event]
        if self.shape == "ladders":
            level += np.tile(np.linspace(-1, 1, RUNGS), count)
        p = billionths(expit(level))
        intercept, slope = TRUE_LINES[self.pricing]
        chance = expit(intercept + slope * logit(p / CERTAIN))
        volume = random.lognormal(0, 1, count)[event] * random.lognormal(0, 0.5, len(event))
        if self.shape == "top-heavy":
            holds = place < 2 + cell % 2
            held, others = (np.bincount(cell, volume * part)[cell] for part in (holds, ~holds))
            volume *= np.where(holds, 0.9 / held, 0.1 / others)
        return pl.DataFrame(
            {
                "cell": cell.astype(np.int64),
                "cluster": event,
                "event": event,
                "place": place.astype(np.int64),
                "p": p,
                # One draw decides a whole event: the strongest dependence that its chances allow.
                "y": (random.random(count)[event] < chance).astype(np.int8),
                "volume": np.ceil(volume * 1e9).astype(np.int64),
                "chance": chance,
                "rival": billionths(expit(level + random.normal(0, 0.5, count)[event])),
            }
        ).with_columns(date=date(2024, 1, 1))


def with_late_noes(pairs: pl.DataFrame, share: float) -> pl.DataFrame:
    """Every YES is in, and the NOs of this share of the events are still pending."""
    late = seeded("late", share).random(pairs["event"].max() + 1)[pairs["event"]] < share
    return pairs.with_columns(y=pl.when((pl.col("y") == 1) | ~pl.Series(late)).then("y"))


def deadline_questions(runs: int, questions: int, today: int) -> pl.DataFrame:
    """A table of fairly priced "will it happen by this date" questions, with a forecaster for each run.

    Each is quoted 60 days before its deadline. A YES resolves when it happens, and a NO at the deadline. A third of
    the deadlines are after `today`.
    """
    random, count = seeded("deadlines", questions), runs * questions
    deadline = today + random.integers(-120 * DAY, 60 * DAY, count)
    p = random.uniform(0.05, 0.6, count).round(2)
    happens = random.random(count) < p
    return pl.DataFrame(
        {
            "forecaster": np.arange(count) // questions,
            "question": np.arange(count),
            "probability": p,
            "outcome": happens.astype(np.int8),
            "time": deadline - 60 * DAY,
            "scheduled": deadline,
            "resolved_at": deadline - happens * random.integers(0, 60 * DAY, count),
        }
    ).with_columns(pl.col("time", "scheduled", "resolved_at").cast(pl.Datetime("us", "UTC")))
