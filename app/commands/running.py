"""Commands that run a study."""

from oddsaudit.commands import options


def run(
    study: options.Study,
    workspace: options.Workspace = None,
    as_of: options.AsOf = None,
    offline: options.Offline = False,
    mirror: options.Mirror = None,
    dry_run: options.DryRun = False,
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
        progress=progress,
    )
    show_results(results, json)


def demo(workspace: options.Workspace = None, json: options.Json = False) -> None:
    """Run the whole pipeline on a built-in synthetic market, offline."""
    from oddsaudit import api
    from oddsaudit.commands.summary import show_results
    from oddsaudit.commands.terminal import progress

    show_results(api.demo(workspace=workspace, progress=progress), json)
