"""Taking any library's table as a polars frame."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import polars as pl

from oddsaudit.schemas.errors import AuditError


def as_polars(table: Any, needed: Callable[[list[str]], list[bool]]) -> pl.DataFrame:
    """Only the columns that are `needed`, which is handed their names: others may be of a type that polars lacks."""
    try:
        if type(table).__module__.startswith("pandas"):
            table = table.rename(columns=str).loc[:, needed([*map(str, table.columns)])]
            # Mixed objects, intervals and periods have no plain type. As text, odd cells become rejects with a reason.
            odd = [name for name, kind in table.dtypes.items() if kind.kind not in "biufM" or hasattr(kind, "subtype")]
            table = table.astype(dict.fromkeys(odd, object)).astype(dict.fromkeys(odd, "string"))
        elif type(table).__module__.lstrip("_").startswith("duckdb"):  # a relation, or a connection with a result
            table = table.pl()
        frame = table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)
        return pl.DataFrame([one for one in compress(frame, needed(frame.columns)) if one.dtype != pl.Object])
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise AuditError(
            f"score takes a path, or a polars, pandas, Arrow or DuckDB table with distinct names: {error}"
        ) from None
