"""What the venues' parsers share: how they ask for a payload's fields, read them and account for their rows."""

from typing import Any, Protocol

import polars as pl

from oddsaudit.schemas.records import Counts
from oddsaudit.schemas.stages import LATEST_TIME, QUOTES, Facts
from oddsaudit.schemas.units import CERTAIN

TEXT = "VARCHAR"


class Pages(Protocol):
    def rows(self, route: str, key: str | None, fields: dict[str, Any]) -> pl.DataFrame:
        """The objects of the JSON pages whose request matches `route`: those under `key`, or at the top.

        `fields` is a DuckDB JSON structure; whatever does not fit it is null. The rows also have `file`, `line`,
        `rows` (how many the page has), `request` and `fetched_at`.
        """


def texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), TEXT)


def filled(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().replace("", None)


def is_true(name: str) -> pl.Expr:
    return pl.col(name).eq_missing("true")


def number(text: pl.Expr) -> pl.Expr:
    value = text.cast(pl.Float64, strict=False)
    return pl.when(value.is_finite()).then(value)


def price(text: pl.Expr, scale: int = 1) -> pl.Expr:
    """Billionths; null outside 0 to 1."""
    units = (number(text) * (CERTAIN // scale)).round()
    return pl.when(units.is_between(0, CERTAIN)).then(units).cast(pl.Int32, strict=False)


def epoch(text: pl.Expr, unit: int) -> pl.Expr:
    """A count of `unit` microseconds since 1970; null before then or past the year 9999."""
    count = number(text)
    return pl.when(count.is_between(1, LATEST_TIME // unit)).then(count).ceil().cast(pl.Int64, strict=False) * unit


def iso_time(text: pl.Expr) -> pl.Expr:
    """A time with its offset. The year 1, which a venue may write for none, is null."""
    shaped = text.str.extract(r"^(\d{4}-\d\d-\d\d[T ].*)$").str.replace(" ", "T")
    read = shaped.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False).to_physical()
    return pl.when(read.is_between(1, LATEST_TIME)).then(read)


def parameter(name: str) -> pl.Expr:
    """A query parameter of the row's request, as it was sent."""
    return pl.col("request").str.extract(f"[?&]{name}=([^&#]*)")


def first_problem(problems: dict[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(found).then(pl.lit(reason)) for reason, found in problems.items())


def rejects_of(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("problem").is_not_null()).select("file", "line", reason="problem")


def quote_facts(rows: pl.DataFrame, keep: pl.Expr | bool = True) -> Facts:
    """Rows with a `problem` are rejected; of the others, those that `keep` does not hold for are dropped."""
    rejects = rejects_of(rows)
    kept = rows.filter(pl.col("problem").is_null() & keep)
    quotes = kept.select(pl.col("question").cast(pl.Categorical), *(name for name in QUOTES if name in rows.columns))
    counts = Counts(read=len(rows), rejected=len(rejects), dropped=len(rows) - len(rejects) - len(kept))
    return Facts(quotes, rejects=rejects, counts=counts)
