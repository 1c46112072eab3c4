"""Findings on which way prices lean: overall, by side, by cycle and by segment, and towards the extremes."""

from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from oddsaudit.report import words
from oddsaudit.report.findings.telling import (
    MOST_OF_A_KIND,
    STANDS_OUT,
    Finding,
    Telling,
    caveat,
    likely,
    period,
    strongest,
)
from oddsaudit.report.words import Row
from oddsaudit.schemas.verdicts import FEWEST_EVENTS, MOSTLY_COVERED
from oddsaudit.transforms.groups import BLANK

BIAS = pl.col("bias_pp")
SMALLEST_TOLD = 0.05  # points: anything less prints as 0.0
EVERY = {2: "both", 3: "all three", 4: "all four"}
NOTABLE_POINTS = 2  # pending outcomes that could move a bias this far are told beside it


def _lean(points: float) -> str:
    if abs(points) < SMALLEST_TOLD:
        return "neither too high nor too low"
    return f"{words.number(abs(points), 1)} points too {'high' if points > 0 else 'low'}"


def _is_unsettled(row: Row) -> bool:
    return bool(row["bias_max_pp"] - row["bias_min_pp"] >= NOTABLE_POINTS)


def _priced(row: Row, what: str, where: str = "") -> str:
    who, size = words.named(row["forecaster"]), _lean(row["bias_pp"])
    opening = f"{who} prices" if row["is_claim"] else f"{period(row)}, {who} priced"
    told = f"{opening} {what} {size} on average{where}{likely(row, 'bias_pp', 1, -1 if row['bias_pp'] < 0 else 1)}"
    told += "." if abs(row["bias_pp"]) < SMALLEST_TOLD else caveat(row)
    if not _is_unsettled(row):
        return told
    ends = f"from {_lean(row['bias_min_pp'])} to {_lean(row['bias_max_pp'])}"
    return f"{told} The {words.counted(row['pending'], 'pending question')} could leave it anywhere {ends}."


def _alike(rows: list[Row], figure: str) -> list[list[Row]]:
    """Facts of the sample that would differ only in the name and the figure go together, the largest first."""
    alike: dict[object, list[Row]] = {}
    for place, row in enumerate(rows):
        is_bias = figure == "bias_pp"
        stands_alone = row["is_claim"] or abs(row[figure]) < SMALLEST_TOLD or (is_bias and _is_unsettled(row))
        shape = (period(row), caveat(row), row["verdict"], row.get("segment"), row[figure] > 0)
        alike.setdefault(place if stands_alone else shape, []).append(row)
    return [sorted(some, key=lambda row: -abs(row[figure])) for some in alike.values()]


def _together(telling: Telling, kind: str, rows: list[Row], figure: str, deed: str) -> Finding:
    """One sentence for several forecasters. It has no `forecaster` and no `estimate`."""
    sizes = [f"{words.named(row['forecaster'])} by {words.number(abs(row[figure]), 1)}" for row in rows]
    sizes[0] += " points"
    who, first = EVERY[len(rows)] if len(rows) == len(telling.headline) else "some", rows[0]
    text = f"{period(first)}, {who} forecasters {deed}: {', '.join(sizes[:-1])} and {sizes[-1]}{caveat(first)}"
    shared = {key: first[key] for key in ("split", "segment", "verdict", "doubt") if key in first}
    return telling.finding(kind, text, shared) | {"figure": figure}


def _told(telling: Telling, kind: str, rows: list[Row]) -> Iterator[Finding]:
    for alike in _alike(rows, "bias_pp"):
        first = alike[0]
        what = f"the {first['segment']} side" if kind == "side" else "YES"
        if len(alike) == 1:
            yield telling.finding(kind, _priced(first, what), first, "bias_pp")
        else:
            deed = f"priced {what} too {'high' if first['bias_pp'] > 0 else 'low'} on average"
            yield _together(telling, kind, alike, "bias_pp", deed)


