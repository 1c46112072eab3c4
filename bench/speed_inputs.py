"""Generated inputs for bench/speed.py."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from oddsaudit.schemas.columns import INSTANT
from oddsaudit.schemas.units import DAY, HOUR

BEGINNING = 19_000 * DAY
DAYS = 720


class Market:
    """Questions in events of three, each traded for up to three months before it is due, at very uneven rates."""

    def __init__(self, quotes: float, per_question: int, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        count = int(quotes // per_question)
        event = np.arange(count) // 3
        self.due = BEGINNING + random.integers(60 * DAY, (DAYS + 20) * DAY, count)[event]
        self.opens = np.maximum(self.due - random.integers(3 * DAY, 90 * DAY, count), BEGINNING)
        self.chance = random.beta(0.8, 0.8, count)
        pull = random.lognormal(0, 1.2, count)
        self.rate = pull / pull.sum() * quotes / (self.due - self.opens)
        self.questions = pl.DataFrame(
            {"number": event, "scheduled": self.due, "won": random.random(count)[event] < self.chance}
        ).select(
            question=pl.format("MARKET-{}-{}", 10**6 + pl.col("number"), pl.int_range(pl.len()) % 3),
            event=pl.format("MARKET-{}", 10**6 + pl.col("number")),
            category=pl.format("topic {}", pl.col("number") % 8),
            scheduled=pl.col("scheduled").cast(INSTANT),
            outcome=pl.col("won").replace_strict({True: "yes", False: "no"}),
            resolved_at=(pl.col("scheduled") + 2 * HOUR).cast(INSTANT),
        )

    def quotes(self, first_day: float, last_day: float) -> pl.DataFrame:
        """The quotes of some days, in the order of their arrival."""
        start = np.maximum(self.opens, BEGINNING + int(first_day * DAY))
        span = (np.minimum(self.due, BEGINNING + int(last_day * DAY)) - start).clip(0)
        owner = np.repeat(np.arange(len(span)), self.random.poisson(self.rate * span))
        time = start[owner] + (self.random.random(len(owner)) * span[owner]).astype(np.int64)
        cents = np.rint(100 * self.chance[owner] + self.random.normal(0, 3, len(owner))).clip(2, 98)
        frame = pl.DataFrame({"question": self.questions["question"][owner], "time": pl.Series(time).cast(INSTANT)})
        return frame.with_columns(last=cents / 100, bid=(cents - 1) / 100, ask=(cents + 1) / 100).sort("time")

    def write_questions(self, path: Path, day: int) -> None:
        is_known = pl.col("resolved_at").to_physical() <= BEGINNING + day * DAY
        self.questions.with_columns(pl.when(is_known).then(pl.col("outcome", "resolved_at"))).write_parquet(path)

    def write(self, folder: Path, files: int, as_csv: bool = False) -> None:
        (folder / "quotes").mkdir(parents=True)
        self.write_questions(folder / "questions.parquet", DAYS)
        for number in range(files):
            quotes = self.quotes(DAYS * number / files, DAYS * (number + 1) / files)
            if as_csv:
                with (folder / "quotes" / "all.csv").open("ab") as file:
                    quotes.write_csv(file, include_header=number == 0)
            else:
                quotes.write_parquet(folder / "quotes" / f"{number:04}.parquet")

    def add_a_night(self, folder: Path) -> None:
        self.quotes(DAYS, DAYS + 1).write_parquet(folder / "quotes" / "night.parquet")
        self.write_questions(folder / "questions.parquet", DAYS + 1)


def write_feeds(folder: Path, count: int, contracts: int = 40) -> None:
    """Small feeds in PredictIt's shape, saved every ten minutes, and their outcomes."""
    (folder / "feeds").mkdir(parents=True)
    random, end = np.random.default_rng(1), datetime.fromisoformat("2021-10-20")
    for number in range(count):
        stamp = (end - timedelta(minutes=10 * number)).isoformat()
        markets = [
            {
                "id": place,
                "name": f"Market {place}",
                "timeStamp": stamp,
                "contracts": [
                    {
                        "id": place,
                        "name": "Yes",
                        "dateEnd": "NA",
                        "lastTradePrice": cents / 100,
                        "bestSellYesCost": (cents - 1) / 100,
                        "bestBuyYesCost": (cents + 1) / 100,
                    }
                ],
            }
            for place, cents in enumerate(random.integers(2, 99, contracts).tolist())
        ]
        (folder / "feeds" / f"{count - number:06}.json").write_text(json.dumps({"markets": markets}))
    outcomes = pl.DataFrame({"question": range(contracts), "outcome": random.integers(0, 2, contracts)})
    outcomes.with_columns(scheduled=pl.lit("2021-10-19")).write_csv(folder / "outcomes.csv")
