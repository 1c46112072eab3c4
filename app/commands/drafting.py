"""`init`: a first study for a file."""

from pathlib import Path
from typing import Annotated

import typer

from oddsaudit.commands import options


def init(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A table whose columns to fill in.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the study.")] = Path("study.toml"),
    encoding: Annotated[str, typer.Option(help="A text file's encoding.")] = "utf-8",
    json: options.Json = False,
) -> None:
    """Write a commented study, with FILE's columns filled in."""
    from oddsaudit.commands.scaffold import write_study
    from oddsaudit.commands.terminal import Terminal

    write_study(file, output, encoding)
    terminal = Terminal(json)
    terminal.say(f"Wrote {output}. Check its columns and times, then try: oddsaudit run {output} --dry-run")
    terminal.finish({"study": output.absolute()})
