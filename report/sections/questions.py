"""The questions themselves: every forecaster's prices, the status, the outcome and the path of the price."""

from collections.abc import Iterator

import polars as pl

from oddsaudit.report import markup, words
from oddsaudit.report.audit import PRICED, Audit, View, among, spread
from oddsaudit.report.drawing import safe
from oddsaudit.report.sections.losses import FATES
from oddsaudit.report.sections.paths import Quotes, draw_paths
from oddsaudit.report.words import Row
from oddsaudit.schemas.horizons import GIVEN, latest_first
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.warehouse.connections import fetch

MOST_QUESTIONS, MOST_TELLING = 800, 300  # a study with more than the first shows the second
MOST_CELLS, LONGEST_TITLE, LONGEST_TEXT = 16_000, 240, 500
MOST_PATH_HORIZONS = 24
RESULTS = {"yes": "Yes", "no": "No", "void": "Cancelled", "partial": "Partly", "pending": "Awaited", None: "Disputed"}
SORTS = {"miss": "Biggest miss", "gap": "Most disagreement", "date": "Latest", "name": "Name"}


def _choose(audit: Audit, most: int) -> tuple[pl.DataFrame, int]:
    """The questions to show, numbered from the most telling, and how many there are in all."""
    [(total,)] = audit.connection.execute("SELECT count(*) FROM questions").fetchall()
    most = min(most, total if total <= most else MOST_TELLING)
    priced = fetch(
        audit.connection,
        f"""
        SELECT question_id, max(abs(p - {CERTAIN} * CAST(y AS INTEGER))) AS miss,
            max(p) - min(p) AS gap, max(volume) AS volume
        FROM {audit.stored}.picks
        WHERE series IN (SELECT series FROM {audit.stored}.series WHERE {audit.is_own} AND {audit.at([audit.lead])})
            AND status IN (SELECT id FROM {audit.stored}.statuses WHERE {among("name", PRICED)})
        GROUP BY question_id
        """,
    )
    # Misses come twice as often as either of the others. Any other question only fills what room is left.
    tops = [
        priced.filter(pl.col(name) > 0)
        .top_k(most, by=[name, "question_id"], reverse=[False, True])
        .sort(name, "question_id", descending=[True, False])
        .select("question_id", place=step * pl.int_range(1, pl.len() + 1))
        for name, step in (("miss", 1), ("gap", 2), ("volume", 2))
    ]
    rest = fetch(audit.connection, f"SELECT question_id FROM questions ORDER BY 1 LIMIT {most}")["question_id"]
    ranked = pl.concat(tops).sort("place", maintain_order=True)["question_id"]
    ids = list(dict.fromkeys([*ranked, *rest]))[:most]
    named = f"SELECT question_id, namespace, question FROM questions WHERE question_id IN ({', '.join(map(str, ids))})"
    number = pl.col("question_id").replace_strict(ids, range(len(ids)), return_dtype=pl.UInt32)
    return fetch(audit.connection, named).select("namespace", "question", number=number), total


def _price(p: float) -> str:
    """Never rounded to a certainty that it was not."""
    return "<0.1%" if 0 < p < 0.0005 else ">99.9%" if 0.9995 <= p < 1 else f"{round(100 * p, 1):g}%"


def _cell(p: float | None, status: str | None, adjustment: str | None) -> str:
    """A price that counts is bare. Any other says why it does not."""
    if status is None:
        return f"<td>{words.NOTHING}"
    price = "" if p is None else safe(_price(p))
    if status in PRICED and price:
        return f"<td>{price}" + (f" <sup>{adjustment.replace('_', ' ')}</sup>" if adjustment else "")
    return f"<td>{price} <small>{FATES[status][0]}</small>"


def _tables(audit: Audit, views: list[View], cells: pl.DataFrame) -> dict[int, str]:
    """For each question, a row for each forecaster and a column for each view. Only distinct cells are spelled out."""
    kinds = cells.select("p", "status", "adjustment").unique()
    kinds = kinds.with_columns(cell=pl.Series([_cell(*kind) for kind in kinds.rows()], dtype=pl.String))
    places = pl.DataFrame(views, schema=View._fields, orient="row")
    heads = {
        name: f'<tr data-who="{audit.who(name)}"><th class="{audit.colour(name) if name in audit.places else "grey"}">'
        + safe(audit.label(name))
        for name in cells["forecaster"].unique()
    }
    rows = (
        cells.select("number", "forecaster")
        .unique()
        .join(places.with_row_index("view"), how="cross")
        .join(cells, on=["number", "forecaster", *View._fields], how="left")
        .join(kinds, on=["p", "status", "adjustment"], how="left", nulls_equal=True)
        .sort(
            "number",
            pl.col("forecaster").replace_strict(audit.places, default=None),
            "forecaster",
            "view",
            nulls_last=True,
        )
        .group_by("number", "forecaster", maintain_order=True)
        .agg(pl.col("cell").fill_null(_cell(None, None, None)).str.join(""))
        .group_by("number")
        .agg((pl.col("forecaster").replace_strict(heads) + pl.col("cell")).str.join("").alias("rows"))
    )
    labels = [words.brief(view.horizon) + f", {view.price_rule}" * (len(audit.study.price) > 1) for view in views]
    header = "".join(f"<th>{safe(label.replace(GIVEN, 'Price'))}" for label in labels)
    return {
        number: f'<div class="scroll"><table><thead><tr><td>{header}<tbody>{body}</table></div>'
        for number, body in rows.rows()
    }


