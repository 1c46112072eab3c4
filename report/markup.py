"""Blocks as HTML. Every function takes plain text and escapes it, except where an argument is named `html`."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from oddsaudit.report import drawing
from oddsaudit.report.blocks import Block, Fold, Gallery, Heading, Items, Plot, PlotRow, Table
from oddsaudit.report.drawing import safe

OPEN_PANELS = 6
NO_ROOM = "The page has no room for the rest of this section. The results’ tables have it all."


def tag(name: str, html: str, kind: str = "", **data: str) -> str:
    """An element with a class and `data-` attributes, each left out if empty."""
    attributes = f' class="{kind}"' if kind else ""
    attributes += "".join(f' data-{key}="{safe(value)}"' for key, value in data.items() if value)
    return f"<{name}{attributes}>{html}</{name}>"


def paragraph(text: str, kind: str = "") -> str:
    return tag("p", safe(text), kind) if text else ""


def fold(summary: str, html: str) -> str:
    return f"<details><summary>{safe(summary)}</summary>{html}</details>"


def blocks(some: Iterable[Block], room: float = math.inf) -> str:
    """Any block that would take the whole past `room` bytes is left out, and the page says so."""
    kept, is_cut = [], False
    for html in map(_block, some):
        if (size := len(html.encode())) <= room:
            kept.append(html)
            room -= size
        else:
            is_cut = True
    return "\n".join(kept) + paragraph(NO_ROOM * is_cut, "aside")


def _block(block: Block) -> str:
    match block:
        case str():
            return paragraph(block)
        case Heading():
            return tag("h3", safe(block.text))
        case Items():
            return tag("ul", "".join(tag("li", safe(line)) for line in block.lines))
        case Table():
            return _table(block) if block.rows else ""
        case Plot():
            return _figure(block.title, plot(block), block.caption)
        case Gallery():
            return _figure(block.title, _gallery(block), block.caption)
        case Fold():
            return fold(block.summary, blocks(block.blocks))


def _table(table: Table) -> str:
    header = "".join(f'<th scope="col">{safe(name)}</th>' for name in table.header)
    rows = "".join(
        tag("tr", f'<th scope="row">{safe(first)}' + "".join(f"<td>{safe(cell)}" for cell in rest), who=who)
        for (first, *rest), who in zip(table.rows, table.who or [""] * len(table.rows), strict=True)
    )
    whole = tag("table", f"<thead><tr>{header}</thead><tbody>{rows}</tbody>", f"labels-{table.labels}")
    return f'<div class="scroll" tabindex="0">{whole}</div>{paragraph(table.note, "aside")}'


def _figure(title: str, html: str, caption: str) -> str:
    return tag("figure", tag("h3", safe(title)) + html + (tag("figcaption", safe(caption)) if caption else ""))


def legend(entries: Sequence[tuple[str, str]]) -> str:
    """Each entry is a symbol in SVG, and its meaning."""
    keys = (f'<span><svg class="oa" aria-hidden="true">{mark}</svg>{safe(meaning)}</span>' for mark, meaning in entries)
    return tag("p", " ".join(keys), "legend") if entries else ""


def _row(row: PlotRow, strip: str) -> str:
    cells = (
        f'<span class="name">{safe(row.label)}</span><svg class="oa {row.colour}" aria-hidden="true">{strip}</svg>'
        f"<b>{safe(row.value)}</b>{tag('small', safe(row.remark)) if row.remark else ''}"
    )
    return tag("div", cells, "row", who=row.who, tip=row.tip)


def plot(block: Plot, is_small: bool = False) -> str:
    scale, ticks, strips = drawing.strips(block)
    is_bars = block.rows[0].mark == "bar"

    def rows(start: int, stop: int | None) -> str:
        drawn = list(zip(block.rows, strips, strict=True))[start:stop]
        return "".join(
            tag("div", (tag("h4", safe(group)) if group else "") + "".join(_row(*one) for one in own), "group")
            for group, own in groupby(drawn, lambda one: one[0].group)
        )

    # A fold that would hide a row or two is not worth its own line.
    shown = block.open_rows if 0 < block.open_rows < len(block.rows) - 2 else len(block.rows)
    html = rows(0, shown) + (fold(f"{len(block.rows) - shown} more", rows(shown, None)) if block.rows[shown:] else "")
    if is_bars:
        return tag("div", html, "plot bars")
    ends = "".join(tag("span", safe(end)) for end in (f"← {block.ends[0]}", f"{block.ends[1]} →"))
    axis = tag("div", ends, "ends") + ("" if is_small else f'<svg class="oa" aria-hidden="true">{ticks}</svg>')
    html = tag("div", tag("i", block.ends[2]) * (not is_small) + tag("div", axis), "row axis") + html
    if is_small:
        return tag("div", html, "plot small")
    return f'<div class="plot" tabindex="0">{html}</div>{legend(drawing.key_of(block.rows, scale))}'


def _gallery(gallery: Gallery) -> str:
    panels = [
        tag(
            "div",
            f"<h4>{safe(panel.title)} <small>{safe(panel.subtitle)}</small></h4>"
            f'<svg class="oa" viewBox="0 0 {drawing.PANEL_WIDTH} {panel.height}" tabindex="0" role="img" '
            f'aria-label="{safe(gallery.title)}: {safe(panel.title)}">{panel.drawing}</svg>',
            "panel",
            who=panel.who,
        )
        for panel in gallery.panels
    ]
    shown, rest = (tag("div", "".join(some), "gallery") for some in (panels[:OPEN_PANELS], panels[OPEN_PANELS:]))
    return (
        shown + legend(gallery.legend) + (fold(f"{len(panels) - OPEN_PANELS} more", rest) * bool(panels[OPEN_PANELS:]))
    )
