"""The questions themselves: every forecaster's prices, the status, the outcome and the path of the price."""

from collections.abc import Iterator

import polars as pl

from oddsaudit.report import markup, words
from oddsaudit.report.audit import Audit, View, among, spread
from oddsaudit.report.drawing import safe
from oddsaudit.report.sections.losses import FATES
from oddsaudit.report.sections.paths import Quotes, draw_paths
from oddsaudit.report.words import Row
from oddsaudit.schemas.horizons import GIVEN, latest_first
from oddsaudit.warehouse.connections import fetch

MOST_QUESTIONS, MOST_TELLING = 800, 300  # a study with more than the first shows the second
MOST_CELLS, LONGEST_TITLE, LONGEST_TEXT = 16_000, 240, 500
SMALL_LEDGER = 100_000  # rows: in a larger one, only the lead's are ranked
MOST_PATH_HORIZONS = 24
RESULTS = {"yes": "Yes", "no": "No", "void": "Cancelled", "partial": "Partly", "pending": "Awaited", None: "Disputed"}
SORTS = {"miss": "Biggest miss", "gap": "Most disagreement", "date": "Latest", "name": "Name"}


def _choose(audit: Audit, most: int) -> tuple[pl.DataFrame, int]:
    """The questions to show, numbered from the most telling, and how many there are in all."""
    is_lead = audit.at([audit.lead])
    ranked = fetch(
        audit.connection,
        f"""
        WITH each AS MATERIALIZED (
            SELECT namespace, question, count(*) AS rows, max(volume) AS volume,
                max(round(abs(p - y), 9)) FILTER (status = 'scored' AND {is_lead}) AS miss,
                round(max(p) FILTER ({is_lead}) - min(p) FILTER ({is_lead}), 9) AS gap
            FROM ledger
            WHERE {audit.is_own} AND {is_lead if audit.statuses["rows"].sum() > SMALL_LEDGER else "true"}
            GROUP BY ALL
        ), tops AS (
            {" UNION ALL ".join(_top(*one, most) for one in (("miss", 1), ("gap", 2), ("volume", 2)))}
        )
        SELECT namespace, question, (SELECT count(*) FROM each) AS total FROM tops
        GROUP BY ALL ORDER BY min(place), max(miss) DESC, namespace, question LIMIT {most}
        """,
    )
    total = ranked["total"][0] if len(ranked) else 0
    return ranked.drop("total").head(total if total <= most else MOST_TELLING).with_row_index("number"), total


def _top(column: str, step: int, most: int) -> str:
    order, known = f"ORDER BY {column} DESC, namespace, question", "true" if column == "miss" else f"{column} > 0"
    return (
        f"SELECT *, {step} * row_number() OVER ({order}) AS place FROM (FROM each WHERE {known} {order} LIMIT {most})"
    )


def _price(p: float) -> str:
    """Never rounded to a certainty that it was not."""
    return "<0.1%" if 0 < p < 0.0005 else ">99.9%" if 0.9995 <= p < 1 else f"{round(100 * p, 1):g}%"


def _cell(p: float | None, status: str | None, adjustment: str | None) -> str:
    """A price that counts is bare. Any other says why it does not."""
    if status is None:
        return f"<td>{words.NOTHING}"
    price = "" if p is None else safe(_price(p))
    if status in ("scored", "pending", "not_due") and price:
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
    audit.connection.register("chosen", chosen)
    rows = fetch(
        audit.connection,
        f"SELECT number, forecaster, horizon, price_rule, status, adjustment, cutoff, quoted_at, p, "
        f"CAST(coalesce(scheduled, resolved_at) AS DATE) AS day, question, event, side, cycle, category, outcome, "
        f"left(title, {LONGEST_TITLE + 1}) AS title, left(rules, {LONGEST_TEXT + 1}) AS rules, "
        f"left(note, {LONGEST_TEXT + 1}) AS note, CASE WHEN status != 'excluded' THEN reason END AS reason "
        f"FROM ledger JOIN chosen USING (namespace, question) WHERE {cast} AND {among('horizon', horizons)}",
    )
    audit.connection.unregister("chosen")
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
    for item in _items(audit, views, chosen, quotes) if total else ():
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
    listed = f'<div id="list">{"".join(items)}</div>'
    return markup.paragraph(told) + tools + listed + more + markup.paragraph(quotes.told, "aside")
