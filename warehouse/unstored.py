"""The tables of an analysis that is stored nowhere, as after `score`."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import duckdb
import polars as pl

from oddsaudit.schemas.errors import nearest
from oddsaudit.transforms.publishing import question_table
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import SCORED
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.database import write_tables
from oddsaudit.warehouse.ledger_view import published_rows, write_ledger

OF_VERSIONS = ("manifest", "history", "sources")


class UnstoredTables(Mapping[str, pl.DataFrame]):
    """The ledger gets its published form only when it is asked for."""

    def __init__(self, analysis: Analysis, frames: dict[str, pl.DataFrame]) -> None:
        self.analysis, self.frames = analysis, frames
        self.names = [*(name for name in frames if name not in OF_VERSIONS), "ledger", "pairs", "questions"]

    @cached_property
    def _ledger(self) -> pl.DataFrame:
        ledger = self.analysis.ledger
        rows = published_rows(ledger, ledger.rows, self.analysis.study, self.analysis.files)
        return rows.cast({pl.Enum: pl.String}).sort("file", "line", nulls_last=True, maintain_order=True)

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self.names:
            raise KeyError(f"There is no table '{name}'. {nearest(name, self.names)}")
        if name in self.frames:
            return self.frames[name].clone()
        if name == "questions":
            questions = question_table(self.analysis.ledger.questions, self.analysis.study)
            return questions[self.analysis.ledger.rows[ID].unique().sort()].cast({pl.Enum: pl.String})
        return self._ledger.filter(SCORED) if name == "pairs" else self._ledger.clone()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def attach_to(self, connection: duckdb.DuckDBPyConnection) -> None:
        """As the database `results`, in memory, with the tables and macros of a stored one."""
        connection.execute("ATTACH ':memory:' AS results; USE results")
        write_ledger(connection, self.analysis.ledger, self.analysis.study, self.analysis.files)
        write_tables(connection, self.frames)
