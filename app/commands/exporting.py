"""The command that writes a version's tables and charts as files."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from oddsaudit.commands import options
from oddsaudit.commands.auditing import versions_of

What = Annotated[
    str, typer.Argument(metavar="TABLE", help="A table of the results, such as ledger; quotes; or charts.")
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        "-f",
        metavar="FORMAT",
        help="csv, parquet or xlsx; for charts, svg or png. Default: the output's suffix, else csv or svg.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="PATH",
        help="The file, or for charts the folder. Default: STUDY-TABLE.FORMAT or STUDY-charts, here.",
    ),
]


def export(
    study: options.Study,
    what: What = "bias",
    file_format: Format = None,
    output: Output = None,
    version: options.Version = None,
    workspace: options.Workspace = None,
    json: options.Json = False,
) -> None:
    """Write a table as CSV, Parquet or Excel, or the charts as SVG or PNG."""
    from oddsaudit.commands.terminal import Terminal, progress
    from oddsaudit.flows.opening import add_views_for
    from oddsaudit.flows.overwrites import refuse_to_write_an_input
    from oddsaudit.flows.studies import outline_of
    from oddsaudit.report import exporting
    from oddsaudit.transforms.display import counted
    from oddsaudit.warehouse.versions import DATABASE
    from oddsaudit.warehouse.workers import Workers

    published, terminal = versions_of(study, workspace), Terminal(json)
    version = published.find(version)
    database = published.folder / version / DATABASE
    target, kind = exporting.choose_target(published.workspace, published.study, what, file_format, output)
    written = target / f"chart.{kind}" if what == exporting.CHARTS else target
    latest = published.latest() or version
    refuse_to_write_an_input(written, study, published.manifest(latest if published.holds(latest) else version))
    document: dict[str, object] = {"study": published.study, "version": version, "format": kind, "output": target}
    if what == exporting.CHARTS:
        from oddsaudit.report.chart_files import export_charts

        files = export_charts(database, outline_of(published.manifest(version)), version, target, kind)
        terminal.say(f"Wrote {counted(len(files), 'chart')} of version {version} to {target}")
        terminal.finish(document | {"files": files})
    else:
        add_views = partial(add_views_for, what, published, version, Workers(progress))
        rows = exporting.export_table(database, what, target, kind, add_views)
        terminal.say(f"Wrote {counted(rows, 'row')} of {what}, version {version}, to {target}")
        terminal.finish(document | {"files": [target], "table": what, "rows": rows})
