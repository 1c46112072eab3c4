"""Findings on who was more accurate, always on shared questions, and on corrections."""

from collections.abc import Iterator

import polars as pl

from oddsaudit.report import words
from oddsaudit.report.findings.telling import (
    LARGEST_FEW,
    MOST_OF_A_KIND,
    STANDS_OUT,
    Finding,
    Telling,
    caveat,
    period,
    strongest,
)
from oddsaudit.report.words import Row

GAP = pl.col("brier_diff")
SMALLEST_TOLD = 0.0005  # of the rival's error


def _winner_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Paired rows turned so that `forecaster` is the one that scored better, and `rival` the other."""

    def turned(first: str, second: str, sign: int = 1) -> pl.Expr:
        return pl.when(GAP <= 0).then(first).otherwise(-pl.col(second) if sign < 0 else pl.col(second))

    return rows.with_columns(
        forecaster=turned("forecaster_a", "forecaster_b"),
        rival=turned("forecaster_b", "forecaster_a"),
        brier=turned("brier_a", "brier_b"),
        brier_rival=turned("brier_b", "brier_a"),
        brier_diff=-GAP.abs(),
        brier_diff_lo=turned("brier_diff_lo", "brier_diff_hi", -1),
        brier_diff_hi=turned("brier_diff_hi", "brier_diff_lo", -1),
        verdict=pl.col("verdict").replace("worse", "better"),
    )


def _duel(telling: Telling, row: Row, rival: str) -> str:
    """It gives the gap and not the two scores, which on another set of questions would be other figures."""
    who, less = words.named(row["forecaster"]), 1 - row["brier"] / (row["brier_rival"] or 1)
    is_fixed = any(one.every_horizon and one.name == row.get("comparison") for one in telling.study.comparisons)
    shared = f"on {words.counted(row['n'], 'shared question')}" + " priced throughout" * is_fixed
    shared += "" if row["horizon"] == telling.horizon else f", {words.when(row['horizon'])}"
    if (less < SMALLEST_TOLD or not row["brier_rival"]) and row["verdict"] in ("not_detected", "too_few_events"):
        return f"{period(row)}, {who} and {rival} were equally accurate {shared}."
    opening = f"{who} is" if row["is_claim"] else f"{period(row)}, {who} was"
    size = words.percent(less, 0 if 0.02 <= less < 0.995 else 1 if less >= SMALLEST_TOLD else 3)
    return f"{opening} more accurate than {rival}, with {size} less error {shared}{caveat(row)}"


def _worth_telling(rows: pl.DataFrame) -> list[Row]:
    """The gaps that stand out; if none does, the one with most behind it."""
    return strongest(rows.filter(STANDS_OUT), GAP) or strongest(rows, GAP)[:1]


def _between_forecasters(telling: Telling) -> pl.DataFrame:
    """Each two once: at the lead horizon, or else at the last that they share."""
    if (rows := telling.leading("comparison", at_any_horizon=True)).is_empty():
        return rows
    controls = list(telling.study.controls)
    rows = rows.filter(~pl.col("forecaster_a").is_in(controls), ~pl.col("forecaster_b").is_in(controls))
    rows = rows.sort(pl.col("horizon") != telling.horizon, -pl.col("n"), -pl.col("series").cast(pl.Int64), "comparison")
    couple = pl.struct(a=pl.min_horizontal("^forecaster_[ab]$"), b=pl.max_horizontal("^forecaster_[ab]$"))
    return rows.filter(couple.is_first_distinct()).sort("first", "second")


def _field(telling: Telling) -> Iterator[Finding]:
    """The top of the leaderboard. Plain scores on different questions would rank the questions."""
    if (rows := telling.leading("leaderboard")).is_empty():
        return
    if len(ranked := rows.filter(league=1).drop_nulls("rank").sort("rank", maintain_order=True)) < 2:
        return
    best, worst = ranked.row(0, named=True), ranked.row(-1, named=True)
    first, linked = ranked.filter(rank=best["rank"])["forecaster"].to_list(), len(ranked) < len(telling.headline)
    text = (
        f"Of {len(ranked):,} forecasters{' that shared questions link' * linked}, {words.listed(first)} had the least "
        f"error once the difficulty of the questions is allowed for: {words.number(best['adjusted_brier'])}, where the "
        f"most was {words.number(worst['adjusted_brier'])}. But the best of many is partly lucky."
    )
    yield telling.finding("field", text, best)


def comparisons(telling: Telling) -> Iterator[Finding]:
    is_field = len(telling.headline) > LARGEST_FEW
    if is_field:
        yield from _field(telling)
    if (rows := _between_forecasters(telling)).is_empty():
        return
    rows = _winner_first(telling.with_claims(rows))
    # In a field, the widest gaps are mostly luck.
    if is_field and not telling.study.comparisons:
        rows = rows.filter("is_claim")
    for row in _worth_telling(rows):
        yield telling.finding("comparison", _duel(telling, row, words.named(row["rival"])), row, "brier_diff")


def skill(telling: Telling) -> Iterator[Finding]:
    """Against the study's first control, where there is no other forecaster to compare with."""
    if (rows := telling.leading("skill")).is_empty() or len(_between_forecasters(telling)):
        return
    control = next(name for name in telling.study.controls if name in rows["control"])
    names = {"forecaster": "forecaster_a", "control": "forecaster_b", "brier": "brier_a", "brier_control": "brier_b"}
    rows = _winner_first(telling.with_claims(rows.filter(control=control)).rename(names))
    for row in _worth_telling(rows):
        rival = ("the baseline " if row["rival"] == control else "") + words.named(row["rival"])
        yield telling.finding("skill", _duel(telling, row, rival), row, "brier_diff")


def corrections(telling: Telling) -> Iterator[Finding]:
    rows = telling.leading("recalibration")
    if rows.is_empty() or (rows := rows.filter(verdict="helps")).is_empty():
        return
    rows = telling.with_claims(rows).sort(~pl.col("is_claim"), GAP, maintain_order=True)
    for row in rows.unique("forecaster", keep="first", maintain_order=True).head(MOST_OF_A_KIND).to_dicts():
        who = words.named(row["forecaster"])
        opening = (
            f"The prices of {who} can be improved: a correction" if row["is_claim"] else f"For {who}, a correction"
        )
        text = (
            f"{opening} learned from earlier questions cut the error (Brier score) of later ones from "
            f"{words.number(row['brier_before'])} to {words.number(row['brier_after'])}{caveat(row)}"
        )
        yield telling.finding("correction", text, row, "brier_diff")
