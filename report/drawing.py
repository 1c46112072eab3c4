"""The charts' SVG. It carries classes and no colours, so a style sheet gives it dark mode and print."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from oddsaudit.report import words
from oddsaudit.report.blocks import Mark, Panel, Plot, PlotRow
from oddsaudit.report.words import Row

PANEL_WIDTH, RELIABILITY_HEIGHT, TREND_HEIGHT = 300, 300, 190
LEFT, RIGHT, TOP = 48, 290, 8
ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;"}
UNSAFE = re.compile('[&<>"\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]')  # XML has no way to spell the others
SHAPES = {
    "firm": '<circle r="4.5" class="firm"/>',
    "open": '<circle r="4" class="open"/>',
    "plain": '<path d="M-3 -3h6v6h-6z" class="firm"/>',
    "unranged": '<path d="M-4 -4l8 8m0 -8l-8 8" class="span"/>',
    "runs left": '<path d="M-7 0l8 -4v8z" class="firm"/>',
    "runs right": '<path d="M7 0l-8 -4v8z" class="firm"/>',
    "runs down": '<path d="M0 6l-4 -7h8z" class="firm"/>',
    "runs up": '<path d="M0 -6l-4 7h8z" class="firm"/>',
    "range": '<path d="M-8 0h16" class="span"/>',
    "line": '<path d="M-8 0h16" class="line"/>',
    "diagonal": '<path d="M-6 6L6 -6" class="zero dashed"/>',
    "band": '<path d="M0 -6v12" class="band"/>',
    "curve": '<path d="M-8 4h6v-8h10" class="curve"/>',
}
KEY = {
    "firm": "more than chance",
    "open": "not established",
    "plain": "not judged",
    "range": "95% interval",
    "runs right": "interval runs off the chart",
    "unranged": "too little data for an interval",
}


@dataclass(frozen=True)
class Scale:
    """An axis with round ticks."""

    ticks: list[float]
    places: int

    @classmethod
    def over(cls, rows: Sequence[PlotRow], reference: float | None, least: float | None = None) -> "Scale":
        """It holds every estimate. The vast interval of a tiny sample may run off it, but never stops at the reference.

        With `least`, the lowest value possible, it reaches as far below the reference as above.
        """
        centre = reference or 0
        values = [row.estimate for row in rows] + ([] if reference is None else [reference])
        ends = [(end, row) for row in rows for end in (row.low, row.high) if end is not None and math.isfinite(end)]
        reach = max(
            2 * max(abs(value - centre) for value in values), max((abs(end - centre) for end, _ in ends), default=0) / 4
        )
        if firm := [end for end, row in ends if row.sets_scale]:
            values += firm
        else:
            values += [min(max(end, centre - reach), centre + reach) for end, _ in ends]
        low, high = min(values), max(values)
        if reference is not None:
            far = max(high - centre, centre - low, 1e-3)
            if least is not None:
                low, high = min(low, max(centre - far, least)), centre + far
            low = min(low, centre - far / 8) if any(end < centre for end, _ in ends) else low
            high = max(high, centre + far / 8) if any(end > centre for end, _ in ends) else high
        rough = max(high - low, 1e-3) / 6
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([step * place for place in range(first, last + 1)], max(0, -math.floor(math.log10(step))))

    def share(self, value: float) -> float:
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 1)

    def label(self, tick: float) -> str:
        return words.number(tick, self.places, signed=self.ticks[0] < 0) if tick else "0"


def safe(content: str) -> str:
    """Text for an element or a quoted attribute, in HTML or SVG."""
    return UNSAFE.sub(lambda found: ESCAPES.get(found[0], ""), content)


def text(x: float | str, y: float, content: str, kind: str = "middle") -> str:
    return f'<text x="{x}" y="{y:g}" class="{kind}">{safe(content)}</text>'


def shape(name: str, x: float | str, y: float | str, tip: str = "") -> str:
    told = f' data-tip="{safe(tip)}"' if tip else ""
    return f'<svg x="{x}" y="{y}" overflow="visible"{told}>{SHAPES[name]}</svg>'


def symbol(name: str, colour: str = "ink") -> str:
    return f'<g class="{colour}">{shape(name, 9, 7)}</g>'


def key_of(rows: Sequence[PlotRow], scale: Scale) -> list[tuple[str, str]]:
    """The legend of the marks that these rows use."""
    used = {str(_shape_of(row)) for row in rows}
    for row in rows:
        if row.low is not None and row.high is not None:
            used |= {"range", "runs right" if row.low < scale.ticks[0] or row.high > scale.ticks[-1] else ""}
    if not used & {"firm", "open"}:  # with no verdicts to tell it from, a square needs no key
        used.discard("plain")
    return [(symbol(name), meaning) for name, meaning in KEY.items() if name in used]


def _shape_of(row: PlotRow) -> Mark | str:
    return "unranged" if row.mark != "bar" and (row.low is None or row.high is None) else row.mark


def _upright(y: float, content: str) -> str:
    return f'<g transform="translate(10 {y:g}) rotate(-90)">{text(0, 0, content)}</g>'


def strips(plot: Plot) -> tuple[Scale, str, list[str]]:
    """The scale, its axis, and a strip for each row. Places are percentages, so a strip fits any width."""
    scale = Scale.over(plot.rows, plot.reference, None if plot.rows[0].mark == "bar" else plot.least)

    def x(value: float) -> str:
        return f"{100 * scale.share(value):.1f}%"

    def line(start: str, end: str, kind: str) -> str:
        return f'<line x1="{start}" x2="{end}" y1="50%" y2="50%" class="{kind}"/>'

    zero = "" if (at := plot.reference) is None else f'<line x1="{x(at)}" x2="{x(at)}" y2="100%" class="zero"/>'
    drawn = []
    for row in plot.rows:
        if row.mark == "bar":
            parts = line("0", x(row.estimate), "bar")
        elif row.low is None or row.high is None:
            parts = zero + line("0", "100%", "unknown")
        else:
            parts = zero + line(x(row.low), x(row.high), "span")
            parts += shape("runs left", 0, "50%") * (row.low < scale.ticks[0])
            parts += shape("runs right", "100%", "50%") * (row.high > scale.ticks[-1])
        drawn.append(parts if row.mark == "bar" else parts + shape(_shape_of(row), x(row.estimate), "50%"))
    every = 1 + (len(scale.ticks) > 6)  # so that the labels fit a phone; zero keeps its own
    labelled = scale.ticks[scale.ticks.index(0) % every if 0 in scale.ticks else 0 :: every]
    return scale, "".join(text(x(tick), 12, scale.label(tick)) for tick in labelled), drawn


def trend(lines: Sequence[Sequence[PlotRow]], labels: Sequence[str], scale: Scale, up: str, joined: bool) -> str:
    """Estimates along `labels`, such as horizons or years: `joined` only where all are on the same questions."""
    bottom, pitch = TREND_HEIGHT - 22, (RIGHT - LEFT) / len(labels)
    place = {label: LEFT + pitch * (number + 0.5) for number, label in enumerate(labels)}

    def y(value: float) -> float:
        return round(bottom - (bottom - TOP) * scale.share(value), 1)

    parts = [_upright((TOP + bottom) / 2, up)]
    for tick in scale.ticks:
        parts.append(f'<path d="M{LEFT} {y(tick)}H{RIGHT}" class="{"grid" if tick else "zero"}"/>')
        parts.append(text(LEFT - 4, y(tick) + 4, scale.label(tick), "end"))
    every = math.ceil((6.5 * min(max(map(len, labels)), 18) + 8) / pitch)
    parts += [text(f"{place[label]:.0f}", bottom + 17, words.shortened(label, 18)) for label in labels[::-every]]
    for number, rows in enumerate(lines):
        aside = min(7, pitch / (len(lines) + 1)) * (number - (len(lines) - 1) / 2)
        xs = [round(place[row.label] + aside, 1) for row in rows]
        spans, marks = "", ""
        for x, row in zip(xs, rows, strict=True):
            if row.low is not None and row.high is not None:
                spans += f"M{x} {y(row.low)}V{y(row.high)}"
                marks += shape("runs down", x, bottom) * (row.low < scale.ticks[0])
                marks += shape("runs up", x, TOP) * (row.high > scale.ticks[-1])
            marks += shape(
                _shape_of(row),
                x,
                y(row.estimate),
                f"{row.group}{row.label}: {row.tip}. {row.remark.capitalize()}".rstrip(),
            )
        path = "L".join(f"{x} {y(row.estimate)}" for x, row in zip(xs, rows, strict=True))
        drawn = f'<path d="M{path}" class="line"/>' * joined + f'<path d="{spans}" class="span thin"/>' + marks
        parts.append(f'<g class="{rows[0].colour}" data-who="{rows[0].who}">{drawn}</g>')
    return "".join(parts)


def trend_panel(title: str, rows: Sequence[PlotRow], labels: Sequence[str], scale: Scale, up: str) -> Panel:
    """One forecaster's estimates, not joined."""
    return Panel(title, "", trend([rows], labels, scale, up, joined=False), TREND_HEIGHT, rows[0].who)


