"""Commands that start from a bare file."""

from pathlib import Path
from typing import Annotated

import typer

from oddsaudit.commands import options


def score(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV, Excel, Parquet or JSON Lines table.")],
    probability: Annotated[str, typer.Option(metavar="COL", help="The probability of YES.")] = "probability",
    outcome: Annotated[str, typer.Option(metavar="COL", help="What happened.")] = "outcome",
    event: Annotated[str | None, typer.Option(metavar="COL", help="Which rows share one real-world result.")] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="COL", help="Also give the bias for each value.")] = None,
    forecaster: Annotated[str | None, typer.Option(metavar="COL", help="Who made each forecast.")] = None,
    bins: Annotated[int, typer.Option(help="How many calibration bins.")] = 10,
    scale: Annotated[float, typer.Option(help="What stands for certainty: 100 for percentages.")] = 1,
    missing: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A marker for a blank, such as -1.")] = None,
    encoding: Annotated[str, typer.Option(help="A text file's encoding.")] = "utf-8",
    delimiter: Annotated[str | None, typer.Option(help="A text file's separator.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.")] = None,
    member: Annotated[str | None, typer.Option(help="Which file of a zip.")] = None,
    json: options.Json = False,
) -> None:
    """Score one table with no study: every row is a forecast."""
    from oddsaudit import api
    from oddsaudit.commands.summary import show_scores

    keys = {"scale": scale, "missing": missing or [], "encoding": encoding, "delimiter": delimiter}
    results = api.score(
        file,
        probability,
        outcome,
        event=event,
        by=by or (),
        forecaster=forecaster,
        bins=bins,
        sheet=sheet,
        member=member,
        **keys,
    )
    show_scores(results, json)


def init(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A table whose columns to fill in.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the study.")] = Path("study.toml"),
    encoding: Annotated[str, typer.Option(help="A text file's encoding.")] = "utf-8",
    json: options.Json = False,
) -> None:
    """Write a commented study, with FILE's columns filled in."""
    from oddsaudit.commands.scaffold import write_study
    from oddsaudit.commands.terminal import Terminal

    write_study(file, output, encoding)
    terminal = Terminal(json)
    terminal.say(f"Wrote {output}. Check its columns and times, then try: oddsaudit run {output} --dry-run")
    terminal.finish({"study": output.absolute()})
