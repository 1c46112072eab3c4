"""Any of the report's charts, for any forecaster, horizon and price rule, drawn by the report's own code."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import duckdb

from oddsaudit.report.audit import Audit, View
from oddsaudit.report.blocks import Figure
from oddsaudit.report.sections import accuracy, calibration, leans, over_time, scoreboard, segments
from oddsaudit.report.standalone import picture
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.study import Study

CHARTS: dict[str, Callable[[Audit, View], Iterable[Figure]]] = {
    "scoreboard": scoreboard.scoreboard,
    "leaderboard": scoreboard.leaderboard,
    "cycles": scoreboard.by_cycle,
    "comparisons": accuracy.head_to_head,
    "skill": accuracy.against_controls,
    "horizons": over_time.accuracy_over_time,
    "average_brier": over_time.averages,
    "bias": leans.overall,
    "sides": leans.by_side,
    "overconfidence": calibration.overconfidence,
    "reliability": calibration.reliability,
    "slope": calibration.slopes,
    "returns": calibration.returns,
    "segments": segments.bias_by_segment,
    "reliability_by_segment": segments.reliability_by_segment,
    "slope_by_segment": segments.slopes_by_segment,
    "comparisons_by_segment": segments.comparisons_by_segment,
}
CHART_NAMES = tuple(CHARTS)
ACROSS_HORIZONS = ("horizons", "average_brier")


@dataclass(frozen=True)
class Chart:
    name: str
    svg: str = field(repr=False)

    def _repr_svg_(self) -> str:
        return self.svg

    def encoded(self, kind: str) -> bytes:
        """As `svg` or `png`."""
        if kind == "svg":
            return self.svg.encode()
        try:
            from vl_convert import svg_to_png
        except ImportError:
            raise AuditError('PNG needs the optional extra. Install the project with ".[png]", or write SVG.') from None
        return svg_to_png(self.svg, scale=2)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write a .svg file, or with the `png` extra a .png."""
        target = Path(path).expanduser()
        if (kind := target.suffix.lower()[1:]) not in ("svg", "png"):
            raise AuditError(f"{target}: a chart is saved as .svg or .png. Give the name one of those endings.")
        content = self.encoded(kind)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        except OSError as error:
            raise AuditError(f"Could not write {target}: {error.strerror}. Give another path.") from None
        return target


def chart_of(audit: Audit, view: View, name: str, figures: list[Figure]) -> Chart:
    return Chart(name, picture(figures, "" if name in ACROSS_HORIZONS else audit.scope(view)))


def draw_chart(
    connection: duckdb.DuckDBPyConnection,
    study: Study,
    name: str,
    forecaster: str | None = None,
    horizon: str | None = None,
    price_rule: str | None = None,
) -> Chart:
    """One of `CHART_NAMES`. By default it has the report's forecasters, at the horizon and price rule that lead."""
    audit = Audit(connection, study)
    asked = {
        "chart": (name, CHART_NAMES),
        "forecaster": (forecaster, [*audit.statuses["forecaster"].unique(maintain_order=True), *study.controls]),
        "horizon": (horizon, audit.horizons),
        "price rule": (price_rule, study.price),
    }
    for what, (value, known) in asked.items():
        if value is not None and value not in known:
            raise AuditError(f"There is no {what} '{value}'. {nearest(str(value), list(known))}")
    rule = price_rule or audit.lead.price_rule
    if forecaster and not horizon:  # it may have no pair at the lead
        own = audit.scored.filter(forecaster=forecaster, price_rule=rule)["horizon"].to_list()
        horizon = own[-1] if own and audit.lead.horizon not in own else None
    view = View(horizon or audit.lead.horizon, rule)
    audit.views, audit.focus = [view], forecaster
    if not (figures := list(CHARTS[name](audit, view))):
        possible = [other for other, draw in CHARTS.items() if any(draw(audit, view))]
        raise AuditError(
            f"There is nothing to draw in '{name}'{f' for {forecaster!r}' * bool(forecaster)} at {view.horizon}. "
            + (f"These can be drawn: {', '.join(possible)}." if possible else "No question is scored there.")
        )
    return chart_of(audit, view, name, figures)
