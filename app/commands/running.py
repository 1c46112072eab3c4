"""Commands that run a study."""

from typing import Annotated

import typer

from oddsaudit.commands import options


def run(
    study: options.Study,
    workspace: options.Workspace = None,
    as_of: options.AsOf = None,
    offline: options.Offline = False,
    mirror: options.Mirror = None,
    dry_run: options.DryRun = False,
    dask: options.Dask = None,
    refetch: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="Ask its venue for its prices again.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="With --refetch: only from this day on.")] = None,
    json: options.Json = False,
) -> None:
    """Ingest what is new, analyse it and publish a report."""
    from oddsaudit import api
    from oddsaudit.commands.summary import show_results
    from oddsaudit.commands.terminal import progress

    results = api.run(
        study,
        workspace=workspace,
        as_of=as_of,
        offline=offline,
        mirror=mirror or (),
        dry_run=dry_run,
        dask=dask,
        refetch=refetch or (),
        since=since,
        progress=progress,
    )
    show_results(results, json)


def backfill(
    study: options.Study,
    cycle: Annotated[list[str] | None, typer.Option(help="A cycle of the calendar, such as 2022. Repeatable.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first scheduled day.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last scheduled day.")] = None,
    workspace: options.Workspace = None,
    offline: options.Offline = False,
    mirror: options.Mirror = None,
    dry_run: options.DryRun = False,
    dask: options.Dask = None,
    json: options.Json = False,
) -> None:
    """Audit history: some cycles, a range of dates, or all of a study. It resumes where it was interrupted."""
    from oddsaudit import api
    from oddsaudit.commands.summary import show_results
    from oddsaudit.commands.terminal import progress

    results = api.backfill(
        study,
        cycles=cycle or (),
        start=start,
        end=end,
        workspace=workspace,
        offline=offline,
        mirror=mirror or (),
        dry_run=dry_run,
        dask=dask,
        progress=progress,
    )
    show_results(results, json)


def schedule(
    study: options.Study,
    cron: Annotated[str, typer.Option(help="When to run.")] = "0 4 * * *",
    timezone: Annotated[str, typer.Option(help="The time zone of --cron, such as America/New_York.")] = "UTC",
    port: Annotated[int, typer.Option(help="The loopback port of the Prefect server, if one is started.")] = 4200,
    workspace: options.Workspace = None,
    mirror: options.Mirror = None,
    dask: options.Dask = None,
) -> None:
    """Run a study on a cron under Prefect, until interrupted. Starts a local server unless one is configured."""
    from oddsaudit.flows.scheduling import serve_study

    serve_study(study, workspace, mirror or [], dask, cron, timezone, port)


def demo(workspace: options.Workspace = None, json: options.Json = False) -> None:
    """Run the whole pipeline on a built-in synthetic market, offline."""
    from oddsaudit import api
    from oddsaudit.commands.summary import show_results
    from oddsaudit.commands.terminal import progress

    show_results(api.demo(workspace=workspace, progress=progress), json)
