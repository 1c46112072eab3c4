"""The flow that a schedule or a work pool runs."""

from pathlib import Path

from prefect import flow

from oddsaudit.flows.pipeline import Request
from oddsaudit.flows.studies import load_study
from oddsaudit.flows.tracked import run_tracked
from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.workspace import Workspace


@flow(name="oddsaudit-nightly", retries=2, retry_delay_seconds=300, persist_result=False)
def nightly(study: str, workspace: str, mirrors: list[str] | None = None, dask: str | None = None) -> str | None:
    """Run a study, reading its file afresh. With a source out of date, it publishes the rest and then fails."""
    folders = [Path(folder) for folder in mirrors or []]
    results = run_tracked(Request(load_study(study), Workspace.at(workspace), mirrors=folders, dask=dask), None)
    if results.failed_sources:
        raise AuditError(f"Published {results.version}, but out of date: {', '.join(results.failed_sources)}")
    return results.version
