"""The figures within segments: by category, by period, or by any other column."""

import re
from collections.abc import Iterator

from oddsaudit.report import drawing, words
from oddsaudit.report.audit import Audit, View, among, grouped, names
from oddsaudit.report.blocks import Block, Figure, Gallery, Plot, folded, left_out, plot_row, rounded, tabulate
from oddsaudit.report.sections import accuracy, calibration
from oddsaudit.report.words import Row
from oddsaudit.schemas.tables import TABLES
from oddsaudit.schemas.units import PERIODS
from oddsaudit.schemas.verdicts import DETECTED
from oddsaudit.transforms.groups import BLANK

ENDS = ("priced too low", "priced too high", "Percentage points")
MOST_SPLITS, MOST_ROWS, OPEN_ROWS = 6, 48, 12


def rows_by_split(audit: Audit, view: View, table: str) -> dict[str, list[Row]]:
    """Of a split with too many rows: the latest periods, or else the verdicts and the largest samples."""
    if table not in audit.tables:
        return {}

    def read() -> dict[tuple[str, str], list[Row]]:
        judged = f"{among('verdict', DETECTED)} DESC, " * ("verdict" in TABLES[table].columns)
        first = f"CASE WHEN {among('split', PERIODS)} THEN segment END DESC, {judged}n DESC"
        rows = audit.query(
            f"SELECT *, count(*) OVER own AS total, least(total, {MOST_ROWS}) AS kept FROM {table} "
            f"WHERE {audit.at(audit.views)} AND {audit.of_cast(table)} "
            "WINDOW own AS (PARTITION BY horizon, price_rule, split) "
            f"QUALIFY row_number() OVER (own ORDER BY {first}, segment, {_names_in(table)}) <= {MOST_ROWS} "
            f"ORDER BY split, segment, {_names_in(table)}"
        )
        return grouped(rows, "horizon", "price_rule")

    return grouped(audit.once(table, read).get(view, []), "split")


def _names_in(table: str) -> str:
    return "comparison, forecaster_a, forecaster_b" if table.startswith("comparison") else "forecaster"


def bias_rows(audit: Audit, view: View) -> dict[str, list[Row]]:
    return rows_by_split(audit, view, "bias_by_segment")


def _called(split: str) -> str:
    return words.shortened(
        " and ".join("price" if column == "p" else column.removeprefix("file_") for column in split.split(" | ")), 60
    )


def _segment(row: Row) -> str:
    """A band such as '2: [0.35, 0.65)' reads '0.35 to 0.65'."""
    values = (re.sub(r"^\d+: [\[(](\S+), (\S+)[\])]$", r"\1 to \2", value) for value in row["segment"].split(" | "))
    return ", ".join(values).replace(BLANK, "Not given").replace("-inf to", "Under").replace(" to inf", " or more")


def _plot(audit: Audit, rows: list[Row], figure: str, title: str, ends: tuple[str, str, str], table: str) -> Plot:
    """With one forecaster, a row for each segment; with more, a group."""
    by, is_alone = _called(rows[0]["split"]), len(names(rows)) == 1
    drawn = [
        plot_row(
            audit,
            row,
            figure,
            _segment(row) if is_alone else "",
            audit.label(row["forecaster"]) if is_alone else _segment(row),
        )
        for row in rows
    ]
    caption = left_out(rows[0]["kept"], rows[0]["total"], table)
    name = f"{figure.removesuffix('_pp')} by {by}"
    return Plot(
        name,
        f"{title} by {by}",
        drawn,
        ends,
        caption,
        int(figure == "slope"),
        OPEN_ROWS,
        0 if figure == "slope" else -100,
    )


def _drift(audit: Audit, rows: list[Row]) -> Gallery:
    split, periods = rows[0]["split"], names(rows, "segment")
    lines = {
        who: [plot_row(audit, row, "bias_pp", row["segment"]) for row in own]
        for who, own in grouped(rows, "forecaster").items()
    }
    points = [point for line in lines.values() for point in line]
    scale, up = drawing.Scale.over(points, 0), "← too low · too high →"
    panels = [drawing.trend_panel(audit.label(who), line, periods, scale, up) for who, line in lines.items()]
    caption = left_out(rows[0]["kept"], rows[0]["total"], "bias_by_segment")
    return Gallery(f"drift by {split}", f"The lean by {split}", panels, drawing.key_of(points, scale), caption)


