"""The Python API."""

import os
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from itertools import compress
from pathlib import Path
from typing import Any

import polars as pl

from oddsaudit.flows.launch import has_server, run_flow, run_plainly
from oddsaudit.flows.request import backfill_request, run_request
from oddsaudit.flows.results import Results
from oddsaudit.flows.score_options import with_options
from oddsaudit.flows.scoring import score_table
from oddsaudit.flows.studies import CONFIGS
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.keys import as_list
from oddsaudit.sources.tables.mapping import tells_by_name
from oddsaudit.transforms.names import plain
from oddsaudit.warehouse.workers import Progress
from oddsaudit.warehouse.workspace import Workspace

__all__ = ["Results", "backfill", "demo", "run", "score"]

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
    options = _options(study, workspace, offline, mirror, dry_run, dask)
    options |= {"as_of": as_of and str(as_of), "refetch": list(as_list(refetch)), "since": since and str(since)}
    if has_server():
        from oddsaudit.flows.run import run as flow

        return run_flow(flow, options)
    return run_plainly(run_request(**options), progress)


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
    by: str | Sequence[str] = (),
    bins: int | Sequence[float] = 10,
    **keys: Any,
) -> Results:
    """Score one table, taking every row as a forecast. Nothing is stored.

    `table` is a path, or a polars, pandas or Arrow table. `keys` are a table source's, such as `odds` or `sides`.
    Columns called probability, outcome, question and forecaster need not be named.
    """
    roles = {"probability": probability, "outcome": outcome, "winner": winner, "question": question}
    roles |= {"event": event, "side": side, "forecaster": forecaster}
    columns = {role: name for role, name in roles.items() if name is not None} | keys.pop("columns", {})
    splits = [by] if isinstance(by, str) else list(by)
    wanted = [*(name for names in columns.values() for name in as_list(names)), *splits]
    wanted += [role for role in ("probability", "outcome") if role not in columns and "winner" not in columns]
    source = Path(table) if isinstance(table, str | os.PathLike) else _as_polars(table, wanted, keys)
    try:
        edges = list(bins) if isinstance(bins, Iterable) else int(bins)
        return score_table(source, columns, splits, edges, keys, independent)
    except AuditError as error:
        raise AuditError(with_options(str(error))) from None


def _as_polars(table: Any, wanted: list[str], keys: dict[str, Any]) -> pl.DataFrame:
    """Only the columns that will be read: others may be of a type that Parquet cannot hold."""

    def needed(names: list[str]) -> list[bool]:
        # Where a name is wrong, the message lists them all.
        if not {*map(plain, wanted)} <= {*map(plain, names)} or keys.keys() & {"sql", "sides", "wide"}:
            return [True] * len(names)
        return [plain(name) in map(plain, wanted) or tells_by_name(name) for name in names]

    try:
        if type(table).__module__.startswith("pandas"):
            table = table.rename(columns=str).loc[:, needed([*map(str, table.columns)])]
            # Mixed objects, intervals and periods have no plain type. As text, odd cells become rejects with a reason.
            odd = [name for name, kind in table.dtypes.items() if kind.kind not in "biufM" or hasattr(kind, "subtype")]
            table = table.astype(dict.fromkeys(odd, object)).astype(dict.fromkeys(odd, "string"))
        frame = table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)
        return pl.DataFrame(list(compress(frame, needed(frame.columns))))
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise AuditError(
            f"score takes a path, or a polars, pandas or Arrow table with distinct names: {error}"
        ) from None
