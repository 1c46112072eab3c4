"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Study = Annotated[str, typer.Argument(metavar="STUDY", help="A study file, or the name of a shipped study.")]
Workspace = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Where everything is stored. Default: $ODDSAUDIT_WORKSPACE or ./oddsaudit-workspace."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")]
AsOf = Annotated[str | None, typer.Option(metavar="TIME", help="Hide quotes and outcomes that were not known then.")]
Offline = Annotated[bool, typer.Option("--offline", help="Fetch nothing; use what the archive holds.")]
Mirror = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="Find pinned files here by their hash instead of downloading.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show cutoffs, sample picks and status counts; publish nothing.")
]
Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread ingest and picking over this Dask scheduler's workers.")
]
Version = Annotated[str | None, typer.Option(help="A version's name, or its start. Default: the latest.")]


def line_range(typed: str | None) -> list[int | str] | None:
    """`--lines`. What is no number is left for the study's checks to name."""
    ends = typed.strip("[]").replace("-", ",").split(",") if typed else None
    return [int(end) if end.strip().isdecimal() else end for end in ends] if ends else None