def overall(telling: Telling) -> Iterator[Finding]:
    rows = telling.with_claims(telling.headline).filter(pl.col("verdict") != "overround")
    if "bias_across_cycles" in telling.figures:  # there, too few cycles is told with the cycles
        rows = rows.filter((pl.col("verdict") != "too_few_events") | telling.leading("bias_across_cycles").is_empty())
    is_field = len(rows) > MOST_OF_A_KIND
    yield from _told(telling, "bias", strongest(rows.filter(STANDS_OUT) if is_field else rows, BIAS))
    if is_field:
        claims = int(rows["is_claim"].sum())
        shown = f"{claims:,}" if claims else "none"
        text = f"A lean that goes beyond this sample is shown for {shown} of the {len(rows):,} forecasters."
        yield telling.finding("bias", text)


def overround(telling: Telling) -> Iterator[Finding]:
    if len(covering := telling.headline.filter(verdict="overround")):
        text = (
            f"For {words.listed(covering['forecaster'].to_list())}, the questions cover every answer, so a lean over "
            "all of them shows only how far the prices add up to more than 100% (the overround)."
        )
        yield telling.finding("bias", text, {"verdict": "overround"})


def _main_sides(rows: pl.DataFrame, side: str, size: str) -> pl.DataFrame:
    """Each forecaster's row for the side that has most in all: two sides only mirror each other."""
    rows = rows.filter(pl.col(side) != BLANK).sort(-pl.col(size).sum().over(side), side, maintain_order=True)
    return rows.unique("forecaster", keep="first", maintain_order=True)


def _changes_of_side(row: Row) -> int:
    signs = [cycle["bias_pp"] > 0 for cycle in row["in_turn"] if abs(cycle["bias_pp"]) >= SMALLEST_TOLD]
    return sum(before != after for before, after in pairwise(signs))


def across_cycles(telling: Telling) -> Iterator[Finding]:
    """Cycle by cycle for the forecaster that has most of them, and the others in a word."""
    if (rows := telling.leading("bias_across_cycles")).is_empty():
        return
    if (rows := _main_sides(rows, "side", "cycles")).is_empty():
        return
    row, *others = rows.sort("cycles", descending=True, maintain_order=True).to_dicts()
    changes = _changes_of_side(row)
    course = "kept to one side" if not changes else "changed sides"
    if changes > 1:
        course += " every time" if changes == row["cycles"] - 1 else f" {changes} times"
    turns = ", then ".join(f"{_lean(cycle['bias_pp'])} in {cycle['cycle']}" for cycle in row["in_turn"][-6:])
    text = f"The lean of {words.named(row['forecaster'])} {course}: it priced the {row['side']} side {turns}."
    yield telling.finding("cycles", text, {"forecaster": row["forecaster"], "split": "side", "segment": row["side"]})

    courses = {
        course: [other["forecaster"] for other in others if bool(_changes_of_side(other)) == changed]
        for course, changed in (("changed sides", True), ("kept to one side", False))
    }
    rest = ", and ".join(f"{course} for {words.listed(who)}" for course, who in courses.items() if who)
    sentences = [f"The lean {rest}."] * bool(rest)
    if is_few := row["cycles"] < FEWEST_EVENTS:
        most = row["cycles"]
        sentences += [
            f"Each cycle is one swing, and no forecaster has more than {most}: too few to show a lasting lean."
        ]
    if sentences:
        yield telling.finding("cycles", " ".join(sentences), {"verdict": "too_few_events" if is_few else None})


def _told_by_side(telling: Telling) -> pl.DataFrame:
    """Where the questions cover every answer, the lean to one side stands in for the overall bias."""
    if (rows := telling.leading("bias_by_segment")).is_empty():
        return rows
    covering = telling.headline.filter(pl.col("covered_share") > MOSTLY_COVERED)["series"]
    rows = rows.filter(pl.col("series").is_in(covering.implode()), split="side")
    if len(cycles := telling.leading("bias_across_cycles")):
        rows = rows.join(cycles, on="series", how="anti", maintain_order="left")
    return _main_sides(telling.with_claims(rows), "segment", "n")


def sides(telling: Telling) -> Iterator[Finding]:
    if len(rows := _told_by_side(telling)):
        yield from _told(telling, "side", strongest(rows, BIAS))


