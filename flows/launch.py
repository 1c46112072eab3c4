"""Choosing between a tracked flow and plain steps."""

import os
import sys

from oddsaudit.flows.pipeline import Request, Results, run_study
from oddsaudit.flows.prefect_settings import names_a_server
from oddsaudit.warehouse.steps import Progress, Steps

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
    from oddsaudit.flows.tracked import server_url

    return server_url() is not None


def launch(request: Request, progress: Progress | None) -> Results:
    if has_server():
        from oddsaudit.flows.tracked import run_tracked

        return run_tracked(request, progress)
    # Prefect's throw-away server would cost 8 to 21 seconds a run and forget its history.
    if request.dask:
        silence_prefect()
        from oddsaudit.flows.cluster import ClusterSteps, connect_to_cluster

        with connect_to_cluster(request.dask, request.workspace) as client:
            return run_study(request, ClusterSteps(client, progress))
    return run_study(request, Steps(progress))
