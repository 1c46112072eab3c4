"""Manifold's markets and bets. No field that names a person is ever read, nor `url`, which holds the creator's name."""

import polars as pl

from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.sources.venues import fields
from oddsaudit.sources.venues.fields import TEXT, Pages, epoch, filled, first_problem, is_true, parameter, price
from oddsaudit.sources.venues.listings import as_sightings, is_url_safe, joined, labelled, route

MARKETS, TOPICS = f"{route('/markets')}|{route('/market/*')}", route("/group/*")
LISTING, PRICES = f"{MARKETS}|{TOPICS}", route("/bets")
OF_TOPIC = "/topic/"  # topics are sighted too, under this prefix, and lend their slugs to the markets listed by them
MILLISECOND = 1000
MULTI_ANSWER = ("MULTIPLE_CHOICE", "MULTI_NUMERIC", "DATE")
DETAILED = "detailed"  # the handle of a sighting that has the market's answers and topics

RESOLUTION = "resolution resolutionTime resolutionProbability"
MARKET = fields.texts(
    f"id question outcomeType mechanism token createdTime closeTime isResolved shouldAnswersSumToOne {RESOLUTION}"
) | {"groupSlugs": [TEXT], "answers": [fields.texts(f"id text createdTime {RESOLUTION}")]}
BET = fields.texts("id contractId answerId createdTime probBefore probAfter")


def sightings(pages: Pages) -> pl.DataFrame:
    topics = pages.rows(TOPICS, None, fields.texts("id slug")).drop_nulls(["id", "slug"])
    return pl.concat(
        [
            _market_sightings(pages.rows(MARKETS, None, MARKET)),
            as_sightings(topics, market=OF_TOPIC + pl.col("id").str.to_lowercase(), category="slug"),
        ]
    )


def _market_sightings(rows: pl.DataFrame) -> pl.DataFrame:
    outcome_type, mechanism = pl.col("outcomeType"), pl.col("mechanism").fill_null("")
    rows = rows.with_columns(
        is_binary=(outcome_type.eq_missing("BINARY") & mechanism.is_in(["cpmm-1", ""])),
        is_multi=(outcome_type.is_in(MULTI_ANSWER) & (mechanism == "cpmm-multi-1")).fill_null(False),
    )
    rows = rows.with_columns(answers=pl.when(pl.col("is_multi") & (pl.col("answers").list.len() > 0)).then("answers"))
    rows = rows.explode("answers", keep_nulls=True)
    answer, is_answer = pl.col("answers").struct, pl.col("answers").is_not_null()
    is_detail = pl.col("request").str.contains(route("/market/*"))
    resolved, created = is_true("isResolved"), epoch(pl.col("createdTime"), MILLISECOND)
    outcome, payout, resolved_at = _settlement(is_answer)
    question = pl.when("is_binary").then("id").otherwise(filled(answer.field("id")))
    skipped = (
        # A cash market is the twin of a play-money one, and would count its question twice.
        pl.when(pl.col("token") == "CASH").then(pl.lit("CASH"))
        .when(~pl.col("is_binary") & ~pl.col("is_multi")).then(outcome_type.fill_null("no type").str.head(40))
    )  # fmt: skip
    is_read = skipped.is_null()
    return as_sightings(
        rows,
        market=pl.when(is_url_safe(pl.col("id"))).then("id"),
        question=question,
        title=pl.concat_str(filled(pl.col("question")), filled(answer.field("text")), separator=" ", ignore_nulls=True),
        event="id",
        side=filled(answer.field("text")),
        category=pl.col("groupSlugs").list.first(),
        scheduled=pl.when(~resolved).then(epoch(pl.col("closeTime"), MILLISECOND)),
        opened=pl.coalesce(epoch(answer.field("createdTime"), MILLISECOND), created),
        dated=created,
        outcome=outcome,
        payout=payout,
        resolved_at=pl.when(outcome != "pending").then(resolved_at),
        closed=resolved,
        labels=labelled(
            ("ids", pl.col("id")),
            ("tag", parameter("groupId")),
            ("category", joined(pl.col("groupSlugs"))),
        ),
        # In a list, this is the only sign that a market's winning answer has changed.
        handle=pl.when(is_detail).then(pl.lit(DETAILED)).otherwise(pl.concat_str("resolution", "resolutionTime")),
        skipped=skipped,
        problem=first_problem(
            {
                "the market has no usable id": ~is_url_safe(pl.col("id")),
                "createdTime is not a time": is_read & created.is_null(),
                "the market's answers are missing, or lack ids": is_read & is_detail & question.is_null(),
                "the resolution is not understood": is_read & question.is_not_null() & outcome.is_null(),
            }
        ),
    )


