"""The order of an event's answers, which the ranked probability score needs."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.spelling import folded

LEADING_NUMBER = r"^\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)"


def answer_places(questions: pl.DataFrame, of_question: pl.DataFrame, study: Study) -> pl.Series:
    """A number that sorts each question within its event; null unless the event has one winner and an order.

    The order is that of the source's `sides`. Without them, each `side` begins with its number.
    """
    rows = questions.select("namespace", "source", "question", "side").hstack(of_question.select("event", "answers"))
    place, side = pl.lit(None, pl.Float64), pl.col("side").cast(pl.String)
    is_ordered = pl.lit(False)
    for number, source in enumerate(study.sources):
        if source.ordered:
            is_own = (pl.col("source") == number) | (pl.col("namespace").cast(pl.String) == source.question_namespace)
            own = side.str.replace("−", "-").str.extract(LEADING_NUMBER).cast(pl.Float64)
            if names := source.side_names():
                listed = pl.select(folded(pl.lit(pl.Series(names)))).to_series()
                own = folded(side).replace_strict(listed, range(len(names)), default=None, return_dtype=pl.Float64)
            place, is_ordered = pl.coalesce(place, pl.when(is_own).then(own)), is_ordered | is_own
    rows = rows.with_columns(place=place, is_ordered=is_ordered & (pl.col("answers") > 0))
    ordered = rows.filter("is_ordered")
    unclear = ordered.filter(pl.col("place").is_null() | pl.struct("event", "place").is_duplicated())
    for question, name in unclear.select("question", "side").head(1).rows():
        raise AuditError(
            f"ordered: the side of '{question}', {repr(name) if name else 'a blank'}, has no place of its own in its "
            "event. List the `sides` in order, or begin each `side` with its number, as in '1 low' and '2 high'."
        )
    return rows.select(pl.when("is_ordered").then("place")).to_series()
