"""Spreading the parsing and the searches over an existing Dask cluster whose workers share the workspace's disk."""

import uuid
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.workers import Job, Progress, Result, Workers
from oddsaudit.warehouse.workspace import Workspace

CONNECT_SECONDS = 10


def connect_to_cluster(address: str, workspace: Workspace) -> Any:
    """A client, once every worker is known to run this release and to see this workspace."""
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise AuditError('--dask needs the optional extra. Install the project with ".[dask]".') from None
    try:
        client = PrefectDaskClient(address, timeout=CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise AuditError(f"No Dask scheduler with a worker answers at {address}: {error}") from None
    with workspace.writing(), workspace.draft() as proof:
        releases = client.run(version, "oddsaudit", on_error="return")
        sees = client.run(proof.exists, on_error="return")
    for worker in releases:
        if releases[worker] != version("oddsaudit") or sees.get(worker) is False:
            client.close()
            raise AuditError(
                f"The Dask worker at {worker} needs oddsaudit {version('oddsaudit')} installed, and the workspace "
                f"at the same path, {workspace.root}."
            )
    return client


def dask_task_runner(address: str, workspace: Workspace) -> Any:
    """Prefect's runner for the cluster."""
    with connect_to_cluster(address, workspace):
        from prefect_dask import DaskTaskRunner

        return DaskTaskRunner(address=address)


class ClusterWorkers(Workers):
    """Jobs on a cluster, with no Prefect server to track them. Dask reruns the jobs of a worker that dies."""

    are_local = False

    def __init__(self, client: Any, progress: Progress | None) -> None:
        super().__init__(progress)
        self.client = client

    def spread(
        self, title: str, work: Callable[[Workspace, Job], Result], workspace: Workspace, jobs: Sequence[Job]
    ) -> list[Result]:
        futures = [self.client.submit(work, workspace, job, key=f"{work.__name__}-{uuid.uuid4().hex}") for job in jobs]
        # Every job ends before a failure is raised, so that none writes after the workspace's lock is released.
        for future in self.track(futures, title, len(futures)):
            future.exception()
        return [future.result() for future in futures]