def _settlement(is_answer: pl.Expr) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """The outcome (null where it is not understood), the payout and their time."""
    answer = pl.col("answers").struct
    parent = pl.when(is_true("isResolved")).then(pl.col("resolution").fill_null("?"))
    is_own = answer.field("resolution").is_not_null()
    has_one_winner = is_answer & pl.col("shouldAnswersSumToOne").ne_missing("false")
    names_an_answer = (parent == answer.field("id")).any().over("file", "line")
    # The MKT of a parent whose answers resolve one by one is no payout, and an answer's price is never its outcome.
    word = (
        pl.when(~is_answer).then(parent)
        .when(is_own).then(answer.field("resolution"))
        .when(parent == "CANCEL").then(parent)
        .when(has_one_winner & (parent == answer.field("id"))).then(pl.lit("YES"))
        .when(has_one_winner & names_an_answer).then(pl.lit("NO"))
        .when(has_one_winner & parent.is_in(["CHOOSE_MULTIPLE", "MKT"])).then(pl.lit("SPLIT"))
        .when(has_one_winner).then(parent + "?")
    )  # fmt: skip

    def own(name: str) -> pl.Expr:
        return pl.when(is_own).then(answer.field(name)).otherwise(name)

    payout = (
        pl.when(word == "YES").then(CERTAIN).when(word == "NO").then(0)
        .when(word == "MKT").then(price(own("resolutionProbability")))
    )  # fmt: skip
    outcomes = {"YES": "yes", "NO": "no", "CANCEL": "void", "MKT": "partial", "SPLIT": "partial", "": "pending"}
    outcome = word.fill_null("").replace_strict(outcomes, default=None, return_dtype=pl.String)
    return outcome, payout, epoch(own("resolutionTime"), MILLISECOND)


def link(changes: pl.DataFrame) -> pl.DataFrame:
    """Resolving overwrites closeTime and unresolving sets it to now, so it is a schedule only before the first."""
    is_topic = pl.col("market").str.starts_with(OF_TOPIC)
    slugs = dict(changes.filter(is_topic).select(pl.col("market").str.strip_prefix(OF_TOPIC), "category").rows())
    slug = pl.col("labels").str.extract("\ntag:([^\n]*)\n").replace_strict(slugs, default=None, return_dtype=pl.String)
    return (
        changes.filter(~is_topic)
        .with_columns(slug=slug)
        .with_columns(
            pl.when(~pl.col("closed").cum_max().over("market")).then("scheduled"),
            category=pl.coalesce(pl.col("slug").min().over("market"), "category"),
            labels=pl.concat_str("labels", labelled(("category", pl.col("slug"))), ignore_nulls=True),
        )
        .drop("slug")
    )


def quotes(pages: Pages) -> Facts:
    """Every bet gives a price, filled or not. Volume stays unknown: orders fill long after their time."""
    rows = pages.rows(PRICES, None, BET).with_columns(
        question=pl.coalesce(filled(pl.col("answerId")).replace("undefined", None), "contractId"),
        time=epoch(pl.col("createdTime"), MILLISECOND),
        last=price(pl.col("probAfter")),
        before=price(pl.col("probBefore")),
    )
    rows = rows.with_columns(
        problem=first_problem(
            {
                "the bet names no market": pl.col("contractId").is_null(),
                "createdTime is not a time": pl.col("time").is_null(),
                "probAfter is not a probability": pl.col("last").is_null(),
            }
        )
    )
    # A full page may end within one instant's bets. The next page, if they are needed, has them all.
    is_full = pl.col("rows") >= parameter("limit").cast(pl.UInt32, strict=False)
    is_cut = is_full.fill_null(False) & (pl.col("time") == pl.col("time").min().over("file"))
    return fields.quote_facts(_sequenced(rows), ~is_cut)


def _sequenced(rows: pl.DataFrame) -> pl.DataFrame:
    """Bets of one instant come in no order. The last price is the one that more of them reach than leave.

    Where that singles out none, the prices tie and the ledger says `conflict`.
    """
    at_price = ("file", "question", "time", "last")
    once = rows.filter(pl.col("id").is_null() | pl.struct("file", "id").is_first_distinct())
    moves = pl.concat([once.select(*at_price, net=1), once.select("file", "question", "time", last="before", net=-1)])
    rows = rows.join(moves.group_by(at_price).sum(), on=at_price, how="left", maintain_order="left")
    place = pl.col("id").fill_null("").rank("dense").over(at_price).cast(pl.Int64)
    return rows.with_columns(sequence=(pl.col("net") > 0).cast(pl.Int64) * 2**32 - place)
