"""`init`: a first study for a file."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from oddsaudit.commands import options
from oddsaudit.schemas.errors import AuditError


def init(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A table of forecasts or prices.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the study.")] = Path("study.toml"),
    encoding: Annotated[str | None, typer.Option(help="A text file's encoding. Default: utf-8.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="A text file's separator.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.")] = None,
    member: Annotated[str | None, typer.Option(help="Which file of a zip, table of a database or JSON array.")] = None,
    lines: Annotated[str | None, typer.Option(metavar="FIRST[,LAST]", help="The table's lines.")] = None,
    json: options.Json = False,
) -> None:
    """Draft a study from FILE's names and values, and show its dry run or the choices that are left to you."""
    from oddsaudit.commands.terminal import Terminal
    from oddsaudit.drafting.writing import write_study
    from oddsaudit.schemas.study import HOW_TO_CHOOSE

    reading = {"encoding": encoding, "delimiter": delimiter, "sheet": sheet, "member": member}
    choices = write_study(file, output, **reading, lines=options.line_range(lines))
    terminal = Terminal(json)
    document: dict[str, Any] = {"study": output.absolute()}
    document["choices"] = [
        {"name": choice.name, "question": choice.question, "candidates": [*map("\n".join, choice.answers())]}
        for choice in choices
    ]
    if choices:
        terminal.say(f"Wrote {output}. It will not run until you settle what the file does not tell:", "bold")
        for choice in choices:
            terminal.say(f"\n{choice.name}: {choice.question}")
            terminal.say("".join(f"    {'; '.join(answer)}\n" for answer in choice.answers()).rstrip())
        terminal.say(f"\n{HOW_TO_CHOOSE} Then try: oddsaudit run {output} --dry-run")
    elif file:
        terminal.say(f"Wrote {output}. This is what it picks.\n")
        document |= _show_dry_run(output, json)
        terminal.say(f"If that is right, publish with: oddsaudit run {output}")
    else:
        terminal.say(f"Wrote {output}. Give it your file and columns, then try: oddsaudit run {output} --dry-run")
    terminal.finish(document)


def _show_dry_run(study: Path, as_json: bool) -> dict[str, Any]:
    from oddsaudit import api
    from oddsaudit.commands.summary import show_results
    from oddsaudit.commands.terminal import progress

    with TemporaryDirectory(prefix="oddsaudit-") as workspace:
        try:
            results = api.run(study, workspace=workspace, offline=True, dry_run=True, progress=progress)
        except AuditError as error:
            raise AuditError(f"{study} is written, but needs an edit before it runs. {error}") from None
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            show_results(results, as_json=False)
    return {"sample": results.sample, "status_counts": results.status_counts}
