"""Which way the prices leaned: by side where the questions cover every answer, and otherwise overall."""

from collections.abc import Iterator

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, View
from oddsaudit.report.blocks import Block, Columns, Plot, folded, left_out, plot_row, tabulate
from oddsaudit.report.sections import segments
from oddsaudit.report.words import Row

OPEN_ROWS = 10


def overall(audit: Audit, view: View) -> Iterator[Plot]:
    if rows := audit.rows("bias", view):
        rows = sorted(rows, key=lambda row: -abs(row["bias_pp"]) * audit.is_field)
        caption = "The average chance given, less the share that happened, in percentage points. "
        if audit.study.cluster != "question" and not any(row["first_date"] for row in rows):
            caption += "With no dates, one swing that all the questions shared cannot be ruled out. "
        caption += "" if audit.focus else left_out(len(audit.forecasters), len(audit.everyone), "bias")
        drawn = [plot_row(audit, row, "bias_pp") for row in rows]
        yield Plot("bias", "The lean over all questions", drawn, segments.ENDS, caption, open_rows=OPEN_ROWS)


def side_rows(audit: Audit, view: View) -> list[Row]:
    """The rows by cycle and side, or else by side where that says more than the overall bias."""
    splits = segments.bias_rows(audit, view)
    by_cycle = splits.get("cycle | side") or splits.get("side | cycle") or []
    if len({cycle_of(row) for row in by_cycle}) > 1:
        return by_cycle
    return splits.get("side", []) if audit.covering(view) else []


def side_of(row: Row) -> str:
    return words.segment_values(row)["side"]


def cycle_of(row: Row) -> str:
    return words.segment_values(row).get("cycle", "")


def _side_plot(audit: Audit, rows: list[Row], side: str = "") -> Plot:
    side, has_cycles = words.shortened(side, 60), bool(cycle_of(rows[0]))
    rows = sorted(rows, key=lambda row: (side_of(row), cycle_of(row), audit.places.get(row["forecaster"], 0)))

    def heading(row: Row) -> str:
        return cycle_of(row) if side else " in ".join(filter(None, [side_of(row), cycle_of(row)]))

    drawn = [plot_row(audit, row, "bias_pp", group=heading(row)) for row in rows]
    title = f"The lean on {f'the {side} side' if side else 'each side'}{', cycle by cycle' * has_cycles}"
    caption = "The average chance given to the side, less how often it won, in percentage points. "
    caption += left_out(rows[0]["kept"], rows[0]["total"], "bias_by_segment")
    return Plot(f"bias by {'cycle and ' * has_cycles}side {side}", title, drawn, segments.ENDS, caption, open_rows=24)


def by_side(audit: Audit, view: View) -> Iterator[Plot]:
    """Where one side is in nearly every event, it comes first and alone: the others mostly mirror it."""
    if not (rows := side_rows(audit, view)):
        return
    sizes = {side: sum(row["n"] for row in rows if side_of(row) == side) for side in sorted(set(map(side_of, rows)))}
    main = max(sizes, key=sizes.__getitem__)
    if sizes[main] < 0.45 * sum(sizes.values()):
        yield _side_plot(audit, rows)
        return
    yield _side_plot(audit, [row for row in rows if side_of(row) == main], main)
    if rest := [row for row in rows if side_of(row) != main]:
        yield _side_plot(audit, rest, side_of(rest[0]) if len(sizes) == 2 else "")


def _margins(audit: Audit, view: View) -> Iterator[Block]:
    if rows := [row for row in audit.rows("overround", view) if not audit.study.rescale_sides]:
        noun = audit.study.event_noun
        yield f"The chances of one {noun}’s answers should add up to 100%. Any excess is the margin, or overround."
        columns: Columns = {
            words.plural(noun).capitalize(): "events",
            "Margin, points": lambda row: words.points(row["overround_pp"]),
            "Lowest": lambda row: words.points(row["overround_min_pp"]),
            "Highest": lambda row: words.points(row["overround_max_pp"]),
        }
        yield tabulate(audit, rows, columns, "overround")


def lean_blocks(audit: Audit, view: View) -> Iterator[Block]:
    sides, whole = list(by_side(audit, view)), list(overall(audit, view))
    yield from sides[:1] or whole
    yield from folded("The other sides", sides[1:])
    # Prices that were rescaled to add up have no overall lean to show.
    is_moot = audit.study.rescale_sides and len(audit.covering(view)) == len(audit.rows("bias", view))
    rest = [*(whole if sides and not is_moot else []), *_margins(audit, view)]
    yield from folded("Do the prices add up to 100%?" if audit.covering(view) else "Over all questions", rest)
