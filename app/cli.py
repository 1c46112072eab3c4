"""The command line: the list of commands, and how a failure is shown."""

import errno
import os
import sys
from typing import Annotated

import typer

from oddsaudit.commands import auditing, drafting, exporting, keeping, matching, running, starting
from oddsaudit.commands.process import prepare_process
from oddsaudit.commands.streams import guard_streams, harmless
from oddsaudit.schemas.errors import AuditError

app = typer.Typer(
    name="oddsaudit", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    *(running.demo, starting.score, drafting.init, running.run, running.backfill, running.schedule),
    *(
        auditing.versions,
        auditing.diff,
        auditing.verify,
        auditing.explain,
        auditing.sql,
        exporting.export,
        keeping.pin,
        keeping.prune,
        matching.match,
    ),
):
    app.command()(command)

INTERRUPTED = 130
MENDS = {
    errno.ENOSPC: "Free some space and run again; nothing published was lost.",
    errno.EDQUOT: "Free some space and run again; nothing published was lost.",
    errno.EROFS: "Give a --workspace that can be written to.",
    errno.EACCES: "Check its permissions, or give another --workspace.",
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"oddsaudit {version('oddsaudit')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Audit prediction markets and forecasters for bias and calibration."""


def main() -> None:
    prepare_process()
    guard_streams()
    try:
        app()
    except Exception as error:
        if isinstance(error, RuntimeError) and str(error) == "Query interrupted":  # what DuckDB makes of Ctrl-C
            sys.exit(INTERRUPTED)
        if os.environ.get("ODDSAUDIT_DEBUG") and not isinstance(error, AuditError | OSError):
            raise
        sys.exit(harmless(_message(error)))


def _message(error: Exception) -> str:
    if isinstance(error, AuditError):
        return f"Error: {error}"
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"Error: {place}{error.strerror or error}. {MENDS.get(error.errno or 0, '')}".strip()
    return f"Unexpected error: {type(error).__name__}: {error}\nSet ODDSAUDIT_DEBUG=1 to see where, and report it."
