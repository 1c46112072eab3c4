"""The report: one HTML file, made from a version's database."""

import duckdb
from jinja2 import Environment, PackageLoader

from oddsaudit.schemas.records import Changes, Manifest
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import SIGN_CONVENTION


def render_report(engine: duckdb.DuckDBPyConnection, study: Study, manifest: Manifest, changes: Changes | None) -> str:
    """`engine` is open on the version's results.duckdb."""
    names = ("notes", "bias", "comparison", "calibration", "status_counts")
    tables = {name: engine.sql(f"FROM {name}").pl() for name in names}
    templates = Environment(loader=PackageLoader("oddsaudit.warehouse.report"), autoescape=True)
    return templates.get_template("report.html.jinja").render(
        study=study, changes=changes, manifest=manifest, tables=tables, sign_convention=SIGN_CONVENTION
    )
