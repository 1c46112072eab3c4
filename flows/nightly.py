"""The flow that a schedule or a work pool runs."""

from prefect import flow

from oddsaudit.flows.notifying import telling_of_a_failed_start
from oddsaudit.flows.request import run_request
from oddsaudit.flows.tasks import audit_as_tasks


@flow(name="oddsaudit-nightly", retries=2, retry_delay_seconds=300, persist_result=False)
def nightly(study: str, workspace: str, mirrors: list[str] | None = None, dask: str | None = None) -> str | None:
    """Run a study, reading its file afresh. With a source out of date, it publishes the rest and then fails."""
    with telling_of_a_failed_start({"study": study, "workspace": workspace}):
        request = run_request(study, workspace, mirrors=mirrors, dask=dask)
    return audit_as_tasks(request).version
