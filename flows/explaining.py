"""`explain`: how one question came by its prices, its outcome and its statuses."""

from contextlib import suppress
from dataclasses import dataclass

import duckdb
import polars as pl

from oddsaudit.flows.reviewing import add_question_views
from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.connections import fetch, sql
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.versions import DATABASE, Versions
from oddsaudit.warehouse.workers import Workers

MOST_QUESTIONS, NEIGHBOURS, VERSIONS_BACK = 6, 2, 20
QUESTION = ("namespace", "question")


@dataclass(frozen=True)
class Pick:
    row: dict[str, object]  # of the ledger
    quotes: pl.DataFrame  # those around the cutoff, with `role`


@dataclass(frozen=True)
class Explanation:
    namespace: str
    question: str
    picks: list[Pick]
    claims: pl.DataFrame  # what the inputs say of the outcome
    outcomes: pl.DataFrame  # the versions in which the outcome changed


def explain_question(published: Versions, version: str, words: str, workers: Workers) -> list[Explanation]:
    with reading(published.folder / version / DATABASE) as connection:
        ids = _find(connection, words)
        names = ids["question"].to_list()
        ledger = fetch(connection, "FROM ledger WHERE question IN $1", names)
        add_question_views(connection, published, version, workers, names)
        quotes = fetch(connection, "FROM quotes ORDER BY time NULLS FIRST, file, line")
        claims = fetch(connection, "FROM resolutions ORDER BY seen_at, file, line")
    outcomes, explanations = _outcomes_by_version(published, version, names), []
    for namespace, question in ids.select(QUESTION).rows():
        rows, own_quotes, own_claims, own_outcomes = (
            frame.filter(namespace=namespace, question=question) for frame in (ledger, quotes, claims, outcomes)
        )
        rows = rows.sort(pl.col("source").is_null(), "forecaster", maintain_order=True)
        picks = [Pick(row, _around(own_quotes, row)) for row in rows.to_dicts()]
        changed = own_outcomes.filter(pl.col("outcome").ne_missing(pl.col("outcome").shift()))
        explanations.append(Explanation(namespace, question, picks, own_claims.drop(QUESTION), changed.drop(QUESTION)))
    return explanations


def _find(connection: duckdb.DuckDBPyConnection, words: str) -> pl.DataFrame:
    found = fetch(connection, sql("find_question"), words, words.lower().split())
    found = found.filter(pl.col("closeness") == pl.col("closeness").max())
    if found.is_empty():
        raise AuditError(f"No question has '{words}' in its id or title.")
    if len(found) > MOST_QUESTIONS:
        listed = "".join(f"\n  {question}  {title or ''}" for question, title in found["question", "title"][:20].rows())
        raise AuditError(f"'{words}' fits {len(found):,} questions. Give more words, or one of these ids:{listed}")
    return found


def _around(quotes: pl.DataFrame, row: dict[str, object]) -> pl.DataFrame:
    own = quotes.filter(
        pl.col("forecaster") == row["forecaster"],
        (pl.col("horizon") == row["horizon"]) | (pl.col("horizon").is_null() & pl.col("time").is_not_null()),
    ).with_row_index("place")
    in_time = (pl.col("time") <= pl.lit(row["cutoff"], own.schema["time"])).fill_null(pl.col("horizon").is_not_null())
    at_instant = pl.col("time").eq_missing(pl.lit(row["quoted_at"], own.schema["time"]))
    taken = at_instant & pl.col("file").eq_missing(pl.lit(row["file"])) & pl.col("line").eq_missing(pl.lit(row["line"]))
    near = (
        pl.col("place")
        .cast(pl.Int64)
        .is_between(in_time.sum().cast(pl.Int64) - NEIGHBOURS - 1, in_time.sum() + NEIGHBOURS - 1)
    )
    role = (
        pl.when(at_instant & pl.lit(row["status"] == "conflict" and row["p"] is None)).then(pl.lit("in conflict"))
        .when(taken).then(pl.lit("taken"))
        .when(in_time).then(pl.lit("before the cutoff"))
        .otherwise(pl.lit("after the cutoff"))
    )  # fmt: skip
    return (
        own.with_columns(role=role)
        .filter(near | taken)
        .select("role", "time", "last", "bid", "ask", "volume", "file", "line")
    )


def _outcomes_by_version(published: Versions, version: str, questions: list[str]) -> pl.DataFrame:
    log, held = published.log(), published.held()
    until = max(place for place, entry in enumerate(log) if entry.version == version)
    entries = [entry for entry in log[:until] if entry.moves_latest and entry.version in held][-VERSIONS_BACK:]
    frames = []
    for entry in [*entries, log[until]]:
        with suppress(AuditError), reading(published.folder / entry.version / DATABASE) as connection:
            found = fetch(
                connection, "SELECT DISTINCT namespace, question, outcome FROM ledger WHERE question IN $1", questions
            )
            frames.append(found.with_columns(version=pl.lit(entry.version), published_at=entry.time))
    return pl.concat(frames)
