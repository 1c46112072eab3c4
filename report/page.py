"""The report: one HTML file, made from a version's database. It runs no script and fetches nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import duckdb
from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from oddsaudit.report import comparing, drawing, evidence, method, opening, results, segments, words
from oddsaudit.report.audit import Audit
from oddsaudit.report.blocks import Section
from oddsaudit.schemas.records import Changes, Manifest
from oddsaudit.schemas.study import Study

TEMPLATES = files("oddsaudit.report") / "templates"


def style_sheet(name: str) -> str:
    return (TEMPLATES / f"{name}.css").read_text(encoding="utf-8")


@cache
def _template() -> Template:
    # Compiling a template is the slow part of a small run, so this one knows only the kinds of block.
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.from_string((TEMPLATES / "report.html.jinja").read_text(encoding="utf-8"))


def figure_sections(audit: Audit, comparisons: comparing.Comparisons) -> list[Section]:
    """The sections that need pairs. Every chart is in one of them."""
    if not audit.headline:
        return []
    return [
        Section("bias", "Bias", [*results.bias_blocks(audit)]),
        Section("calibration", "Calibration", [*results.calibration_blocks(audit)]),
        Section("horizons", "Horizons", [*results.horizon_blocks(audit)]),
        Section("segments", "Segments", [*segments.segment_blocks(audit)]),
        Section("comparisons", "Comparisons", [*comparing.comparison_blocks(audit, comparisons)]),
        Section("sensitivity", "Sensitivity", [*results.robustness_blocks(audit)]),
        Section("corrections", "Corrections", [*results.correction_blocks(audit)]),
    ]


def render_report(
    connection: duckdb.DuckDBPyConnection, study: Study, manifest: Manifest, changes: Changes | None
) -> str:
    """`connection` is open on the version's results.duckdb."""
    audit = Audit(connection, study)
    comparisons = comparing.read_comparisons(audit)
    sections = [
        Section("findings", "Findings", [*opening.finding_blocks(audit, comparisons)]),
        Section("changes", "Since the last version", [*evidence.change_blocks(audit, changes)] if changes else []),
        *figure_sections(audit, comparisons),
        Section("misses", "Biggest misses", [*evidence.miss_blocks(audit)]),
        Section("coverage", "Where every question went", [*evidence.coverage_blocks(audit)]),
        Section("method", "Method", [*method.method_blocks(audit)]),
        Section("sources", "Sources", [*method.source_blocks(audit, manifest)]),
    ]
    style = style_sheet("chart") + style_sheet("report")
    return _template().render(
        title=study.title or study.name,
        note=study.note,
        manifest=manifest,
        built=words.day(manifest.built_at),
        as_of=f"{words.day(manifest.as_of)}, {manifest.as_of:%H:%M %Z}" if manifest.as_of_given else "",
        software=", ".join(f"{name} {version}" for name, version in manifest.software.items()),
        alerts=method.alerts(audit),
        sections=[section for section in sections if section.blocks],
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        strips=drawing.strips,
        panel_width=drawing.PANEL_WIDTH,
    )
