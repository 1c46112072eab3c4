"""Markets whose true chances are known. Each run of one is a cell, so one query measures them all."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

from oddsaudit.schemas.units import DAY, MINUTE

SHAPES = ("independent", "ladders", "far ladders", "one winner", "uneven", "top-heavy")
PRICE_RANGES = {"rare": (0.01, 0.05), "common": (0.05, 0.95)}
# The intercept and slope of logit(true chance) on logit(price).
TRUE_LINES = {"fair": (0.0, 1.0), "overconfident": (0.0, 0.7), "overpriced": (-0.7, 1.0)}
RUNGS, ANSWERS, LARGEST_EVENT = 5, 3, 100


def seeded(*names: object) -> np.random.Generator:
    """A regime draws the same numbers whichever others run."""
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def quoted(p: np.ndarray) -> np.ndarray:
    return p.clip(0.001, 0.999).round(3)


@dataclass(frozen=True)
class Market:
    shape: str
    events: int
    outcomes: str
    pricing: str = "fair"
    days: int = 0  # if not 0, the events fall on so many days, each with a swing of its own
    seed: int = 0
    swing: float = 0.2  # the share of an event's luck, by variance, that the events of one day have in common

    def __str__(self) -> str:
        days = f" on {self.days} day{'s' * (self.days > 1)}" if self.days else ""
        return f"{self.shape}, {self.events} events{days}, {self.outcomes}, {self.pricing}"

    def draw(self, runs: int) -> pl.DataFrame:
        """Pairs as a sample reads them, with each one's `run`, true `chance`, and its event's `place` in the run."""
        random, count = seeded(str(self), self.seed), runs * self.events
        sizes = {"independent": 1, "ladders": RUNGS, "far ladders": 4, "one winner": ANSWERS, "top-heavy": 2}
        size = sizes.get(self.shape) or random.zipf(2, count).clip(max=LARGEST_EVENT)
        event = np.repeat(np.arange(count, dtype=np.uint32), size)
        run, place = np.divmod(event, self.events)
        p = quoted(self._prices(random, count, event))
        intercept, slope = TRUE_LINES[self.pricing]
        chance = expit(intercept + slope * logit(p))

        # One draw decides a whole event: the strongest dependence that its chances allow.
        luck, day = random.normal(size=count)[event], place * self.days // self.events
        if self.days:
            shared = random.normal(size=(runs, self.days))[run, day]
            luck = np.sqrt(1 - self.swing) * luck + np.sqrt(self.swing) * shared
        y = ndtr(luck) < chance
        if self.shape == "one winner":
            chance = chance / np.bincount(event, chance)[event]
            through = chance.reshape(count, ANSWERS).cumsum(axis=1).ravel()
            y = (through - chance <= ndtr(luck)) & (ndtr(luck) < through)

        volume = random.lognormal(0, 1, count)[event] * random.lognormal(0, 0.5, len(event))
        if self.shape == "top-heavy":
            holds = place < 2 + run % 2
            held, others = (np.bincount(run, volume * part)[run] for part in (holds, ~holds))
            volume *= np.where(holds, 0.9 / held, 0.1 / others)
        rival = quoted(expit(logit(p) + random.normal(0, 0.5, count)[event]))
        columns = {"run": run, "place": place.astype(np.int64), "event": event, "cluster": event, "p": p}
        columns |= {"y": y.astype(np.int8), "volume": volume, "chance": chance, "other_price": rival}
        return pl.DataFrame(columns).with_columns(
            answers=ANSWERS * (self.shape == "one winner"),
            cancels=self.shape == "one winner",
            is_ungrouped=False,
            mid=pl.lit(None, pl.Float64),
            date=pl.lit(None, pl.Date),
            event_day=pl.Series(day) if self.days else pl.lit(None, pl.Int32),
        )

    def _prices(self, random: np.random.Generator, count: int, event: np.ndarray) -> np.ndarray:
        """Rising within each event."""
        level = random.uniform(*PRICE_RANGES[self.outcomes], count)
        if self.shape == "ladders":
            return expit(logit(level)[:, None] + np.linspace(-1, 1, RUNGS)).ravel()
        if self.shape == "far ladders":  # two rungs near 0 and two near 1, whose errors cancel until one of them misses
            near = level / 5 if self.outcomes == "common" else level
            return np.column_stack([near / 2, near, 1 - near, 1 - near / 2]).ravel()
        if self.shape == "one winner":
            margin = random.uniform(1, 1.06, (count, 1))
            return (np.sort(np.column_stack([level / 3, 2 * level / 3, 1 - level])) * margin).ravel()
        return level[event]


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
    deadline = today + random.integers(-120 * DAY, 60 * DAY, count) // MINUTE * MINUTE  # as people plan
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