def _compact(count: int) -> str:
    return str(count) if count < 10_000 else f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def reliability(bins: Sequence[Row], bands: Sequence[tuple[float, float]], curve: Sequence[Row], colour: str) -> str:
    """The YES rate against the price in each bin that has pairs, over the range that right prices would give."""
    width, bottom = RIGHT - LEFT, RELIABILITY_HEIGHT - 54

    def x(share: float) -> int:
        return round(LEFT + width * share)

    def y(share: float) -> int:
        return round(bottom - (bottom - TOP) * share)

    ticks = [step / 4 for step in range(5)]
    grid = "".join(f"M{LEFT} {y(tick)}H{RIGHT}M{x(tick)} {TOP}V{bottom}" for tick in ticks)
    ranges = "".join(f"M{x(row['mean_p'])} {y(low)}V{y(high)}" for row, (low, high) in zip(bins, bands, strict=True))
    parts = [f'<path d="{grid}" class="grid"/><path d="{ranges}" class="band"/>']
    parts.append(f'<path d="M{LEFT} {bottom}L{RIGHT} {TOP}" class="zero dashed"/>')
    for tick in ticks:
        parts.append(text(x(tick) - 4 * (tick == 1), bottom + 18, f"{100 * tick:.0f}%"))
        parts.append(text(LEFT - 7, y(tick) + 4, f"{100 * tick:.0f}%", "end"))
    parts += [_upright((TOP + bottom) / 2, "How often it happened"), text(x(0.5), bottom + 33, "The chance given")]
    if curve:
        corners = dict.fromkeys(f"{x(step[end])} {y(step['yes_rate'])}" for step in curve for end in ("p_lo", "p_hi"))
        parts.append(f'<path d="M{"L".join(corners)}" class="curve"/>')
    for row, (low, high) in zip(bins, bands, strict=True):
        tip = (
            f"{words.counted(row['n'], 'forecast')} averaging {words.percent(row['mean_p'], 0)}: "
            f"{words.percent(row['yes_rate'], 0)} happened. "
            f"Right prices would give {100 * low:.0f} to {100 * high:.0f}%."
        )
        parts.append(shape("plain", x(row["mean_p"]), y(row["yes_rate"]), tip))
    if all(width * (row["bin_hi"] - row["bin_lo"]) >= 5.5 * len(_compact(row["n"])) + 1 for row in bins):
        parts.append(text(LEFT - 4, bottom + 49, "Forecasts", "end small"))
        parts += [text(x((b["bin_lo"] + b["bin_hi"]) / 2), bottom + 49, _compact(b["n"]), "middle small") for b in bins]
    return f'<g class="{colour}">{"".join(parts)}</g>'
