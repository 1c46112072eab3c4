"""The pipeline as a Prefect flow, in which every step is a tracked task."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
from prefect import flow, get_client, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings
from prefect.task_runners import ThreadPoolTaskRunner

from oddsaudit.flows.cluster import SPREAD_STEPS, task_runner
from oddsaudit.flows.pipeline import Request, Results, run_study
from oddsaudit.schemas.addresses import without_credentials
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.tables import SERIES
from oddsaudit.schemas.units import SIGN_CONVENTION
from oddsaudit.warehouse.steps import WORKERS, Arguments, Job, Progress, Result, Steps
from oddsaudit.warehouse.workspace import Workspace

# A task costs the server tens of milliseconds, so thousands of small jobs share a few of them.
MOST_TASKS = 200
SUMMARY_ROWS = 100


def _run_jobs(step: Callable[[Workspace, Job], Result], workspace: Workspace, jobs: Sequence[Job]) -> list[Result]:
    return [step(workspace, job) for job in jobs]


def _perform(work: Callable[[], Result]) -> Result:
    return work()


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], AuditError | OSError):
        record.exc_info = None
    return True


def _as_task(title: str, function: Callable[..., Any]) -> Any:
    return task(name=title, cache_policy=NO_CACHE, persist_result=False)(function)


class _SourcesFailedError(AuditError):
    pass


class TrackedSteps(Steps):
    def __init__(self, progress: Progress | None, on_cluster: bool) -> None:
        super().__init__(progress)
        self.on_cluster = on_cluster

    def map(
        self, title: str, step: Callable[[Workspace, Job], Result], workspace: Workspace, jobs: Sequence[Job]
    ) -> list[Result]:
        if self.on_cluster and step not in SPREAD_STEPS:
            return self.call(title, Steps().map, title, step, workspace, jobs) if jobs else []
        size = -(-len(jobs) // MOST_TASKS) or 1
        tracked = _as_task(title, _perform)
        # Prefect searches a task's arguments for futures, but does not look inside a partial.
        shares = [partial(_run_jobs, step, workspace, jobs[at : at + size]) for at in range(0, len(jobs), size)]
        futures = [tracked.submit(share) for share in shares]
        # Every task ends before a failure is raised, so that none writes after the workspace's lock is released.
        for future in self.track(futures, title, len(futures)):
            future.wait()
        return [result for future in futures for result in future.result()]

    def call(
        self, title: str, step: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        work = partial(Steps.call, self, title, step, *args, **kwargs)
        result: Result = _as_task(title, _perform)(work)
        return result


def server_url() -> str | None:
    return get_current_settings().api.url or None


def require_server() -> None:
    with get_client(sync_client=True) as client:
        if (problem := client.api_healthcheck()) is not None:
            cause = (
                f"it answered {problem.response.status_code}" if isinstance(problem, httpx.HTTPStatusError) else problem
            )
            raise AuditError(
                without_credentials(f"The Prefect server at {client.api_url} cannot be reached ({cause}). ")
                + "Start it or, to run without one, unset PREFECT_API_URL where `prefect config view` says it is set."
            )


def run_tracked(request: Request, progress: Progress | None) -> Results:
    """Run a study as a flow run on the configured server."""
    require_server()
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_without_traceback)
    runner: Any = ThreadPoolTaskRunner(max_workers=WORKERS)
    if request.dask:
        runner = task_runner(request.dask, request.workspace)
    outcome: list[Results] = []

    # The request is closed over: as a parameter, it would be stored on the server with any credential in it.
    @flow(name="oddsaudit-run", flow_run_name=request.file.study.name, task_runner=runner, persist_result=False)
    def run() -> None:
        outcome.append(run_study(request, TrackedSteps(progress, on_cluster=bool(request.dask))))
        create_markdown_artifact(_summary(outcome[0]), description="What the run found")
        if failed := outcome[0].failed_sources:
            raise _SourcesFailedError(f"Published, but out of date: {', '.join(failed)}")

    with suppress(_SourcesFailedError):  # the flow run has failed; the caller learns of it from the results
        run()
    return outcome[0]


def _summary(results: Results) -> str:
    def text(value: object) -> str:
        return re.sub(r"([\\`*_<>\[\]|#!&~])", r"\\\1", " ".join(str(value).split()))

    if results.version is None:
        return "A dry run: nothing was published."
    lines = [f"{'Published' if results.published else 'Nothing new since'} version {results.version}.", ""]
    lines += [f"**Out of date: {text(name)}.** {text(why)}\n" for name, why in results.failed_sources.items()]
    lines += ["| forecaster | horizon | price | pairs | bias | Brier | verdict |", "|---" * 7 + "|"]
    for row in results.bias.filter(weighting="equal").head(SUMMARY_ROWS).to_dicts():
        labels = " | ".join(text(row[name]) for name in SERIES)
        lines.append(f"| {labels} | {row['n']:,} | {row['bias_pp']:+z.1f} | {row['brier']:.4f} | {row['verdict']} |")
    return "\n".join([*lines, "", SIGN_CONVENTION, "", f"Report: {text(results.report)}"])
