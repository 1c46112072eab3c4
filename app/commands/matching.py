"""The `match` command."""

from pathlib import Path
from typing import Annotated

import typer

from oddsaudit.commands import options


def match(
    study: options.Study,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: the study's `matches`.")] = None,
    similarity: Annotated[int, typer.Option(min=0, max=100, help="How alike the wording must be.")] = 70,
    days: Annotated[int, typer.Option(min=0, help="How far apart the scheduled days may be.")] = 14,
    workspace: options.Workspace = None,
    offline: options.Offline = False,
    mirror: options.Mirror = None,
    json: options.Json = False,
) -> None:
    """Propose which questions of different venues are the same, in a table for a person to confirm."""
    from oddsaudit.commands.terminal import Terminal, progress
    from oddsaudit.flows.proposing import add_proposals
    from oddsaudit.flows.request import Request
    from oddsaudit.flows.studies import CONFIGS, load_study
    from oddsaudit.warehouse.workers import Workers
    from oddsaudit.warehouse.workspace import Workspace

    file, terminal = load_study(study), Terminal(json)
    folder = Path.cwd() if file.folder.is_relative_to(CONFIGS) else file.folder
    output = output or folder / (file.study.matches or "matches.csv")
    request = Request(file, Workspace.at(workspace), offline=offline, mirrors=mirror or ())
    new = add_proposals(request, output, similarity, days, Workers(progress))
    terminal.frame(new.select("similarity", "opposite", "title_a", "title_b"), most=10)
    terminal.say(f"New proposals in {output}: {len(new):,}.")
    terminal.say(
        "Read both venues' rules, check `opposite`, and write yes under `confirmed`. No other row is compared."
    )
    if not file.study.matches:
        terminal.say(f'Then add this above the study\'s sources: matches = "{output.name}"')
    terminal.finish({"matches": output, "proposed": new})