def _item(row: Row, table: str, path: str) -> str:
    title = words.shortened(row["title"] or row["event"] or row["question"], LONGEST_TITLE)
    side = words.shortened(row["side"] or "", 80)
    title += f" – {side}" if side and not title.endswith(side) else ""
    when = row["cycle"] or (words.day(row["day"]) if row["day"] else "")
    facts = " · ".join(words.shortened(fact, 60) for fact in (when, row["category"]) if fact and fact not in title)
    texts = [
        f"{key.capitalize()}: {words.shortened(row[key], LONGEST_TEXT)}"
        for key in ("rules", "note", "reason")
        if row[key]
    ]
    texts += [f"Id: {words.shortened(row['question'], 120)}"] * bool(row["title"])
    head = f"<span>{safe(title)} <small>{safe(facts)}</small></span><output></output><b>{RESULTS[row['outcome']]}</b>"
    html = (
        f"<summary>{head}</summary><div>{table}{path}{''.join(markup.paragraph(one, 'aside') for one in texts)}</div>"
    )
    return markup.tag("details", html, y={"yes": "1", "no": "0"}.get(row["outcome"], ""), date=str(row["day"] or ""))


def _items(audit: Audit, views: list[View], chosen: pl.DataFrame, quotes: Quotes) -> Iterator[str]:
    horizons = [*spread(latest_first(audit.horizons)[::-1], MOST_PATH_HORIZONS), *(view.horizon for view in views)]
    # In a small study, those that were never scored are shown too.
    cast = (
        audit.is_own
        if audit.statuses["forecaster"].n_unique() <= len(audit.places) + 5
        else among("forecaster", audit.forecasters)
    )
    rows = fetch(
        audit.connection,
        f"SELECT namespace, forecaster, horizon, price_rule, status, adjustment, cutoff, quoted_at, p, "
        f"coalesce(scheduled_date, CAST(resolved_at AS DATE)) AS day, question, event, side, cycle, category, outcome, "
        f"left(title, {LONGEST_TITLE + 1}) AS title, left(rules, {LONGEST_TEXT + 1}) AS rules, "
        f"left(note, {LONGEST_TEXT + 1}) AS note, CASE WHEN status != 'excluded' THEN reason END AS reason "
        f"FROM ledger WHERE {among('question', chosen['question'])} AND {cast} AND {among('horizon', horizons)}",
    ).join(chosen, on=["namespace", "question"])
    tables = _tables(audit, views, rows.select("number", "forecaster", *View._fields, "p", "status", "adjustment"))
    paths = draw_paths(audit, chosen, rows.filter(price_rule=audit.lead.price_rule), views, quotes)
    for row in (
        rows.sort("number", "reason", nulls_last=True).unique("number", keep="first", maintain_order=True).to_dicts()
    ):
        yield _item(row, tables[row["number"]], paths.get(row["number"], ""))


def questions_html(audit: Audit, views: list[View], quotes: Quotes, room: int) -> str:
    """`views` are the columns of each question's table. It takes at most `room` bytes."""
    counts = audit.statuses.filter(horizon=audit.lead.horizon, price_rule=audit.lead.price_rule)
    listed = counts.group_by("forecaster").agg(pl.sum("rows"))["rows"].to_numpy()
    usual = max(1, min(len(audit.forecasters), listed.sum() / listed.max(initial=1)))  # forecasters to a question
    chosen, total = _choose(audit, min(MOST_QUESTIONS, int(MOST_CELLS / usual / len(views))))
    items = []
    for item in _items(audit, views, chosen, quotes):
        if (room := room - len(item.encode())) < 0:
            break
        items.append(item)
    if not items:
        return ""
    told = "Each price is the chance given that the answer would be yes. Open a question for more."
    if len(items) < total:
        told += (
            f" These are the {len(items):,} most telling of {total:,}: the biggest misses, the widest gaps and "
            "the most traded. The table “ledger” has them all."
        )
    sorts = "".join(f'<option value="{key}">{name}</option>' for key, name in SORTS.items())
    tools = (
        '<div class="tools scripted"><label>Search <input type="search" id="search"></label>'
        f'<label>Sort by <select id="sort">{sorts}</select></label><span id="found" role="status"></span></div>'
        '<div class="columns" aria-hidden="true"><span>Question</span><span id="priced"></span>'
        "<span>Result</span></div>"
    )
    more = '<button id="more" class="scripted" type="button">Show more</button>'
    listing = f'<div id="list">{"".join(items)}</div>'
    return markup.paragraph(told) + tools + listing + more + markup.paragraph(quotes.told, "aside")
