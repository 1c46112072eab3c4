"""`explain`: how one question came by its prices, its outcome and its statuses."""

from contextlib import suppress
from dataclasses import dataclass

import duckdb
import polars as pl

from oddsaudit.flows.reviewing import add_question_views
from oddsaudit.flows.showing import Shown
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.tables import SERIES
from oddsaudit.warehouse.connections import fetch, sql
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.versions import DATABASE, Versions
from oddsaudit.warehouse.workers import Workers

MOST_QUESTIONS, NEIGHBOURS, VERSIONS_BACK = 6, 2, 20
QUESTION = ("namespace", "question")
FACTS = ("title", "event", "side", "rules", "note", "scheduled", "outcome", "resolved_at")
PICKED = ("cutoff", "p", "y", "adjustment")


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


class Explanations(Shown, list[Explanation]):
    """One for each question that the words fit. The frames are of all of them together."""

    def __init__(self, explanations: list[Explanation], ledger: pl.DataFrame) -> None:
        super().__init__(explanations)
        self.ledger = ledger

    @property
    def quotes(self) -> pl.DataFrame:
        """Those around each cutoff, with the `role` that each played."""
        keys = (*QUESTION, *SERIES)
        return pl.concat(
            pick.quotes.select(*(pl.repeat(str(pick.row[key]), pl.len()).alias(key) for key in keys), pl.all())
            for one in self
            for pick in one.picks
        )

    @property
    def claims(self) -> pl.DataFrame:
        return pl.concat(_named(one, one.claims) for one in self)

    @property
    def outcomes(self) -> pl.DataFrame:
        return pl.concat(_named(one, one.outcomes) for one in self)

    def parts(self) -> list[str | pl.DataFrame]:
        frames = {
            "The question:": self.ledger.select(*QUESTION, *FACTS).unique(maintain_order=True),
            "What the inputs say of the outcome:": self.claims,
            "The outcome as published:": self.outcomes,
            "Its rows in the ledger:": self.ledger.select("question", *SERIES, *PICKED, "status", "reason"),
            "The quotes around each cutoff (times are UTC):": self.quotes.drop("namespace"),
        }
        return [part for title, frame in frames.items() if len(frame) for part in (title, without_blanks(frame))]


def _named(explanation: Explanation, frame: pl.DataFrame) -> pl.DataFrame:
    names = {"namespace": pl.lit(explanation.namespace), "question": pl.lit(explanation.question)}
    return frame.with_columns(**names).select(*names, *frame.columns)


def without_blanks(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(column for column in frame if column.null_count() < len(frame))


def explain_question(published: Versions, version: str, words: str, workers: Workers) -> Explanations:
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
    return Explanations(explanations, ledger.join(ids, on=QUESTION, how="semi", maintain_order="left"))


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
