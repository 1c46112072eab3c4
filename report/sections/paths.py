"""The path of each question's price, with its cutoffs marked."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from oddsaudit.report.audit import Audit, View
from oddsaudit.report.drawing import safe, text
from oddsaudit.schemas.records import Manifest
from oddsaudit.schemas.units import DAY
from oddsaudit.warehouse.connections import fetch

MOST_QUOTES = 3_000_000  # a larger lake is not read
STEPS, MOST_LINES, LOOK_BACK = 48, 10, 30 * DAY
LEFT, WIDTH, TOP, HEIGHT = 36, 336, 16, 100
PRICE = {
    "last": "coalesce(last, (bid + ask) / 2)",
    "mid": "coalesce((bid + ask) / 2, last)",
    "bid": "bid",
    "ask": "ask",
}
# Drawn once, and used by every path.
FRAME = (
    '<svg class="oa frame" aria-hidden="true"><defs><g id="frame"><path class="grid" d="'
    + "".join(f"M{LEFT} {TOP + down}h{WIDTH}" for down in (0, 50, 100))
    + '"/>'
    + "".join(text(LEFT - 5, TOP + down + 4, f"{100 - down}%", "end") for down in (0, 50, 100))
    + "</g></defs></svg>"
)


@dataclass
class Quotes:
    """Where the paths come from, and what the page should say of that."""

    manifest: Manifest | None
    add_view: Callable[[list[str]], None] | None  # makes the view `quotes`, for the questions with these ids
    told: str = ""

    @property
    def is_large(self) -> bool:
        return self.manifest is not None and sum(rows.stored for rows in self.manifest.counts.values()) > MOST_QUOTES


def _from_lake(audit: Audit, spans: pl.DataFrame, quotes: Quotes) -> pl.DataFrame:
    """Each timeline's last price in each of a few equal spans of time."""
    assert quotes.add_view and quotes.manifest
    quotes.add_view(spans["question"].to_list())
    audit.connection.register("spans", spans)
    known = f"at_us <= {quotes.manifest.now}" if quotes.manifest.as_of_given else "true"
    points = fetch(
        audit.connection,
        f"""
        WITH timed AS (
            SELECT number, forecaster, epoch_us(time) AS at_us, {PRICE[audit.lead.price_rule]} AS p, since, until
            FROM quotes JOIN spans USING (namespace, question)
            WHERE at_us BETWEEN since AND until AND p IS NOT NULL AND {known}
        )
        SELECT number, forecaster, max(at_us) AS time, max((at_us, p))[2] AS p, true AS stands FROM timed
        GROUP BY number, forecaster, (at_us - since) // ((until - since) // {STEPS} + 1)
        """,
    )
    audit.connection.unregister("spans")
    return points


def _points(audit: Audit, chosen: pl.DataFrame, picks: pl.DataFrame, quotes: Quotes) -> pl.DataFrame:
    points = picks.select("number", "forecaster", "time", "p", stands=False).drop_nulls()
    quotes.told = "A path joins the prices taken at each horizon."
    timed = picks.filter(pl.col("quoted_at").is_not_null().any().over("number"))
    if quotes.is_large:
        quotes.told += " This study has too many quotes to draw them all."
    elif quotes.add_view and quotes.manifest and len(timed):
        first, last = pl.min("time"), pl.max("time")
        due = pl.max("day").cast(pl.Datetime("us")).cast(pl.Int64) + DAY
        spans = timed.group_by("number").agg(
            since=first - pl.max_horizontal(last - first, LOOK_BACK), until=pl.max_horizontal(last, due)
        )
        quoted = _from_lake(audit, spans.join(chosen, on="number"), quotes)
        quoted = quoted.join(picks, on=["number", "forecaster"], how="semi")
        quotes.told = "A path follows the prices as quoted, thinned to fit; without times, those taken at each horizon."
        return pl.concat([quoted, points.join(quoted, on=["number", "forecaster"], how="anti")], how="vertical_relaxed")
    return points


def _day(microseconds: int) -> str:
    when = datetime.fromtimestamp(0, UTC) + microseconds * datetime.resolution
    return f"{when.day} {when:%b %Y}"


def draw_paths(
    audit: Audit, chosen: pl.DataFrame, rows: pl.DataFrame, views: list[View], quotes: Quotes
) -> dict[int, str]:
    """An SVG for each of the `chosen` questions that has prices at two times. `rows` are theirs, from the ledger."""
    lines = {
        name: f'<path data-who="{audit.who(name)}" class="line {audit.colour(name)}" d="M'
        for name in audit.forecasters[:MOST_LINES]
    }
    picks = (
        rows.filter(pl.col("forecaster").is_in(list(lines)))
        .with_columns(time=pl.col("cutoff").dt.epoch("us"))
        .drop_nulls("time")
    )
    if picks.is_empty():
        return {}
    points = _points(audit, chosen, picks, quotes)
    cutoffs = (
        picks.filter(pl.col("horizon").is_in([view.horizon for view in views]))
        .select("number", "horizon", "time")
        .unique()
    )
    ends = pl.concat([points.select("number", "time"), cutoffs.select("number", "time")])
    ends = (
        ends.group_by("number").agg(first=pl.min("time"), last=pl.max("time")).filter(pl.col("first") < pl.col("last"))
    )
    x = (LEFT + WIDTH * (pl.col("time") - pl.col("first")) / (pl.col("last") - pl.col("first"))).round().cast(pl.Int32)
    y = (TOP + HEIGHT * (1 - pl.col("p"))).round().cast(pl.Int32)
    # A quote stands until the next, so its line goes in steps.
    step = pl.when("stands").then(pl.format("H{}V{}", x, y)).otherwise(pl.format(" {} {}", x, y))
    drawn = (
        points.join(ends, on="number")
        .sort("number", "forecaster", "time", "p")
        .group_by("number", "forecaster", maintain_order=True)
        .agg(d=pl.format("{} {}", x, y).first() + step.slice(1).str.join(""))
        .group_by("number")
        .agg(
            lines=pl.format(
                '{}{}h0"/>', pl.col("forecaster").replace_strict(lines, return_dtype=pl.String), "d"
            ).str.join("")
        )
    )
    # Going back from the last cutoff, each is named if there is room.
    marks = cutoffs.join(ends, on="number").with_columns(x=x).sort("number", "x", "horizon")
    has_room = (pl.col("x").shift(-1) - pl.col("x")).fill_null(WIDTH) > 7 * pl.col("horizon").str.len_chars()
    label = pl.col("horizon").replace({view.horizon: safe(view.horizon) for view in views})
    marks = marks.group_by("number").agg(
        pl.first("first", "last"),
        ticks=pl.format("M{} {}v{}", "x", TOP - 3, HEIGHT + 3).str.join(""),
        labels=pl.format('<text x="{}" y="10" class="end">{}</text>', pl.col("x") + 6, label)
        .filter(has_room)
        .str.join(""),
    )
    if (whole := drawn.join(marks, on="number")).is_empty():
        quotes.told = ""
    floor = TOP + HEIGHT + 16
    return {
        number: f'<svg class="oa" viewBox="0 0 380 {floor + 4}" role="img" aria-label="Price path"><use href="#frame"/>'
        f'<path class="zero dashed" d="{ticks}"/>{labels}{lines}'
        f"{text(LEFT, floor, _day(first), 'start')}{text(LEFT + WIDTH, floor, _day(last), 'end')}</svg>"
        for number, lines, first, last, ticks, labels in whole.rows()
    }
