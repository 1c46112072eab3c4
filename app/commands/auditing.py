"""Commands that look at what a study has published."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddsaudit.commands import options

if TYPE_CHECKING:
    from oddsaudit.warehouse.versions import Versions

NamedVersion = Annotated[str | None, typer.Argument(help="A version's name, or its start.", show_default=False)]


def versions_of(study: str, workspace: Path | None) -> "Versions":
    from oddsaudit.flows.history import versions_of

    return versions_of(study, workspace)


def versions(study: options.Study, workspace: options.Workspace = None, json: options.Json = False) -> None:
    """List a study's reports with their headline figures."""
    from oddsaudit import api
    from oddsaudit.commands.records import show_versions
    from oddsaudit.flows.studies import study_name

    show_versions(study_name(study), api.versions(study, workspace=workspace), json)


def diff(
    study: options.Study,
    before: NamedVersion = None,
    after: NamedVersion = None,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Say what moved between two versions, and why. By default, the last two."""
    from oddsaudit import api
    from oddsaudit.commands.records import show_difference

    show_difference(api.diff(study, before, after, workspace=workspace), json)


def verify(
    study: options.Study, version: NamedVersion = None, workspace: options.Workspace = None, json: options.Json = False
) -> None:
    """Rebuild a version from the raw archive alone, and compare. Exits 1 if it differs.

    A version of another release fails only if its files or inputs are damaged.
    """
    from oddsaudit.commands.records import show_verification
    from oddsaudit.commands.terminal import progress
    from oddsaudit.flows.reviewing import recompute, verify_version
    from oddsaudit.warehouse.drafts import is_of_this_release
    from oddsaudit.warehouse.workers import Workers

    published, workers = versions_of(study, workspace), Workers(progress)
    version = published.find(version)
    manifest, problems = published.manifest(version), verify_version(published, version, workers)
    recomputed = None if problems or is_of_this_release(manifest) else recompute(published, version, workers)
    show_verification(version, manifest.software["oddsaudit"], problems, recomputed, json)
    raise typer.Exit(bool(problems))


def explain(
    study: options.Study,
    question: Annotated[str, typer.Argument(help="A question's id, or words of its title.")],
    version: options.Version = None,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Show how a question came by its prices, its outcome and its statuses."""
    from oddsaudit import api
    from oddsaudit.commands.records import show_explanations
    from oddsaudit.commands.terminal import progress

    show_explanations(api.explain(study, question, version=version, workspace=workspace, progress=progress), json)


def sql(
    study: options.Study,
    query: Annotated[str | None, typer.Argument(help="Without one, queries are read from standard input.")] = None,
    version: options.Version = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="The most rows to print. Default: 1,000; all with --json.")
    ] = None,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Query a version, read-only. The views `quotes` and `resolutions` hold the lake's full history."""
    from oddsaudit.commands.querying import converse, show_answer
    from oddsaudit.commands.terminal import progress
    from oddsaudit.flows.reviewing import querying
    from oddsaudit.warehouse.workers import Workers

    published = versions_of(study, workspace)
    if query is None and not sys.stdin.isatty():
        query = sys.stdin.read().strip() or "SHOW TABLES"
    with querying(published, published.find(version), query, Workers(progress)) as connection:
        if query is None:
            converse(connection, limit)
        else:
            show_answer(connection, query, limit, json)
