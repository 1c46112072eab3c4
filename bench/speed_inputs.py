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


def write_kalshi_dump(folder: Path, markets: int, seed: int, rows_per_file: int = 10_000) -> None:
    """The public dump's layout, with ten trades a market on average. As there, most markets have none."""
    random = np.random.default_rng(seed)
    for name in ("markets", "trades"):
        (folder / name).mkdir(parents=True)
    for first in range(0, markets, rows_per_file):
        number = np.arange(first, min(first + rows_per_file, markets))
        opens = BEGINNING + (number // 4 * 4 / markets * DAYS * DAY).astype(np.int64)
        chance = random.beta(0.8, 0.8, len(number))
        listed = pl.DataFrame({"n": number, "opens": opens, "won": random.random(len(number)) < chance}).select(
            ticker=pl.format("KXS{}-E{}-T{}", pl.col("n") // 4 % 500, pl.col("n") // 4, pl.col("n") % 4),
            event_ticker=pl.format("KXS{}-E{}", pl.col("n") // 4 % 500, pl.col("n") // 4),
            market_type=pl.lit("binary"),
            title=pl.format("Will the figure of event {} be above the strike?", pl.col("n") // 4),
            yes_sub_title=pl.format("Above {}", pl.col("n") % 4),
            status=pl.lit("finalized"),
            result=pl.col("won").replace_strict({True: "yes", False: "no"}),
            open_time=pl.col("opens").cast(INSTANT),
            close_time=(pl.col("opens") + 10 * DAY).cast(INSTANT),
            _fetched_at=pl.lit(BEGINNING + (DAYS + 30) * DAY).cast(INSTANT),
        )
        listed.write_parquet(folder / "markets" / f"markets_{first}.parquet")
        owner = np.repeat(np.arange(len(number)), random.poisson(100 * (random.random(len(number)) < 0.1)))
        cents = np.rint(100 * chance[owner] + random.normal(0, 3, len(owner))).clip(1, 99).astype(np.int64)
        trades = {
            "trade_id": pl.Series(random.integers(0, 2**63, len(owner))).cast(pl.String),
            "ticker": listed["ticker"][owner],
            "count": random.integers(1, 500, len(owner)),
            "yes_price": cents,
            "no_price": 100 - cents,
            "created_time": pl.Series(opens[owner] + random.integers(0, 10 * DAY, len(owner))).cast(INSTANT),
        }
        for place, rows in enumerate(pl.DataFrame(trades).iter_slices(rows_per_file)):
            rows.write_parquet(folder / "trades" / f"trades_{first}_{place}.parquet")


def write_tournament(path: Path, forecasters: int, seed: int, answered: int = 50, questions: int = 500) -> None:
    """Each forecaster answers some of the questions, with noise of their own."""
    random = np.random.default_rng(seed)
    chance = random.beta(0.8, 0.8, questions)
    question = random.random((forecasters, questions)).argsort()[:, :answered].ravel()
    forecasts = {
        "forecaster": np.repeat(np.arange(forecasters), answered),
        "question": question,
        "event": question // 2,
        "category": question % 8,
        "probability": (chance[question] + random.normal(0, 0.1, len(question))).clip(0.01, 0.99).round(2),
        "outcome": (random.random(questions) < chance)[question],
    }
    pl.DataFrame(forecasts).write_csv(path)
