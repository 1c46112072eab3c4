"""Labels as people type them: one spelling for each, and numbers as numbers."""

from collections.abc import Sequence

import polars as pl

from oddsaudit.transforms import cells

# A leading zero or more digits than a float holds marks an id, and so does a column's name.
NUMBER = r"^[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?$"
ID_NAME = r"(^|[^a-z])(id|code|key|ticker|slug|zip|fips)$"


def folded(text: pl.Expr) -> pl.Expr:
    """Text without the case and spacing that people vary."""
    return text.cast(pl.String).str.normalize("NFC").str.to_lowercase().str.replace_all(r"\s+", " ")


def one_spelling(labels: pl.Series, preferred: Sequence[str] = ()) -> pl.Series:
    """Labels that differ only in case or spacing, all spelled in a preferred way, or else as the first in order."""
    spellings = labels.unique().drop_nulls().cast(pl.String).to_frame("typed")
    typed = pl.col("typed")
    spellings = spellings.with_columns(key=folded(typed))
    if spellings["key"].is_unique().all():
        return labels
    # `Sport` reads better than `SPORT`, which sorts before it.
    best = typed.sort_by(~typed.is_in(preferred), typed == typed.str.to_uppercase(), typed).first().over("key")
    changes = spellings.with_columns(best=best).filter(typed != pl.col("best"))
    return labels.cast(pl.String).replace(changes["typed"], changes["best"]).cast(labels.dtype)


def as_numbers(texts: pl.Series, missing: list[str]) -> pl.Series:
    """A column of numbers as numbers. Any other stays as typed, and so does one in which 1.1 and 1.10 would merge."""
    distinct = texts.unique().drop_nulls()
    if missing:
        distinct = distinct.filter(distinct.str.contains(NUMBER) | ~cells.is_marker(distinct, missing))
    spelled = distinct.str.replace("−", "-", literal=True)
    # A comma is a decimal mark only where some cell shows that it cannot be grouping thousands.
    if spelled.str.contains(r"^[-+]?(0,\d+|\d+,(\d\d?|\d{4,}))$").any() and not spelled.str.contains(r"\.").any():
        spelled = spelled.str.replace(",", ".", literal=True)
    elif spelled.str.contains(r",\d{3}[,.]").any():
        spelled = spelled.str.replace_all(r",(\d{3})", "${1}")
    if (
        distinct.is_empty()
        or pl.Series([texts.name]).str.contains(ID_NAME)[0]
        or not spelled.str.contains(NUMBER).all()
    ):
        return texts
    numbers = spelled.cast(pl.Float64 if spelled.str.contains("[.eE]").any() else pl.Int64)
    if spelled.str.replace(r"\.0*$", "").n_unique() > numbers.n_unique():
        return texts
    return texts.replace_strict(distinct, numbers, default=None)