def _bias_figure(audit: Audit, rows: list[Row]) -> Figure:
    if rows[0]["split"] in PERIODS and len(names(rows, "segment")) > 3 and not audit.is_field:
        return _drift(audit, rows)
    return _plot(audit, rows, "bias_pp", "The lean", ENDS, "bias_by_segment")


def bias_by_segment(audit: Audit, view: View) -> Iterator[Figure]:
    for rows in [*bias_rows(audit, view).values()][:MOST_SPLITS]:
        yield _bias_figure(audit, rows)


def _slopes(audit: Audit, view: View, split: str) -> Iterator[Plot]:
    table = "calibration_slope_by_segment"
    if rows := [row for row in rows_by_split(audit, view, table).get(split, []) if row["slope"] is not None]:
        yield _plot(audit, rows, "slope", "The calibration slope", ("too sure", "too timid", "Slope"), table)


def comparisons(audit: Audit, view: View, split: str) -> Iterator[Plot]:
    rows = rows_by_split(audit, view, "comparison_by_segment").get(split, [])
    if len(names(rows, "segment")) > 1:
        drawn = [accuracy.duel_row(audit, accuracy.turned(row), _segment(row)) for row in rows]
        caption = f"{accuracy.LEAD} {left_out(rows[0]['kept'], rows[0]['total'], 'comparison_by_segment')}"
        by = _called(split)
        yield Plot(f"comparisons by {by}", f"Head to head by {by}", drawn, accuracy.ENDS, caption, 0, OPEN_ROWS)


def _splits(audit: Audit, view: View) -> dict[str, list[Row]]:
    return {split: rows for split, rows in bias_rows(audit, view).items() if len(names(rows, "segment")) > 1}


def slopes_by_segment(audit: Audit, view: View) -> Iterator[Plot]:
    for split in [*_splits(audit, view)][:MOST_SPLITS]:
        yield from _slopes(audit, view, split)


def comparisons_by_segment(audit: Audit, view: View) -> Iterator[Plot]:
    for split in [*_splits(audit, view)][:MOST_SPLITS]:
        yield from comparisons(audit, view, split)


def reliability_by_segment(audit: Audit, view: View) -> Iterator[Gallery]:
    for split, rows in [*_splits(audit, view).items()][:MOST_SPLITS]:
        rows, by = sorted(rows, key=lambda row: -row["n"])[: calibration.MOST_PANELS], _called(split)
        where = " AND ".join(["n > 0", *(among(key, names(rows, key)) for key in ("split", "segment", "forecaster"))])
        bins = grouped(audit.rows("calibration_by_segment", view, where), "forecaster", "segment")
        panels = [
            calibration.diagram(audit, f"{audit.label(row['forecaster'])}, {_segment(row)}", row, own)
            for row in rows
            if (own := bins.get((row["forecaster"], row["segment"])))
        ]
        if panels:
            yield Gallery(f"reliability by {by}", f"Forecast and outcome by {by}", panels, calibration.LEGEND[:-1])


def _more(audit: Audit, view: View, split: str) -> Iterator[Block]:
    if split != "cycle" and not audit.is_field:  # the head to head has the cycles
        yield from comparisons(audit, view, split)
    yield from _slopes(audit, view, split)
    parts = rows_by_split(audit, view, "decomposition_by_segment").get(split, [])
    columns = {_called(split).capitalize(): _segment, "Error": rounded("brier"), **accuracy.PARTS}
    yield from folded("What makes up the error", [tabulate(audit, parts, columns, "decomposition_by_segment", 2)])


def segment_blocks(audit: Audit, view: View, told: str) -> Iterator[Block]:
    """`told` is the split that the section on leans has shown. Sides mirror each other, so only their lean is told."""
    splits = _splits(audit, view)
    for place, (split, rows) in enumerate([*splits.items()][:MOST_SPLITS]):
        lean = [] if split == told else [_bias_figure(audit, rows)]
        more = [] if "side" in split.split(" | ") and audit.covering(view) else [*_more(audit, view, split)]
        if place or told:
            yield from folded(f"By {_called(split)}", [*lean, *more])
        else:
            yield from [*lean, *folded(f"More by {_called(split)}", more)]
    if rest := [*splits][MOST_SPLITS:]:
        yield f"The table “bias_by_segment” also has the splits by {words.listed([*map(_called, rest)], 20)}."
