"""The tables of an analysis that is stored nowhere, as after `score`. Each is made when it is first asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

import duckdb
import polars as pl

from oddsaudit.schemas.errors import nearest
from oddsaudit.schemas.tables import TABLES
from oddsaudit.schemas.units import WEIGHTINGS
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.publishing import horizon_table, question_table
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import SCORED
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.blank_tables import create_tables
from oddsaudit.warehouse.database import fill_tables
from oddsaudit.warehouse.ledger_view import VIEWS, published_rows, write_ledger
from oddsaudit.warehouse.statistics.tables import Teller, compute_tables

OF_VERSIONS = ("manifest", "history", "sources")
NAMES = [*(name for name in TABLES if name not in OF_VERSIONS), *VIEWS]


class UnstoredTables(Mapping[str, pl.DataFrame]):
    def __init__(self, analysis: Analysis, tell: Teller) -> None:
        self.analysis, self.tell = analysis, tell
        given = {
            "rejects": analysis.rejects,
            "notes": analysis.note_table(),
            "horizons": horizon_table(analysis.ledger),
        }
        self.frames = {name: finish_table(name, [frame], analysis.ledger) for name, frame in given.items()}
        self.has_computed = False

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in NAMES:
            raise KeyError(f"There is no table '{name}'. {nearest(name, NAMES)}")
        ledger = self.analysis.ledger
        if name == "questions":
            questions = question_table(ledger.questions, self.analysis.study)
            return questions[ledger.rows[ID].unique().sort()].cast({pl.Enum: pl.String})
        if name not in TABLES:
            return self._ledger.filter(SCORED) if name == "pairs" else self._ledger.clone()
        if name not in self.frames:
            # Tables share their sums, so whoever wants a second is spared a pass for each of the rest.
            self.frames |= self._computed(TABLES if self.has_computed else [name], WEIGHTINGS)
            self.has_computed = True
        return self.frames[name].clone()

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)

    def __len__(self) -> int:
        return len(NAMES)

    def equally_weighted(self, names: Collection[str]) -> dict[str, pl.DataFrame]:
        """Some tables in one pass, without the work of the other weightings."""
        frames = self.frames | self._computed(names, ["equal"])
        return {
            name: frames[name].filter(weighting="equal") if "weighting" in frames[name] else frames[name]
            for name in names
        }

    def attach_to(self, connection: duckdb.DuckDBPyConnection) -> None:
        """As the database `results`, in memory, with the tables and macros of a stored one."""
        self.frames |= self._computed(TABLES, WEIGHTINGS)
        connection.execute("ATTACH ':memory:' AS results; USE results")
        write_ledger(connection, self.analysis.ledger, self.analysis.study, self.analysis.files)
        create_tables(connection, self.frames)
        fill_tables(connection, self.frames)

    def _computed(self, names: Collection[str], weightings: Sequence[str]) -> dict[str, pl.DataFrame]:
        """Those that are not yet at hand."""
        analysis, lacking = self.analysis, [name for name in names if name not in self.frames]
        if not lacking:
            return {}
        computed = compute_tables(analysis.ledger, analysis.groups, analysis.study, self.tell, weightings, lacking)
        return {name: computed[name] if name in computed else TABLES[name].empty() for name in lacking}

    @cached_property
    def _ledger(self) -> pl.DataFrame:
        ledger = self.analysis.ledger
        rows = published_rows(ledger, ledger.rows, self.analysis.study, self.analysis.files)
        return rows.cast({pl.Enum: pl.String}).sort("file", "line", nulls_last=True, maintain_order=True)
