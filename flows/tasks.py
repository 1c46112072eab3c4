"""The pipeline's steps as Prefect tasks."""

import logging
import re
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

from prefect import get_client, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.events import emit_event
from prefect.runtime import flow_run
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from oddsaudit.flows.cluster import dask_task_runner
from oddsaudit.flows.events import Event
from oddsaudit.flows.notifying import notifier_of
from oddsaudit.flows.pipeline import audit
from oddsaudit.flows.request import Request
from oddsaudit.flows.results import Results
from oddsaudit.flows.steps import Steps
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError, RefusedError
from oddsaudit.schemas.records import Health
from oddsaudit.schemas.tables import SERIES
from oddsaudit.schemas.units import SIGN_CONVENTION
from oddsaudit.sources.health import described
from oddsaudit.warehouse.workers import THREADS, Job, Result, Workers
from oddsaudit.warehouse.workspace import Workspace

# A task costs the server tens of milliseconds, so thousands of small jobs share a few of them.
MOST_TASKS = 200
SUMMARY_ROWS = 100


def _is_worth_retrying(task: object, run: object, state: State[Any]) -> bool:
    """A site that is down may come back. One that refuses us, or a mistake in the study, will not change."""
    error = state.result(raise_on_failure=False)
    return isinstance(error, FetchError) and not isinstance(error, RefusedError)


# The workspace is the cache, and the steps hand each other frames, which Prefect must neither hash nor store.
step = partial(task, cache_policy=NO_CACHE, persist_result=False)
fetching = partial(step, retries=2, retry_delay_seconds=[5, 30], retry_condition_fn=_is_worth_retrying)


class Tasks(Steps):
    fetch = fetching(name="fetch", task_run_name="fetch {fetcher.name}")(Steps.fetch)
    fetch_prices = fetching(name="fetch prices", task_run_name="fetch prices of {fetcher.name}")(Steps.fetch_prices)
    ingest = step(name="ingest")(Steps.ingest)
    check_health = step(name="check health")(Steps.check_health)
    select_horizons = step(name="select horizons")(Steps.select_horizons)
    apply_rules = step(name="apply rules")(Steps.apply_rules)
    compute_tables = step(name="compute tables")(Steps.compute_tables)
    write_report = step(name="write report")(Steps.write_report)
    publish = step(name="publish")(Steps.publish)
    deliver = step(name="deliver")(Steps.deliver)
    notify = step(name="notify")(Steps.notify)

    def emit(self, event: Event) -> None:
        name = self.study.name
        resource = {"prefect.resource.id": f"oddsaudit.study.{name}", "prefect.resource.name": name}
        emit_event(f"oddsaudit.{event.name}", resource, payload=event.model_dump(exclude={"name"}))

    def say(self, text: str) -> None:
        get_run_logger().info("%s", text)


def _run_jobs(work: Callable[[Workspace, Job], Result], workspace: Workspace, jobs: Sequence[Job]) -> list[Result]:
    get_run_logger().info("Jobs: %d.", len(jobs))
    return [work(workspace, job) for job in jobs]


def _run_share(share: Callable[[], list[Result]]) -> list[Result]:
    """Prefect and Dask both take apart the lists and records among a task's arguments, but not a function."""
    return share()


class TaskWorkers(Workers):
    """Parsing and searching are tasks of their own, which a task runner spreads over threads or a Dask cluster."""

    are_local = False

    def __init__(self, runner: TaskRunner[Any]) -> None:
        super().__init__()
        # Submitted from inside a step, a task would take that step's frames and this very runner to the cluster.
        submit: Callable[..., Any] = runner.submit
        self.submit = partial(copy_context().run, submit)

    def spread(
        self, title: str, work: Callable[[Workspace, Job], Result], workspace: Workspace, jobs: Sequence[Job]
    ) -> list[Result]:
        size, run = -(-len(jobs) // MOST_TASKS) or 1, step(name=title)(_run_share)
        futures = [
            self.submit(run, {"share": partial(_run_jobs, work, workspace, jobs[at : at + size])})
            for at in range(0, len(jobs), size)
        ]
        # Every task ends before a failure is raised, so that none writes after the workspace's lock is released.
        for future in futures:
            future.wait()
        return [result for future in futures for result in future.result()]


class OutOfDateError(AuditError):
    """The run ended, but a source or a copy is out of date. It fails the flow, and keeps the results."""

    def __init__(self, results: Results) -> None:
        done = f"Published {results.version}" if results.version else "A dry run ended"
        behind = [*results.failed_sources, *["its copies"] * bool(results.failed_copies)]
        super().__init__(f"{done}, but out of date: {', '.join(behind)}")
        self.results = results


def audit_as_tasks(request: Request) -> Results:
    """The body of every flow."""
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(_without_traceback)
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(flow_run.id, request.file.study.name)
    threads: TaskRunner[Any] = ThreadPoolTaskRunner(max_workers=THREADS)
    with notifier_of(request).telling_of_failure():
        chosen = dask_task_runner(request.dask, request.workspace) if request.dask else threads
    with chosen as runner:
        results = audit(request, Tasks(request.workspace, request.file.study, TaskWorkers(runner)))
    create_markdown_artifact(_summary(results), description="What the run found")
    if results.failed_sources or results.failed_copies:
        raise OutOfDateError(results)
    return results


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], AuditError | OSError):
        record.exc_info = None
    return True


def _summary(results: Results) -> str:
    def text(value: object) -> str:
        return re.sub(r"([\\`*_<>\[\]|#!&~])", r"\\\1", " ".join(str(value).split()))

    sources = [f"- {text(described(Health(**row)))}" for row in results.sources.to_dicts()]
    if results.version is None:
        return "\n".join(["A dry run: nothing was published.", "", *sources])
    lines = [f"{'Published' if results.published else 'Nothing new since'} version {results.version}.", ""]
    lines += [f"**Out of date: {text(name)}.** {text(why)}\n" for name, why in results.failed_sources.items()]
    lines += [*(f"**{text(problem)}**\n" for problem in results.failed_copies), *sources, ""]
    lines += ["| forecaster | horizon | price | pairs | bias | Brier | verdict |", "|---" * 7 + "|"]
    for row in results.bias.filter(weighting="equal").head(SUMMARY_ROWS).to_dicts():
        labels = " | ".join(text(row[name]) for name in SERIES)
        lines.append(f"| {labels} | {row['n']:,} | {row['bias_pp']:+z.1f} | {row['brier']:.4f} | {row['verdict']} |")
    return "\n".join([*lines, "", SIGN_CONVENTION, "", f"Report: {text(results.report)}"])
