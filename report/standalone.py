"""The report's charts as SVG files that need no page: each has its own styles, title, axes and legend."""

import textwrap
from collections.abc import Iterator

from oddsaudit.report import words
from oddsaudit.report.blocks import Gallery, IntervalPlot, Panel
from oddsaudit.report.drawing import PANEL_WIDTH, strips, text
from oddsaudit.report.page import style_sheet

MARGIN, LINE, ROW = 20, 15, 22
PLOT_WIDTH, STRIP_LEFT, STRIP_WIDTH = 960, 250, 320
ZOOM = 1.4


class _Sheet:
    """A drawing that grows downwards."""

    def __init__(self, width: int) -> None:
        self.width, self.y = width, float(MARGIN)
        self.parts: list[str] = []

    def write(self, content: str, kind: str = "start") -> None:
        letter, line = (9, 21) if kind == "title" else (5.7, LINE)
        for part in textwrap.wrap(content, int((self.width - 2 * MARGIN) / letter)):
            self.y += line
            self.parts.append(text(MARGIN, self.y - 4, part, kind))
        self.y += 4

    def strip(self, drawing: str) -> None:
        place = f'x="{STRIP_LEFT}" y="{self.y:g}" width="{STRIP_WIDTH}" height="{ROW}"'
        self.parts.append(f'<svg {place} overflow="visible">{drawing}</svg>')
        self.y += ROW

    def finished(self) -> str:
        height = round(self.y + MARGIN)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width}" height="{height}" '
            f'viewBox="0 0 {self.width} {height}" class="chart"><style>{style_sheet("chart")}</style>'
            f'<rect width="100%" height="100%" fill="#fff"/>{"".join(self.parts)}</svg>\n'
        )


def pictures(chart: IntervalPlot | Gallery, credit: str) -> Iterator[tuple[str, str]]:
    """The name and the SVG of an interval plot, or of each panel of a gallery."""
    if isinstance(chart, IntervalPlot):
        yield chart.name, _plot(chart, credit)
    else:
        for panel in chart.panels:
            yield f"{chart.name} {panel.title}", _panel(chart, panel, credit)


def _plot(plot: IntervalPlot, credit: str) -> str:
    sheet, (axis, drawn), group = _Sheet(PLOT_WIDTH), strips(plot), ""
    sheet.write(plot.title, "title")
    sheet.y += LINE
    sheet.parts.append(text(STRIP_LEFT + STRIP_WIDTH / 2, sheet.y - 2, plot.axis_label))
    sheet.strip(axis)
    for row, strip in zip(plot.rows, drawn, strict=True):
        if row.group != group:
            sheet.parts.append(text(MARGIN, sheet.y + 16, words.shortened(group := row.group, 120), "strong"))
            sheet.y += ROW
        cells = {MARGIN: words.shortened(row.label, 36), 590: row.text, 770: row.verdict}
        sheet.parts += [text(x, sheet.y + 15, content, "label") for x, content in cells.items()]
        sheet.parts.append(text(PLOT_WIDTH - MARGIN, sheet.y + 15, f"n={row.sample}", "end"))
        sheet.strip(strip)
    sheet.y += 10
    for line in (plot.caption, credit):
        sheet.write(line)
    return sheet.finished()


def _panel(gallery: Gallery, panel: Panel, credit: str) -> str:
    sheet = _Sheet(round(PANEL_WIDTH * ZOOM) + 2 * MARGIN)
    sheet.write(f"{gallery.title}: {panel.title}", "title")
    sheet.write(panel.subtitle)
    sheet.parts.append(f'<g transform="translate({MARGIN} {sheet.y:g}) scale({ZOOM})">{panel.drawing}</g>')
    sheet.y += panel.height * ZOOM + 6
    for line in filter(None, (panel.note, gallery.caption, credit)):
        sheet.write(line)
    return sheet.finished()