def segments(telling: Telling) -> Iterator[Finding]:
    """Those that stand out in a way that neither the overall bias, the sides nor the cycles convey."""
    if (rows := telling.leading("bias_by_segment")).is_empty():
        return
    whole = telling.headline.select("series", whole_bias="bias_pp")
    rows = telling.with_claims(rows).join(whole, on="series", maintain_order="left")
    rows = rows.filter(STANDS_OUT, ~pl.col("whole_bias").is_between("bias_lo_pp", "bias_hi_pp"))
    rows = rows.filter(pl.col("doubt").ne_missing("many_looks"))
    rows = rows.join(_told_by_side(telling), on=["series", "look"], how="anti", maintain_order="left")
    if len(telling.leading("bias_across_cycles")):
        rows = rows.filter(
            pl.col("is_claim") | ~pl.col("split").is_in(["side", "cycle", "cycle | side", "side | cycle"])
        )
    rows = rows.sort("is_claim", descending=True, maintain_order=True)
    for row in strongest(rows.unique(["series", "look"], keep="first", maintain_order=True), BIAS):
        what = (f"the {row['segment']} side", "") if row["split"] == "side" else ("YES", f" for {words.segment(row)}")
        yield telling.finding("segment", _priced(row, *what), row, "bias_pp")


def confidence(telling: Telling) -> Iterator[Finding]:
    """Overconfidence, and the slope where it shows more."""
    own = {name: f"overconfidence_{name}" for name in ("verdict", "doubt", "is_firm")}
    rows = telling.with_claims(telling.headline.with_columns(**own))
    told = strongest(rows.filter(STANDS_OUT), pl.col("overconfidence_pp"))
    for row, *others in _alike(told, "overconfidence_pp"):
        sign = -1 if row["overconfidence_pp"] < 0 else 1
        if others:
            deed = "were overconfident, and overrated" if sign > 0 else "were too timid, and underrated"
            yield _together(telling, "overconfidence", [row, *others], "overconfidence_pp", f"{deed} their favourites")
            continue
        evidence = (
            f"its favourites {'win' if row['is_claim'] else 'won'} {words.number(sign * row['overconfidence_pp'], 1)} "
            f"points {'less' if sign > 0 else 'more'} often than priced{likely(row, 'overconfidence_pp', 1, sign)}"
        )
        yield telling.finding("overconfidence", _sure(row, sign > 0, evidence), row, "overconfidence_pp")

    dates = telling.headline.select("series", "first_date", "last_date")
    slopes = telling.with_claims(telling.leading("calibration_slope").join(dates, on="series", maintain_order="left"))
    is_claimed, is_told = (
        pl.col("series").is_in(rows.filter(how)["series"].implode()) for how in ("is_claim", STANDS_OUT)
    )
    is_news = pl.when("is_claim").then(~is_claimed).otherwise(STANDS_OUT & ~is_told)
    for row in strongest(slopes.filter(is_news), pl.col("slope") - 1):
        evidence = (
            f"where right prices have a calibration slope of 1, it {'has' if row['is_claim'] else 'had'} "
            f"{words.number(row['slope'], 2)}{likely(row, 'slope', 2)}"
        )
        yield telling.finding("slope", _sure(row, row["slope"] < 1, evidence), row, "slope")


def _sure(row: Row, is_extreme: bool, evidence: str) -> str:
    who, manner = words.named(row["forecaster"]), "overconfident" if is_extreme else "too timid"
    opening = f"{who} is" if row["is_claim"] else f"{period(row)}, {who} was"
    return f"{opening} {manner}: {evidence}{caveat(row)}"


def alarms(telling: Telling) -> Iterator[Finding]:
    if "monitor" not in telling.figures:
        return
    rows = telling.figures["monitor"].filter("alarm").sort(-pl.col("wealth"), "series")
    for row in rows.head(MOST_OF_A_KIND).to_dicts():
        text = (
            f"The running check on {words.named(row['forecaster'])} has raised its alarm: over "
            f"{words.counted(row['betting_days'], 'day')}, it priced YES {words.verdict(row['leaning'])}."
        )
        yield telling.finding("monitor", text, row) | {"price_rule": row["price_rule"]}
