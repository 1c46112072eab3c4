"""The flow that audits past cycles or dates."""

from prefect import flow

from oddsaudit.flows.request import backfill_request
from oddsaudit.flows.results import Results
from oddsaudit.flows.tasks import audit_as_tasks


@flow(name="oddsaudit-backfill", persist_result=False)
def backfill(
    study: str,
    cycles: list[str | int] | None = None,
    start: str | None = None,
    end: str | None = None,
    workspace: str | None = None,
    offline: bool = False,
    mirrors: list[str] | None = None,
    dry_run: bool = False,
    dask: str | None = None,
) -> Results:
    """Audit some cycles, or the questions scheduled from `start` to `end`. It resumes where it was interrupted."""
    return audit_as_tasks(backfill_request(study, cycles, start, end, workspace, offline, mirrors, dry_run, dask))
