"""Choosing between a Prefect flow and plain steps."""

import os
import sys
from collections.abc import Callable
from typing import Any

from oddsaudit.flows.notifying import notifier_of, telling_of_a_failed_start
from oddsaudit.flows.pipeline import audit
from oddsaudit.flows.prefect_settings import names_a_server
from oddsaudit.flows.request import Request
from oddsaudit.flows.results import Results
from oddsaudit.flows.steps import Steps
from oddsaudit.schemas.addresses import without_credentials
from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.workers import Progress, Workers

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def silence_prefect() -> None:
    """Call before importing Prefect, which reads its settings then: nothing may phone home."""
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def has_server() -> bool:
    """Whether Prefect is set to use a server. It has the last word, but is imported only if a setting names one."""
    if "prefect" not in sys.modules and not names_a_server():
        return False
    silence_prefect()
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


def require_server() -> None:
    import httpx
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if (problem := client.api_healthcheck()) is not None:
            cause = (
                f"it answered {problem.response.status_code}" if isinstance(problem, httpx.HTTPStatusError) else problem
            )
            raise AuditError(
                without_credentials(f"The Prefect server at {client.api_url} cannot be reached ({cause}). ")
                + "Start it or, to run without one, unset PREFECT_API_URL where `prefect config view` says it is set."
            )


def run_flow(flow: Callable[..., Results], parameters: dict[str, Any]) -> Results:
    from oddsaudit.flows.tasks import OutOfDateError

    with telling_of_a_failed_start(parameters):
        require_server()
        try:
            return flow(**parameters)
        except OutOfDateError as error:  # the flow run has failed, and the caller learns of it from the results
            return error.results


def run_plainly(request: Request, progress: Progress | None) -> Results:
    """With no server. Prefect's throw-away one would cost 8 to 21 seconds a run, and forget its history."""
    if not request.dask:
        return audit(request, Steps(request.workspace, request.file.study, Workers(progress)))
    silence_prefect()
    from oddsaudit.flows.cluster import ClusterWorkers, connect_to_cluster

    with notifier_of(request).telling_of_failure(), connect_to_cluster(request.dask, request.workspace) as client:
        return audit(request, Steps(request.workspace, request.file.study, ClusterWorkers(client, progress)))
