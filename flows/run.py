"""The flow of one run. Call it from a flow of your own to make it a subflow."""

from prefect import flow

from oddsaudit.flows.request import run_request
from oddsaudit.flows.results import Results
from oddsaudit.flows.tasks import audit_as_tasks


@flow(name="oddsaudit-run", persist_result=False)
def run(
    study: str,
    workspace: str | None = None,
    as_of: str | None = None,
    offline: bool = False,
    mirrors: list[str] | None = None,
    dry_run: bool = False,
    dask: str | None = None,
    refetch: list[str] | None = None,
    since: str | None = None,
) -> Results:
    """Fetch what is new, analyse it and publish a version."""
    return audit_as_tasks(run_request(study, workspace, as_of, offline, mirrors, dry_run, dask, refetch, since))
