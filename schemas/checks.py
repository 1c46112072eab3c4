"""Building pandera schemas from the column definitions, and holding a frame to one."""

import threading
from collections.abc import Callable, Mapping, Sequence

import pandera.polars as pandera
import polars as pl
from pandera.errors import SchemaErrors

from oddsaudit.schemas.columns import Column
from oddsaudit.schemas.errors import CheckError

# pandera registers its backends on first use and switches a shared setting as it validates.
_ONE_AT_A_TIME = threading.Lock()


def check(name: str, holds: pl.Expr) -> pandera.Check:
    """A named check that a condition is false for no row."""
    return pandera.Check(lambda data: _is_true(data, holds.all()), name=name, error=name)


def column_schema(
    name: str,
    columns: Mapping[str, Column],
    checks: Sequence[pandera.Check] = (),
    key: Sequence[str] = (),
    is_cast: bool = False,
) -> pandera.DataFrameSchema:
    """A schema of types, blanks, ranges and vocabularies. A column that may be blank may also be absent.

    A frame that `is_cast` to these columns cannot have other types, which are the slowest thing to check.
    """
    required = {name: pl.col(name).is_not_null() for name, column in columns.items() if not column.nullable}
    ranges = {name: pl.col(name).is_between(*column.within) for name, column in columns.items() if column.within}
    words = {name: pl.col(name).is_in(column.one_of) for name, column in columns.items() if column.one_of}
    kinds = {
        "a required value is never blank": required,
        "every number is within its range": ranges,
        "every label is a known word": words,
    }
    types = {name: pandera.Column(one.dtype, nullable=True, required=not one.nullable) for name, one in columns.items()}
    return pandera.DataFrameSchema(
        {} if is_cast else types,
        checks=[
            *(pandera.Check(_in_every_column(rules), name=kind, error=kind) for kind, rules in kinds.items() if rules),
            *checks,
        ],
        unique=list(key) or None,
        name=name,
    )


def _in_every_column(rules: Mapping[str, pl.Expr]) -> Callable[[pandera.PolarsData], bool]:
    """Each pandera check is a query of its own, so the columns share one."""

    def holds(data: pandera.PolarsData) -> bool:
        present = [rules[name].all() for name in data.lazyframe.collect_schema() if name in rules]
        return _is_true(data, pl.all_horizontal(True, *present))

    return holds


def _is_true(data: pandera.PolarsData, verdict: pl.Expr) -> bool:
    """Handed a frame, pandera would run three more queries to describe it."""
    return bool(data.lazyframe.select(verdict).collect().item())


def validate(schema: pandera.DataFrameSchema, frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    # On a LazyFrame pandera would skip every check of values.
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    with _ONE_AT_A_TIME:
        try:
            schema.validate(frame, lazy=True)
        except SchemaErrors as errors:
            failed = [getattr(error.check, "name", None) or str(error) for error in errors.schema_errors]
            raise CheckError(str(schema.name), "; ".join(failed)) from errors
    return frame
