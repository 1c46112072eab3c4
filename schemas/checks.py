"""pandera checks of each stage's output, built from the column definitions."""

import threading
from collections.abc import Mapping, Sequence

import polars as pl

from oddsaudit.schemas.columns import Column
from oddsaudit.schemas.errors import AuditError

# pandera registers its backends on first use and switches a shared setting as it validates.
_ONE_AT_A_TIME = threading.Lock()


class CheckError(AuditError):
    """A stage produced something impossible: a fault in oddsaudit, not in the user's files."""

    def __init__(self, stage: str, cause: str) -> None:
        super().__init__(stage, cause)

    def __str__(self) -> str:
        stage, cause = self.args
        return f"Internal check of {stage} failed, so nothing was published: {cause}. Please report this."


def check(
    frame: pl.DataFrame | pl.LazyFrame,
    stage: str,
    columns: Mapping[str, Column],
    *,
    key: Sequence[str] = (),
    rules: Mapping[str, pl.Expr] | None = None,
) -> pl.DataFrame:
    """Check types, nulls, ranges, the key and any row rules. A nullable column may be absent."""
    # On a LazyFrame pandera would skip every check of values.
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
    with _ONE_AT_A_TIME:
        import pandera.polars as pandera
        from pandera.errors import SchemaError

        def holds(name: str, rule: pl.Expr) -> pandera.Check:
            return pandera.Check(lambda data: data.lazyframe.select(rule.all()), error=name)

        # Each pandera check is a query of its own, so the rules run as one and are told apart only on failure.
        value_rules = {**_value_rules(frame, columns), **(rules or {})}
        schema = pandera.DataFrameSchema(
            {
                name: pandera.Column(column.dtype, nullable=True)
                for name, column in columns.items()
                if name in frame.columns or not column.nullable
            },
            checks=[holds("values", pl.all_horizontal(rule.all() for rule in value_rules.values()))]
            if value_rules
            else [],
            unique=list(key) or None,
        )
        try:
            schema.validate(frame)
        except (SchemaError, pl.exceptions.ColumnNotFoundError) as error:
            broken = [name for name, rule in value_rules.items() if not frame.select(rule.all()).item()]
            raise CheckError(stage, "; ".join(broken) or str(error)) from error
    return frame


def _value_rules(frame: pl.DataFrame, columns: Mapping[str, Column]) -> dict[str, pl.Expr]:
    rules = {}
    for name, column in columns.items():
        if frame.schema.get(name) != column.dtype:
            continue
        if not column.nullable:
            rules[f"{name} is never null"] = pl.col(name).is_not_null()
        if column.within:
            rules[f"{name} is within {column.within}"] = pl.col(name).is_between(*column.within)
        if column.one_of:
            rules[f"{name} is one of {column.one_of}"] = pl.col(name).is_in(column.one_of)
    return rules
