"""A study's findings and main charts, as a fragment of HTML for a notebook."""

import duckdb

from oddsaudit.report import markup
from oddsaudit.report.audit import Audit
from oddsaudit.report.charts import CHARTS, chart_of
from oddsaudit.report.drawing import safe
from oddsaudit.report.sections.method import alerts
from oddsaudit.schemas.study import Study


def summary_html(connection: duckdb.DuckDBPyConnection, study: Study) -> str:
    """It has no script and fetches nothing, and its styles reach only its own charts."""
    audit = Audit(connection, study)
    audit.views = [audit.lead]
    sample, *findings = audit.findings or [{"text": ""}]
    told = "".join(
        markup.tag("li", markup.tag("b" if row["is_claim"] else "span", safe(row["text"]))) for row in findings
    )
    parts = [markup.tag("h3", safe(study.title or study.name))]
    parts += [
        markup.tag("p", markup.tag("b", safe(lead)) + " " + safe(" ".join(lines))) for lead, lines in alerts(audit)
    ]
    parts += [markup.paragraph(study.note or ""), markup.paragraph(sample["text"]), markup.tag("ul", told)]
    lean = "sides" if audit.covering(audit.lead) else "bias"
    for name in ("scoreboard", lean, "reliability"):
        if figures := list(CHARTS[name](audit, audit.lead))[:1]:
            svg = chart_of(audit, audit.lead, name, figures).svg
            parts.append(f'<div style="max-width:100%;max-height:40em;overflow:auto">{svg}</div>')
    return markup.tag("div", "".join(parts), "oddsaudit")
