"""Commands that decide which versions stay whole."""

import sys
from typing import Annotated

import typer

from oddsaudit.commands import options
from oddsaudit.commands.auditing import NamedVersion, versions_of

DEFAULT_KEEP = 7


def pin(
    study: options.Study,
    version: NamedVersion = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the pin away.")] = False,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Protect a version from pruning. By default, the latest."""
    from oddsaudit.commands.terminal import Terminal

    published, terminal = versions_of(study, workspace), Terminal(json)
    version = published.named(version)  # before waiting for a run, which may move the latest
    with published.workspace.writing():
        if undo:
            was_pinned = version in published.pinned()
            published.unpin(version)
            terminal.say(f"Version {version} {'is no longer' if was_pinned else 'was not'} pinned.")
        else:
            published.pin(published.find(version))
            terminal.say(f"Version {version} is pinned: neither `prune` nor `keep` will touch it.")
    terminal.finish({"study": published.study, "version": version, "pinned": not undo})


def prune(
    study: options.Study,
    keep: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="How many of the newest versions to keep whole, besides the latest and the pinned. "
            f"Default: the study's `keep`, else {DEFAULT_KEEP}.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove without asking.")] = False,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Remove old versions' databases and unused lake files, after showing them. Reports and raw/ stay."""
    from oddsaudit.commands.terminal import Terminal
    from oddsaudit.flows.studies import keep_of
    from oddsaudit.warehouse.pruning import find_surplus, remove

    published, terminal = versions_of(study, workspace), Terminal(json)
    latest = published.find()
    if keep is None:
        keep = keep_of(study, published.manifest(latest)) or DEFAULT_KEEP
    with published.workspace.writing():
        surplus = find_surplus(published, keep)
        paths, size = [*surplus.databases, *surplus.parts], surplus.bytes
        terminal.say("\n".join(map(str, paths)))
        terminal.say(f"Old databases: {len(surplus.databases):,}. Unused parts of the lake: {len(surplus.parts):,}.")
        terminal.say(f"Together they take {size / 1e6:,.1f} MB.")
    agreed = bool(paths) and (yes or (sys.stdin.isatty() and typer.confirm("Remove them?", err=True)))
    if agreed:
        # The lock is not held while a person decides, so only what is still surplus goes.
        with published.workspace.writing():
            remove(published.workspace, surplus & find_surplus(published, keep))
    terminal.say("Removed." if agreed else "Nothing was removed." + " Add --yes to remove them." * bool(paths))
    versions, parts = [path.parent.name for path in surplus.databases], [path.name for path in surplus.parts]
    terminal.finish({"versions": versions, "parts": parts, "bytes": size, "removed": agreed})
