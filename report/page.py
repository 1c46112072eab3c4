"""The report: one HTML file that fetches nothing, made from a version's database.

Every view is drawn here. The page's script only shows, hides and sorts what is already in it.
"""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable

import duckdb

from oddsaudit.report import markup, words
from oddsaudit.report.audit import Audit, View
from oddsaudit.report.blocks import Block, folded
from oddsaudit.report.drawing import safe
from oddsaudit.report.markup import paragraph, tag
from oddsaudit.report.sections import (
    accuracy,
    calibration,
    leans,
    losses,
    method,
    over_time,
    paths,
    scoreboard,
    segments,
    summary,
    watching,
)
from oddsaudit.report.sections.changes import change_blocks
from oddsaudit.report.sections.questions import questions_html
from oddsaudit.report.standalone import asset
from oddsaudit.schemas.horizons import latest_first
from oddsaudit.schemas.records import Changes, Manifest
from oddsaudit.schemas.study import Study

MOST_BYTES, BYTES_FOR_VIEWS = 1_900_000, 900_000  # the questions take what the rest leaves
ROOM, ROOM_FOR_SEGMENTS = 120_000, 300_000  # for one section in one view
# Each section's name in the contents, and its heading.
SECTIONS = {
    "findings": ("Findings", ""),
    "accuracy": ("Head to head", "Was one really better than another?"),
    "time": ("Over time", "Did they improve with time?"),
    "lean": ("Lean", "Did the prices lean one way?"),
    "calibration": ("Calibration", "Did 70% mean 70%?"),
    "segments": ("Breakdowns", "Was it the same everywhere?"),
    "questions": ("Questions", "What did they say on each question?"),
    "monitor": ("Running check", "Is anyone leaning as results come in?"),
    "sources": ("Sources", "Are the sources up to date?"),
    "left-out": ("Left out", "What was left out?"),
    "changes": ("Changes", "Since the last version"),
    "method": ("Method", "Method and audit trail"),
}


def _view(audit: Audit, view: View) -> dict[str, str]:
    """The HTML of the sections that follow the reader's choice of horizon and price rule."""
    board, sides = list(scoreboard.scoreboard(audit, view)), leans.side_rows(audit, view)
    cycles = [plot for plot in scoreboard.by_cycle(audit, view) if not board or plot.rows != board[0].rows]
    is_split = bool(board) and not audit.is_field and len({row.group for row in board[0].rows}) > 1
    sections: dict[str, Iterable[Block]] = {
        "findings": board,
        "accuracy": [
            *accuracy.accuracy_blocks(audit, view, [*segments.comparisons(audit, view, "cycle")]),
            *folded("The scores in each cycle", cycles),
            *folded(
                "One ranking across different questions", [*scoreboard.leaderboard(audit, view)] if is_split else []
            ),
        ],
        "lean": leans.lean_blocks(audit, view),
        "calibration": calibration.calibration_blocks(audit, view),
        "segments": segments.segment_blocks(audit, view, told=sides[0]["split"] if sides else ""),
        "left-out": losses.loss_blocks(audit, view),
    }
    return {
        name: markup.blocks(blocks, ROOM_FOR_SEGMENTS if name == "segments" else ROOM)
        for name, blocks in sections.items()
    }


def _views(audit: Audit) -> dict[View, dict[str, str]]:
    """The lead, and as many others as there is room for, earliest horizon first."""
    drawn: dict[View, dict[str, str]] = {}
    used = 0
    for view in audit.views:
        parts = _view(audit, view)
        if (used := used + sum(len(html.encode()) for html in parts.values())) > BYTES_FOR_VIEWS and drawn:
            break
        drawn[view] = parts
    horizons = latest_first(audit.horizons)[::-1]
    rules: list[str] = [*audit.study.price]
    order = sorted(drawn, key=lambda view: (rules.index(view.price_rule), horizons.index(view.horizon)))
    return {view: drawn[view] for view in order}


def _switched(audit: Audit, views: dict[View, dict[str, str]], section: str) -> str:
    if not any(parts[section] for parts in views.values()):
        return ""
    return "".join(
        f'<div data-view="{place}"{" hidden" * (view != audit.lead)}>'
        + (paragraph(audit.scope(view), "scope") if len(views) > 1 and section not in ("findings", "left-out") else "")
        + f"{parts[section] or paragraph('Nothing to show for this choice of horizon and price.', 'aside')}</div>"
        for place, (view, parts) in enumerate(views.items())
    )


def _over_time(audit: Audit, views: Iterable[View]) -> str:
    """It spans the horizons, so it follows only the price rule."""
    rules = {view.price_rule: view for view in views}
    drawn = {rule: markup.blocks(over_time.over_time_blocks(audit, view), ROOM) for rule, view in rules.items()}
    return "".join(
        f'<div data-rule="{rule}"{" hidden" * (rule != audit.lead.price_rule)}>{html}</div>'
        for rule, html in drawn.items()
        if html
    )


