"""The tables of a run that found its version already published."""

from pathlib import Path

import polars as pl

from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.statuses import SCORED
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.database import StoredTables
from oddsaudit.warehouse.ledger_view import published_rows


class PresentTables(StoredTables):
    """Renaming or reordering a file makes no new version, so files and lines come from this run, not the stored one."""

    def __init__(self, path: Path, analysis: Analysis) -> None:
        super().__init__(path)
        self.analysis = analysis

    def __getitem__(self, name: str) -> pl.DataFrame:
        analysis = self.analysis
        if name == "rejects" and len(analysis.rejects):
            return finish_table(name, [analysis.rejects], analysis.ledger)
        if name in ("ledger", "pairs"):
            ledger = published_rows(analysis.ledger, analysis.ledger.rows, analysis.study, analysis.files)
            return (ledger.filter(SCORED) if name == "pairs" else ledger).cast({pl.Enum: pl.String})
        return super().__getitem__(name)
