"""`score`, which starts from a bare file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from oddsaudit.commands import options

COLUMNS, VALUES, FILE = "Which column is which", "What the cells mean", "How the file is saved"
ASKED = "What to work out"


def _option(panel: str, meaning: str, metavar: str | None = None) -> Any:
    return typer.Option(help=meaning, metavar=metavar, rich_help_panel=panel, show_default=False)


def _column(meaning: str) -> Any:
    return _option(COLUMNS, meaning, "COL")


def score(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table: CSV, Excel, Parquet, JSON and others.")],
    probability: Annotated[str | None, _column("The probability of YES, or its odds. Default: probability.")] = None,
    outcome: Annotated[str | None, _column("What happened. Default: outcome.")] = None,
    winner: Annotated[str | None, _column("The side that won, in place of --outcome.")] = None,
    sides: Annotated[list[str] | None, _option(COLUMNS, "A price column for each answer.", "SIDE=COL,...")] = None,
    side: Annotated[str | None, _column("Which answer a row stands for.")] = None,
    question: Annotated[list[str] | None, _column("The question's id. Repeat it for a compound id.")] = None,
    event: Annotated[list[str] | None, _column("Which rows share one real-world result. It may repeat too.")] = None,
    forecaster: Annotated[str | None, _column("Who made each forecast.")] = None,
    wide: Annotated[list[str] | None, _column("One forecaster's prices, or a pattern for several.")] = None,
    constants: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="ROLE=TEXT", help="A constant for a role.", rich_help_panel=COLUMNS),
    ] = None,
    report: Annotated[Path | None, _option(ASKED, "Also write the whole report there.", "FILE.html")] = None,
    title: Annotated[str | None, _option(ASKED, "The report's title.")] = None,
    by: Annotated[list[str] | None, _option(ASKED, "Also give the figures for each value.", "COL")] = None,
    cross: Annotated[list[str] | None, _option(ASKED, "The same for each combination of values.", "COL,COL")] = None,
    bands: Annotated[list[str] | None, _option(ASKED, "Split by a number: volume=3 or p=0,.5,1.", "COL=...")] = None,
    controls: Annotated[list[str] | None, _option(ASKED, "A baseline: coin=0.5, or a column.", "NAME=...")] = None,
    cluster: Annotated[str | None, _option(ASKED, "The independent unit, if not the event.", "COL")] = None,
    independent: Annotated[bool, typer.Option("--independent", help="No two rows share a result.")] = False,
    rescale_sides: Annotated[
        str | None, _option(ASKED, "Take out the margin: proportional, shin or power.", "METHOD")
    ] = None,
    ordered: Annotated[bool, typer.Option("--ordered", help="The sides are in order: give the RPS too.")] = False,
    bins: Annotated[int, _option(ASKED, "How many calibration bins. Default: 10.")] = 10,
    prices_are_forecasts: Annotated[
        bool, typer.Option("--prices-are-forecasts", help="Score prices that look like results.")
    ] = False,
    odds: Annotated[str | None, _option(VALUES, "The prices are odds: decimal, american or fractional.")] = None,
    scale: Annotated[float | None, _option(VALUES, "What stands for certainty: 100 for percentages.")] = None,
    outcomes: Annotated[list[str] | None, _option(VALUES, "The file's own words: 2=yes,1=no.", "WORD=...")] = None,
    missing: Annotated[list[str] | None, _option(VALUES, "A marker for a blank, such as -1.")] = None,
    decimal: Annotated[str | None, _option(VALUES, "The decimal mark.")] = None,
    timezone: Annotated[str | None, _option(VALUES, "For times that carry none. Default: UTC.")] = None,
    day_first: Annotated[bool | None, _option(VALUES, "Whether 03/04/2024 is in April.")] = None,
    year_first: Annotated[bool | None, _option(VALUES, "Whether 24-01-20 is in 2024.")] = None,
    repeated_hour: Annotated[str | None, _option(VALUES, "For daylight saving: earliest or latest.")] = None,
    sql: Annotated[str | None, _option(FILE, "A SELECT over `file`, whose result is scored.")] = None,
    lines: Annotated[str | None, _option(FILE, "The table's lines, header included.", "FIRST[,LAST]")] = None,
    encoding: Annotated[str | None, _option(FILE, "A text file's encoding. Default: utf-8.")] = None,
    delimiter: Annotated[str | None, _option(FILE, "A text file's separator.")] = None,
    sheet: Annotated[str | None, _option(FILE, "Which sheet of a workbook.")] = None,
    member: Annotated[str | None, _option(FILE, "Which file of a zip, table of a database or array of JSON.")] = None,
    json: options.Json = False,
) -> None:
    """Score one table with no study: every row is a forecast. An export of `pairs` needs no options."""
    from oddsaudit import api
    from oddsaudit.commands.scores import show_scores
    from oddsaudit.flows.score_options import bands_from, controls_from, table_from

    keys: dict[str, Any] = {
        "winner": winner, "side": side, "question": question, "event": event, "forecaster": forecaster,
        "wide": wide, "odds": odds, "scale": scale, "missing": missing, "decimal": decimal, "sql": sql,
        "timezone": timezone, "day_first": day_first, "year_first": year_first, "repeated_hour": repeated_hour,
        "encoding": encoding, "delimiter": delimiter, "sheet": sheet, "member": member,
        "sides": sides and table_from("--sides", sides),
        "outcomes": outcomes and table_from("--outcomes", outcomes),
        "set": constants and table_from("--set", constants),
        "lines": options.line_range(lines),
        "title": title, "cluster": cluster, "prices_are_forecasts": prices_are_forecasts or None,
        "bands": bands and bands_from(bands), "controls": controls and controls_from(controls),
        "ordered": ordered or None,
        "rescale_sides": True if rescale_sides in ("proportional", "true") else rescale_sides,
    }  # fmt: skip
    splits = [*(by or ()), *([name.strip() for name in names.split(",")] for names in cross or ())]
    given = {key: value for key, value in keys.items() if value is not None}
    found = api.score(file, probability, outcome, independent=independent, by=splits, bins=bins, report=report, **given)
    show_scores(found, json)