def _controls(audit: Audit, views: list[View]) -> str:
    def select(name: str, label: str, options: dict[str, str], chosen: str) -> str:
        listed = "".join(
            f'<option value="{safe(key)}"{" selected" * (key == chosen)}>{safe(text)}</option>'
            for key, text in options.items()
        )
        return (
            f'<label{" hidden" * (len(options) < 2)}><span>{label}</span><select id="{name}">{listed}</select></label>'
        )

    horizons = [label for label in latest_first(audit.horizons)[::-1] if any(view.horizon == label for view in views)]
    rules = {view.price_rule: words.PRICE_NAMES[view.price_rule].capitalize() for view in views}
    html = select("horizon", "Prices taken", {label: words.when(label) for label in horizons}, audit.lead.horizon)
    html += select("price", "Price", rules, audit.lead.price_rule)
    boxes = "".join(
        f'<label class="{audit.colour(name)}"><input type="checkbox" value="{safe(words.shortened(name, 80))}" checked>'
        f"{safe(words.shortened(name, 40))}</label>"
        for name in audit.places
    )
    every = '<button id="everyone" type="button">All or none</button>' * audit.is_field
    html += f'<details id="cast"{" hidden" * (len(audit.places) < 2)}>'
    html += f"<summary>Forecasters</summary><div>{every}{boxes}</div></details>"
    if len(horizons) < audit.scored["horizon"].n_unique():
        html += paragraph(f"{len(horizons)} of {len(audit.horizons):,} horizons can be chosen here.", "aside")
    return tag(
        "div",
        html,
        "controls scripted",
        views=json.dumps(views),
    )


def _header(audit: Audit, manifest: Manifest | None, title: str) -> str:
    html = paragraph("Forecast audit" + (f" · {words.day(manifest.built_at)}" if manifest else ""), "eyebrow")
    html += tag("h1", safe(title)) + paragraph(words.shortened(audit.findings[0]["text"], 900), "studied")
    html += paragraph(words.shortened(audit.study.note or "", 3000), "note")
    banners = method.alerts(audit)
    if manifest and manifest.as_of_given:
        as_of = f"As of {words.day(manifest.as_of)}, {manifest.as_of:%H:%M %Z}."
        banners.insert(0, (as_of, ["Prices and results that were not known then are hidden."]))
    for lead, lines in banners:
        html += tag("p", f"<strong>{safe(lead)}</strong> {safe(' '.join(lines))}", "banner")
    return tag("header", html)


def _first_screen(audit: Audit, manifest: Manifest | None, board: str) -> str:
    lost = " ".join(losses.heavy_losses(audit, manifest))
    told = tag("p", f"<strong>Not scored.</strong> {safe(lost)}", "lost") if lost else ""
    if not audit.has_pairs:
        return told
    lead = f'<p id="elsewhere" class="aside" hidden>The findings stay with {safe(audit.scope(audit.lead).lower())}.</p>'
    return tag("div", tag("div", board) + told, "board") + tag(
        "div", f"<h2>What we found</h2>{lead}{summary.findings_html(audit)}"
    )


def _footer(audit: Audit, manifest: Manifest | None) -> str:
    credits = " ".join(method.credits(audit))
    html = paragraph(credits and f"Data: {credits}")
    made = (
        f"This is version {manifest.version}, and the tables named here are in its results.duckdb. " if manifest else ""
    )
    return tag("footer", html + paragraph(f"{made}Made with oddsaudit."), "aside")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def render_report(
    connection: duckdb.DuckDBPyConnection,
    study: Study,
    manifest: Manifest | None,
    find_changes: Callable[[], Changes | None] | None,
    add_quotes: Callable[[list[str]], None] | None = None,
) -> str:
    """`connection` has the results' tables. `add_quotes` gives it the lake's view `quotes`, for some questions."""
    audit = Audit(connection, study)
    views, title = _views(audit), words.shortened(study.title or study.name, 300)
    sections = {name: _switched(audit, views, name) for name in views[audit.lead]}
    sections["findings"] = _first_screen(audit, manifest, sections["findings"])
    sections["time"] = _over_time(audit, views)
    sections["monitor"] = markup.blocks(watching.monitor_blocks(audit))
    sections["sources"] = markup.blocks(watching.health_blocks(audit))
    sections["method"] = markup.blocks(method.method_blocks(audit, manifest))
    style, script = asset("chart.css") + asset("report.css"), asset("report.js")
    header, controls, footer = _header(audit, manifest, title), _controls(audit, list(views)), _footer(audit, manifest)
    room = (
        MOST_BYTES
        - ROOM * bool(find_changes)
        - sum(len(html.encode()) for html in (*sections.values(), style, script, header, controls, footer))
    )
    sections["questions"] = questions_html(audit, list(views), paths.Quotes(manifest, add_quotes), room)
    changes = find_changes() if find_changes else None  # asked for last, as another thread may still be at it
    sections["changes"] = markup.blocks(change_blocks(audit, changes), ROOM) if changes else ""

    shown = {name: names for name, names in SECTIONS.items() if sections[name]}
    contents = "".join(f'<a href="#{name}">{short}</a>' for name, (short, _) in shown.items())
    body = "\n".join(
        f'<section id="{name}">{tag("h2", heading) * bool(heading)}{sections[name]}</section>'
        for name, (_, heading) in shown.items()
    )
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
    policy += "base-uri 'none'; form-action 'none'"
    about = safe(words.shortened(" ".join(row["text"] for row in audit.findings[:2]), 400))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="description" property="og:description" content="{about}">
<meta property="og:title" content="{safe(title)}">
<title>{safe(title)}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{header}
<aside><nav aria-label="Contents">{contents}</nav>{controls}</aside>
<main>
{body}
</main>
{footer}{paths.FRAME}
<div id="tip" role="status" hidden></div>
<script>{script}</script>
</body>
</html>
"""
