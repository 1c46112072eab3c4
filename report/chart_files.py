"""Writing a version's charts as files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from oddsaudit.report.audit import Audit, View
from oddsaudit.report.blocks import Figure, Gallery
from oddsaudit.report.charts import CHARTS, Chart, chart_of
from oddsaudit.report.exporting import chart_drafts, file_slug
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.study import Study
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.workspace import move_into_place


def _singly(figure: Figure) -> Iterator[Figure]:
    if isinstance(figure, Gallery):
        for panel in figure.panels:
            yield replace(figure, name=f"{figure.name} {panel.title}", panels=[panel])
    else:
        yield figure


def _charts(audit: Audit, view: View) -> Iterator[tuple[str, Chart]]:
    """Each chart in a view, and the name of its file. Only views other than the lead are named."""
    ending = "".join(f" {own}" for own, lead in zip(view, audit.lead, strict=True) if own != lead)
    for name, draw in CHARTS.items():
        if view == audit.lead or name == "reliability":
            for figure in (one for whole in draw(audit, view) for one in _singly(whole)):
                yield file_slug(figure.name)[:56] + ending, chart_of(audit, view, name, [figure])


def export_charts(database: Path, study: Study, version: str, folder: Path, kind: str) -> list[Path]:
    """The report's charts at its lead, and its reliability diagrams in its other views."""
    with reading(database) as connection:
        audit = Audit(connection, study)
        charts = [named for view in audit.views for named in _charts(audit, view)]
    if not charts:
        raise AuditError(f"Version {version} of '{study.name}' has no scored question yet, so it has no charts.")
    names: list[str] = []
    with chart_drafts(folder) as scratch:
        for title, chart in charts:
            name, copy = f"{file_slug(title)}.{kind}", 1
            while name in names:
                name = f"{file_slug(title)}-{(copy := copy + 1)}.{kind}"
            names.append(name)
            (scratch / name).write_bytes(chart.encoded(kind))
        for name in names:
            move_into_place(scratch / name, folder / name, durable=False)
    return [folder / name for name in names]
