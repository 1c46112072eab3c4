"""Telling a cut of the ledger from a plain table, and giving its columns their published types again."""

from collections.abc import Collection

import polars as pl

from oddsaudit.schemas.columns import ADJUSTMENT, INSTANT, OUTCOME, STATUS
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import GIVEN, Horizon
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.tables import LEDGER
from oddsaudit.schemas.units import CERTAIN, PRICE_RULES
from oddsaudit.sources.tables.mapping import FORECASTERS, is_called
from oddsaudit.transforms import cells
from oddsaudit.transforms.statuses import PRICED, SCORED
from oddsaudit.transforms.times import instants

WORDS = {"status": STATUS, "outcome": OUTCOME, "adjustment": ADJUSTMENT, "price_rule": pl.Enum(PRICE_RULES)}
FLAGS = ("flipped", "knew_result")
MEND = "If the table is no cut of `pairs` or `ledger`, keep only the columns to score, and name them."


def is_cut(header: Collection[str], names_its_prices: bool) -> bool:
    """A table with the ledger's `p` and `y` is a cut, unless its user reads it as a plain one and nothing says so."""
    if not {"p", "y"} <= {*header}:
        return False
    if "price_rule" in header or "namespace" in header:
        return True
    # Read as a cut, forecasters under another heading would be pooled without a word.
    hides_forecasters = "forecaster" not in header and any(is_called(FORECASTERS, name) for name in header)
    return not (names_its_prices or "probability" in header or hides_forecasters)


def typed(cut: pl.DataFrame) -> pl.DataFrame:
    """A cut may have been through pandas or a CSV file."""

    def read(column: pl.Series) -> pl.Series:
        kind = LEDGER.columns[column.name].dtype if column.name in LEDGER.columns else None
        if column.name in FLAGS:
            values = cells.outcomes(column)["payout"] > 0
        elif kind is None:
            return column
        elif column.null_count() == len(column):
            return pl.repeat(None, len(column), dtype=kind, eager=True).alias(column.name)
        elif kind == INSTANT:
            values = instants(column, Parsing())["instant"].cast(INSTANT)
        elif kind == pl.Date:
            values = instants(column, Parsing())["instant"].cast(INSTANT).dt.date()
        elif column.name in WORDS:
            values = column.cast(pl.String).cast(WORDS[column.name], strict=False)
        elif kind == pl.String:
            return column.replace("", None) if column.dtype == pl.String else cells.texts(column)
        elif column.name == "y":
            paid = cells.outcomes(column)["payout"]
            values = paid.replace_strict({0: 0, CERTAIN: 1}, default=None, return_dtype=pl.Int32)
        elif kind in (pl.Float64, pl.Int64):
            values = cells.numbers(column).fill_nan(None)
            if column.name in ("p", "bid", "ask", "payout"):
                values = values.set(~values.is_between(0, 1).fill_null(True), None)
        else:
            return column
        if values.null_count() > column.null_count():
            for cell in cells.shown(column.filter(values.is_null() & cells.texts(column).is_not_null())).head(1):
                raise AuditError(f"The ledger's column '{column.name}' never holds '{cell}'. {MEND}")
        return values.cast(pl.String if column.name in WORDS else kind or pl.Boolean).alias(column.name)

    plain = [column for column in cut if not column.dtype.is_nested() and column.dtype != pl.Binary]
    return pl.DataFrame([*map(read, plain)])


def completed(cut: pl.DataFrame, name: str) -> pl.DataFrame:
    """A typed cut with every column of the ledger, and checked. `name` stands in for a forecaster or a source."""
    if cut.is_empty():
        raise AuditError("The cut has no rows, so there is nothing to score. Check its filter.")
    if "status" not in cut.columns and (cut["p"].has_nulls() or cut["y"].has_nulls()):
        raise AuditError(f"A cut of `ledger` must keep `status`, which says which rows are pairs. {MEND}")
    absent = {
        "forecaster": pl.lit(name),
        "namespace": pl.lit(name),
        "source": pl.lit(name),
        "question": pl.int_range(1, pl.len() + 1).cast(pl.String),
        "horizon": pl.lit(GIVEN),
        "price_rule": pl.lit("last"),
        "status": pl.lit("scored"),
    }
    cut = cut.with_columns(value.alias(column) for column, value in absent.items() if column not in cut.columns)
    cut = pl.concat([LEDGER.empty(), cut], how="diagonal")
    for column in (*LEDGER.key, "status"):
        if cut[column].has_nulls():
            raise AuditError(f"The ledger's column '{column}' is never blank, but here it is. {MEND}")
    for label in cut["horizon"].unique():
        try:
            Horizon.parse(label)
        except ValueError as error:
            raise AuditError(f"The column 'horizon': {error}. {MEND}") from None
    if cut.select(((PRICED & pl.col("p").is_null()) | (SCORED & pl.col("y").is_null())).any()).item():
        raise AuditError("Some scored rows of the cut have no `p` or no `y`. Filter them out.")
    return cut
