"""The Python API."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from oddsaudit.flows.history import Diff, list_versions, versions_of
from oddsaudit.flows.results import Results
from oddsaudit.flows.studies import CONFIGS
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.keys import as_list
from oddsaudit.warehouse.workers import Progress, Workers
from oddsaudit.warehouse.workspace import Workspace

# Each function imports its own flow, so that none pays for another's libraries.
if TYPE_CHECKING:
    from oddsaudit.flows.explaining import Explanations

__all__ = ["Results", "backfill", "demo", "diff", "explain", "open", "run", "score", "versions"]

PathLike = str | os.PathLike[str]


def run(
    study: PathLike,
    *,
    workspace: PathLike | None = None,
    as_of: str | date | datetime | None = None,
    offline: bool = False,
    mirror: PathLike | Sequence[PathLike] = (),
    dry_run: bool = False,
    dask: str | None = None,
    refetch: str | Sequence[str] = (),
    since: str | date | None = None,
    progress: Progress | None = None,
) -> Results:
    """Ingest what is new, analyse it and publish a version. `study` is a path or a shipped study's name.

    `as_of` hides what was not known then; it is in UTC unless it says otherwise, and a bare date is that day's end.
    `dask` is the address of a Dask scheduler whose workers share the workspace's disk.
    """
    from oddsaudit.flows.launch import has_server, run_flow, run_plainly
    from oddsaudit.flows.notifying import telling_of_a_failed_start
    from oddsaudit.flows.request import run_request

    options = _options(study, workspace, offline, mirror, dry_run, dask)
    options |= {"as_of": as_of and str(as_of), "refetch": list(as_list(refetch)), "since": since and str(since)}
    if has_server():
        from oddsaudit.flows.run import run as flow

        return run_flow(flow, options)
    with telling_of_a_failed_start(options):
        request = run_request(**options)
    return run_plainly(request, progress)


def backfill(
    study: PathLike,
    *,
    cycles: str | int | Sequence[str | int] = (),
    start: str | date | None = None,
    end: str | date | None = None,
    workspace: PathLike | None = None,
    offline: bool = False,
    mirror: PathLike | Sequence[PathLike] = (),
    dry_run: bool = False,
    dask: str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run a study on some cycles, or on the questions scheduled from `start` to `end`; with neither, on all of it.

    Only a backfill that leaves nothing out moves `latest`.
    """
    from oddsaudit.flows.launch import has_server, run_flow, run_plainly
    from oddsaudit.flows.request import backfill_request

    options = _options(study, workspace, offline, mirror, dry_run, dask)
    options |= {"cycles": [*map(str, as_list(cycles))], "start": start and str(start), "end": end and str(end)}
    if has_server():
        from oddsaudit.flows.backfill import backfill as flow

        return run_flow(flow, options)
    return run_plainly(backfill_request(**options), progress)


def _options(
    study: PathLike,
    workspace: PathLike | None,
    offline: bool,
    mirror: PathLike | Sequence[PathLike],
    dry_run: bool,
    dask: str | None,
) -> dict[str, Any]:
    """As plain values, which a Prefect server can show."""
    places = {"study": str(study), "workspace": workspace and str(workspace), "mirrors": [*map(str, as_list(mirror))]}
    return places | {"offline": offline, "dry_run": dry_run, "dask": dask}


def demo(*, workspace: PathLike | None = None, progress: Progress | None = None) -> Results:
    """Run the whole pipeline on a generated market with known faults. Its files go to the workspace's demo/."""
    from oddsaudit.synthetic import synthetic_market

    home = Workspace.at(workspace)
    quotes, questions = synthetic_market()
    with home.writing():
        home.write(home.root / "demo" / "study.toml", (CONFIGS / "demo.toml").read_bytes())
        home.write(home.root / "demo" / "questions.csv", questions.write_csv().encode())
        with home.replacing(home.root / "demo" / "quotes.parquet") as path:
            quotes.write_parquet(path)
    return run(home.root / "demo" / "study.toml", workspace=home.root, offline=True, progress=progress)


def open(study: PathLike, *, version: str | None = None, workspace: PathLike | None = None) -> Results:
    """A published version, the latest by default. Nothing is run. A study's name serves for its file."""
    from oddsaudit.flows.opening import open_version

    return open_version(versions_of(study, workspace), version)


def versions(study: PathLike, *, workspace: PathLike | None = None) -> pl.DataFrame:
    """A study's versions, oldest first, with a row of headline figures for each series."""
    return list_versions(versions_of(study, workspace))


def diff(
    study: PathLike, before: str | None = None, after: str | None = None, *, workspace: PathLike | None = None
) -> Diff:
    """What moved between two versions, and why. By default, the last two."""
    from oddsaudit.flows.reviewing import diff_versions

    return diff_versions(versions_of(study, workspace), before, after)


def explain(
    study: PathLike,
    question: str | int,
    *,
    version: str | None = None,
    workspace: PathLike | None = None,
    progress: Progress | None = None,
) -> "Explanations":
    """How a question, given by its id or words of its title, came by its prices, its outcome and its statuses."""
    from oddsaudit.flows.explaining import explain_question

    published = versions_of(study, workspace)
    return explain_question(published, published.find(version), str(question), Workers(progress))


def score(
    table: Any,
    probability: str | None = None,
    outcome: str | None = None,
    *,
    winner: str | None = None,
    question: str | Sequence[str] | None = None,
    event: str | Sequence[str] | None = None,
    side: str | None = None,
    forecaster: str | None = None,
    independent: bool = False,
    by: str | Sequence[str | Sequence[str]] = (),
    bins: int | Sequence[float] | None = None,
    like: Results | None = None,
    report: PathLike | None = None,
    **keys: Any,
) -> Results:
    """Score one table, taking every row as a forecast; or a cut of `pairs` or `ledger`. Nothing is stored.

    `table` is a path, or a polars, pandas, Arrow or DuckDB table. Columns called probability, outcome, question and
    forecaster need not be named, and nor need the ledger's. A list within `by` crosses its columns. `like` is the
    results that a cut came from, whose choices then hold. `report` is an HTML file to write. `keys` are a table
    source's, such as `odds` or `sides`, or a study's, such as `controls` or `bands`.
    """
    from oddsaudit.flows.saving import report_path
    from oddsaudit.flows.score_options import with_options
    from oddsaudit.flows.scoring import score_table

    roles = {"probability": probability, "outcome": outcome, "winner": winner, "question": question}
    roles |= {"event": event, "side": side, "forecaster": forecaster}
    keys["columns"] = {role: name for role, name in roles.items() if name is not None} | keys.get("columns", {})
    if splits := [by] if isinstance(by, str) else list(by):
        keys["splits"] = splits
    if bins is not None:
        keys["bins"] = list(bins) if isinstance(bins, Iterable) else int(bins)
    if independent and keys.setdefault("cluster", "question") != "question":
        raise AuditError("--independent says that no rows share a result, and --cluster that some do. Keep one.")
    path = Path(table).expanduser() if isinstance(table, str | os.PathLike) else None
    target = None if report is None else report_path(report, path)
    try:
        results = score_table(path or table, keys, like)
    except AuditError as error:
        raise AuditError(with_options(str(error))) from None
    return replace(results, report=results.write_report(target)) if target else results
