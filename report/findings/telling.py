"""What every kind of finding shares: the rows that lead, the rule for a claim, and the clause for each doubt."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from oddsaudit.report import words
from oddsaudit.report.lead import lead_of
from oddsaudit.report.words import Row
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.verdicts import DETECTED

Finding = dict[str, Any]
MOST_OF_A_KIND = 4
LARGEST_FEW = 6  # more forecasters are a field
CLAUSES = {
    "too_few_events": "but there are too few independent results to tell",
    "not_detected": "which chance could explain",
    "awaiting_outcomes": "but outcomes that are still pending could undo that",
    "look_ahead": "but these prices were chosen or made with hindsight",
    "no_events": "but nothing says which questions share one result",
    "one_swing": "but one shared swing could explain that",
    "price_rule": "but prices halfway between bid and ask do not show it",
    "many_looks": "but among so many figures, some stand out by chance",
}
# Claims first, then other verdicts, then gaps that are in doubt.
STRENGTH = (
    pl.when("is_claim").then(0)
    .when(pl.col("verdict").is_in(DETECTED)).then(1)
    .when(pl.col("verdict").is_in(["in_doubt", "awaiting_outcomes"])).then(2)
    .otherwise(3)
)  # fmt: skip
STANDS_OUT = STRENGTH < 3


class Telling:
    def __init__(self, figures: Mapping[str, pl.DataFrame], study: Study, is_independent: bool) -> None:
        self.figures, self.study, self.is_independent = figures, study, is_independent
        horizons = figures["status_counts"].sort("series")["horizon"].unique(maintain_order=True).to_list()
        self.horizon, self.price_rule = lead_of(figures, horizons, study)
        self.headline = self.leading("bias")

    def leading(self, table: str, at_any_horizon: bool = False) -> pl.DataFrame:
        """A table's equally weighted rows at the lead, without the controls', in the study's order."""
        if table not in self.figures:
            return pl.DataFrame()
        rows = self.figures[table].filter(~pl.col("is_control"), price_rule=self.price_rule)
        if "weighting" in rows.columns:
            rows = rows.filter(pl.col("weighting").fill_null("equal") == "equal")
        order = [name for name in ("series", "series_b", "comparison", "segment_id", "side", "method") if name in rows]
        return (rows if at_any_horizon else rows.filter(horizon=self.horizon)).sort(order)

    def with_claims(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `is_claim` to leading rows. Without dates, a swing that they all share cannot be ruled out."""
        can_generalise = pl.col("first_date").is_not_null() | self.is_independent
        at_lead = (pl.col("horizon") == self.horizon) & (pl.col("price_rule") == self.study.price[0])
        is_claim = (pl.col("is_firm") & can_generalise & at_lead).fill_null(False)
        return rows.with_columns(is_claim=is_claim, can_generalise=can_generalise)

    def finding(self, kind: str, text: str, row: Row | None = None, figure: str | None = None) -> Finding:
        """`figure` names the row's column that the sentence is about."""
        keys = ("forecaster", "rival", "horizon", "split", "segment", "n", "events", "verdict", "doubt", "is_claim")
        found: Finding = {"kind": kind, "text": text, "horizon": self.horizon, "price_rule": self.price_rule}
        found |= {"is_claim": False} | {key: row[key] for key in keys if row and key in row}
        if row and figure:
            low, high = words.ends(row, figure)
            found |= {"figure": figure, "estimate": row[figure], "lo": low, "hi": high}
        return found

    def sample(self) -> Finding:
        if self.headline.is_empty():
            return self.finding("sample", "No question has been scored yet.")
        rows, n = self.headline, int(self.headline["n"].sum())
        days = rows.select(pl.min("first_date"), pl.max("last_date")).to_dicts()
        who = (
            words.listed(rows["forecaster"].to_list(), LARGEST_FEW)
            if len(rows) <= LARGEST_FEW
            else f"{len(rows):,} forecasters"
        )
        text = f"This covers {words.counted(n, 'forecast')} by {who}"
        if days[0]["first_date"]:
            text += f", on {words.dates(days)}"
        if self.horizon != "given":
            text += f", with prices taken {words.when(self.horizon)}"
        return self.finding("sample", text + ".", {"n": n})


def strongest(rows: pl.DataFrame, size: pl.Expr) -> list[Row]:
    """The rows most worth telling. Size ranks those that stand out; of the rest, the largest samples come first."""
    order = (STRENGTH, -pl.when(STANDS_OUT).then(size.abs()).otherwise(pl.col("n")))
    first = rows.sort(order, maintain_order=True).head(MOST_OF_A_KIND).to_dicts()
    # Among many, the most striking are mostly luck, so two will do unless they are claims.
    return [row for place, row in enumerate(first) if place < 2 or row["is_claim"] or len(rows) <= LARGEST_FEW]


def period(row: Row) -> str:
    """The opening of a fact of the sample."""
    if not row["first_date"]:
        return "In this sample"
    first, last = row["first_date"].year, row["last_date"].year
    return f"In {first}" if first == last else f"From {first} to {last}"


def caveat(row: Row) -> str:
    """The end of a sentence: what, if anything, keeps it from being a claim."""
    if row["is_claim"]:
        return "."
    if clause := CLAUSES.get(row["doubt"] or row["verdict"]):
        return f", {clause}."
    if not row["can_generalise"]:
        return ", though with no dates, one shared swing cannot be ruled out."
    return ", though the evidence is too thin to call that a habit."


def likely(row: Row, figure: str, places: int, sign: float = 1) -> str:
    """The interval in brackets, turned so that it runs the way that the sentence does."""
    low, high = words.ends(row, figure)
    if low is None or high is None or row["verdict"] == "too_few_events":
        return ""
    ends = sorted((sign * low, sign * high))
    return f" (95% interval {words.number(ends[0], places)} to {words.number(ends[1], places)})"
