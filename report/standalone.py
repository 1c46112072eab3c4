"""Charts as SVG that needs no page: with their own styles, title, axes and legend, and no caption."""

import textwrap
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from oddsaudit.report import words
from oddsaudit.report.blocks import Figure, Gallery, Plot
from oddsaudit.report.drawing import PANEL_WIDTH, key_of, strips, text

MARGIN, LINE, ROW, LETTER = 20, 16, 24, 6.4
PLOT_WIDTH, STRIP_LEFT, STRIP_WIDTH = 960, 280, 310
ZOOM, COLUMNS = 1.3, 3


@cache
def asset(name: str) -> str:
    return (files("oddsaudit.report") / "templates" / name).read_text(encoding="utf-8")


class _Sheet:
    """A drawing that grows downwards."""

    def __init__(self, width: int) -> None:
        self.width, self.y = width, float(MARGIN)
        self.parts: list[str] = []

    def write(self, content: str, kind: str = "start") -> None:
        letter, line = (9, 21) if kind == "title" else (LETTER, LINE)
        for part in textwrap.wrap(content, int((self.width - 2 * MARGIN) / letter)):
            self.y += line
            self.parts.append(text(MARGIN, self.y - 4, part, kind))
        self.y += 4

    def strip(self, drawing: str, colour: str = "") -> None:
        place = f'x="{STRIP_LEFT}" y="{self.y:g}" width="{STRIP_WIDTH}" height="{ROW}"'
        self.parts.append(f'<svg {place} overflow="visible" class="{colour}">{drawing}</svg>')
        self.y += ROW

    def legend(self, entries: Sequence[tuple[str, str]]) -> None:
        x, self.y = MARGIN, self.y + 8
        for symbol, meaning in entries:
            length = round(36 + 5.6 * len(meaning))
            if x > MARGIN and x + length > self.width:
                x, self.y = MARGIN, self.y + LINE
            self.parts.append(f'<g transform="translate({x} {self.y:g})">{symbol}{text(23, 11, meaning, "start")}</g>')
            x += length
        self.y += LINE + 8

    def plot(self, plot: Plot) -> None:
        (scale, axis, drawn), group = strips(plot), ""
        self.y += LINE
        self.parts.append(text(STRIP_LEFT, self.y - 4, f"← {plot.ends[0]}", "start"))
        self.parts.append(text(STRIP_LEFT + STRIP_WIDTH, self.y - 4, f"{plot.ends[1]} →", "end"))
        self.parts.append(text(STRIP_LEFT - 30, self.y + 12, plot.ends[2], "end"))
        self.strip(axis)
        for row, strip in zip(plot.rows, drawn, strict=True):
            if row.group != group:
                self.parts.append(text(MARGIN, self.y + 16, words.shortened(group := row.group, 130), "strong"))
                self.y += ROW
            self.parts.append(text(MARGIN, self.y + 16, words.shortened(row.label, 40), "label"))
            self.parts.append(text(STRIP_LEFT + STRIP_WIDTH + 66, self.y + 16, row.value, "label end"))
            self.parts.append(text(STRIP_LEFT + STRIP_WIDTH + 80, self.y + 16, row.remark, "start"))
            self.strip(strip, row.colour)
        self.legend(key_of(plot.rows, scale))

    def gallery(self, gallery: Gallery) -> None:
        for first in range(0, len(gallery.panels), COLUMNS):
            panels = gallery.panels[first : first + COLUMNS]
            for column, panel in enumerate(panels):
                x = MARGIN + column * round(PANEL_WIDTH * ZOOM + MARGIN)
                self.parts.append(text(x, self.y + 14, words.shortened(panel.title, 56), "strong"))
                self.parts.append(text(x, self.y + 29, panel.subtitle, "start"))
                self.parts.append(f'<g transform="translate({x} {self.y + 36:g}) scale({ZOOM})">{panel.drawing}</g>')
            self.y += 42 + max(panel.height for panel in panels) * ZOOM
        self.legend(gallery.legend)


def _width(figure: Figure) -> int:
    if isinstance(figure, Plot):
        return PLOT_WIDTH
    return MARGIN + min(len(figure.panels), COLUMNS) * round(PANEL_WIDTH * ZOOM + MARGIN)


def picture(figures: Sequence[Figure], subtitle: str) -> str:
    """One SVG of the figures, each below the last."""
    sheet = _Sheet(max(map(_width, figures)))
    for figure in figures:
        sheet.write(figure.title, "title")
        sheet.write(subtitle)
        if isinstance(figure, Plot):
            sheet.plot(figure)
        else:
            sheet.gallery(figure)
    size = f'width="{sheet.width}" height="{sheet.y:.0f}" viewBox="0 0 {sheet.width} {sheet.y:.0f}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} class="oa" role="img"><style>{asset("chart.css")}</style>'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(sheet.parts)}</svg>\n'
    )
