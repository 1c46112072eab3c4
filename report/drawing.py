"""The charts' SVG. It carries classes and no colours, so a style sheet gives it dark mode and print."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from oddsaudit.report import words
from oddsaudit.report.blocks import IntervalPlot, PlotRow
from oddsaudit.report.words import Row
from oddsaudit.schemas.verdicts import FEWEST_EVENTS

PANEL_WIDTH, RELIABILITY_HEIGHT, TREND_HEIGHT = 300, 338, 196
LEFT, RIGHT, TOP = 46, 288, 8
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Scale:
    """An axis with round ticks."""

    ticks: list[float]
    places: int

    @classmethod
    def over(cls, rows: Iterable[PlotRow]) -> "Scale":
        """It holds zero and every estimate. The vast interval of a tiny sample may run off it."""
        values = [0.0]
        for row in rows:
            values += [row.estimate, row.low or 0, row.high or 0] if row.sets_scale else [row.estimate]
        low, high = min(values), max(values)
        rough = max(high - low, 1e-3) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        return cls([step * place for place in range(first, last + 1)], max(0, -math.floor(math.log10(step))))

    def share(self, value: float) -> float:
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 1)

    def label(self, tick: float) -> str:
        return words.number(tick, self.places, signed=self.ticks[0] < 0) if tick else "0"

    def span_class(self, low: float, high: float) -> str:
        return "span cut" if low < self.ticks[0] or high > self.ticks[-1] else "span"


def text(x: float | str, y: float, content: str, kind: str = "middle") -> str:
    return f'<text x="{x}" y="{y:g}" class="{kind}">{escape(NOT_XML.sub("", content))}</text>'


def _upright(y: float, content: str) -> str:
    return f'<g transform="translate(11 {y:g}) rotate(-90)">{text(0, 0, content)}</g>'


def _dot(x: float | str, y: float | str, is_clear: bool) -> str:
    return f'<circle cx="{x}" cy="{y}" r="3.5" class="{"dot clear" if is_clear else "dot"}"/>'


def strips(plot: IntervalPlot) -> tuple[Markup, list[Markup]]:
    """The axis, and a strip for each row. Places are percentages, so a strip fits any width at one text size."""
    scale = Scale.over(plot.rows)

    def x(value: float) -> str:
        return f"{100 * scale.share(value):.1f}%"

    grid = "".join(
        f'<line x1="{x(tick)}" x2="{x(tick)}" y2="100%" class="{"grid" if tick else "zero"}"/>' for tick in scale.ticks
    )
    drawn = []
    for row in plot.rows:
        span = ""
        if row.low is not None and row.high is not None:
            kind = scale.span_class(row.low, row.high)
            span = f'<line x1="{x(row.low)}" x2="{x(row.high)}" y1="50%" y2="50%" class="{kind}"/>'
        drawn.append(Markup(grid + span + _dot(x(row.estimate), "50%", row.is_clear)))
    return Markup("".join(text(x(tick), 14, scale.label(tick)) for tick in scale.ticks)), drawn


def trend(rows: Sequence[PlotRow], labels: Sequence[str], scale: Scale, across: str, up: str) -> Markup:
    """Estimates with their intervals along `labels`, such as the horizons or the years."""
    bottom, pitch = TREND_HEIGHT - 50, (RIGHT - LEFT) / len(labels)
    place = {label: round(LEFT + pitch * (number + 0.5), 1) for number, label in enumerate(labels)}

    def y(value: float) -> float:
        return round(bottom - (bottom - TOP) * scale.share(value), 1)

    parts = [_upright((TOP + bottom) / 2, up), text((LEFT + RIGHT) / 2, TREND_HEIGHT - 4, across)]
    for tick in scale.ticks:
        parts.append(f'<path d="M{LEFT} {y(tick)}H{RIGHT}" class="{"grid" if tick else "zero"}"/>')
        parts.append(text(LEFT - 4, y(tick) + 4, scale.label(tick), "end"))
    every = math.ceil((6.5 * max(map(len, labels)) + 6) / pitch)
    parts += [text(place[label], bottom + 15, label) for label in labels[every // 2 :: every] or labels[:1]]
    for row in rows:
        if row.low is not None and row.high is not None:
            kind = scale.span_class(row.low, row.high)
            parts.append(f'<path d="M{place[row.label]} {y(row.low)}V{y(row.high)}" class="{kind}"/>')
        parts.append(_dot(place[row.label], y(row.estimate), row.is_clear))
        if pitch >= 5.5 * max(len(one.sample) + 3 for one in rows):
            parts.append(text(place[row.label], bottom + 28, f"n={row.sample}", "middle small"))
    return Markup("".join(parts))


def _compact(count: int) -> str:
    return str(count) if count < 10_000 else f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def counts_fit(bins: Sequence[Row]) -> bool:
    return all((RIGHT - LEFT) * (row["bin_hi"] - row["bin_lo"]) >= 5.5 * len(_compact(row["n"])) + 1 for row in bins)


def reliability(bins: Sequence[Row], curve: Sequence[Row] = ()) -> Markup:
    """The YES rate against the price in each bin, the isotonic curve, and below them each bin's count."""
    side = RIGHT - LEFT
    bottom, floor = TOP + side, RELIABILITY_HEIGHT - 14

    def x(share: float) -> float:
        return round(LEFT + side * share, 1)

    def y(share: float) -> float:
        return round(bottom - side * share, 1)

    ticks = [step / 5 for step in range(6)]
    grid = "".join(f"M{LEFT} {y(tick)}H{RIGHT}M{x(tick)} {TOP}V{bottom}" for tick in ticks)
    parts = [f'<path d="{grid}" class="grid"/><path d="M{LEFT} {bottom}L{RIGHT} {TOP}" class="zero dashed"/>']
    for tick in ticks:
        parts += [
            text(x(tick), bottom + 15, f"{100 * tick:.0f}"),
            text(LEFT - 6, y(tick) + 4, f"{100 * tick:.0f}", "end"),
        ]
    parts += [_upright(TOP + side / 2, "Resolved YES (%)"), text(x(0.5), bottom + 30, "Price of YES (%)")]
    if curve:
        corners = dict.fromkeys(
            f"{x(step[end]):.0f} {y(step['yes_rate']):.0f}" for step in curve for end in ("p_lo", "p_hi")
        )
        parts.append(f'<path d="M{"L".join(corners)}" class="curve"/>')

    filled = [row for row in bins if row["n"]]
    for kind, is_firm in (("span faint", False), ("span", True)):
        spans = "".join(
            f"M{x(row['mean_p'])} {y(row['yes_rate_lo'])}V{y(row['yes_rate_hi'])}"
            for row in filled
            if row["yes_rate_lo"] is not None and (row["events"] >= FEWEST_EVENTS) == is_firm
        )
        parts += [f'<path d="{spans}" class="{kind}"/>'] if spans else []
    tallest = max(row["n"] for row in bins)
    bars = "".join(
        f"M{x(row['bin_lo'])} {floor}v-{max(32 * row['n'] / tallest, 1):.1f}H{x(row['bin_hi'])}V{floor}z"
        for row in filled
    )
    parts.append(f'<path d="{bars}" class="bar"/>')
    parts += [_dot(x(row["mean_p"]), y(row["yes_rate"]), row["events"] >= FEWEST_EVENTS) for row in filled]
    parts.append(text(LEFT - 6, floor + 11, "Pairs", "end"))
    if counts_fit(bins):
        parts += [
            text(x((row["bin_lo"] + row["bin_hi"]) / 2), floor + 11, _compact(row["n"]), "middle small") for row in bins
        ]
    return Markup("".join(parts))
