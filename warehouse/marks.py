"""What a run knew of its rows beyond the ledger's columns. A cut carries it along, so that `score` knows it too."""

from dataclasses import dataclass
from typing import Self

import duckdb
import polars as pl

from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import SERIES
from oddsaudit.schemas.units import PERIODS
from oddsaudit.transforms.cells import compound
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.overrides import column_called
from oddsaudit.warehouse.connections import literal


@dataclass(frozen=True)
class Marks:
    """Each frame has its keys, then the columns that it adds. Most runs have none."""

    frames: dict[tuple[str, ...], pl.DataFrame]
    cluster: str = "event"  # the column that the study clusters by

    @classmethod
    def of(cls, questions: pl.DataFrame, ledger: Ledger | None, study: Study) -> Self:
        """`questions` have their `item` and `flipped`."""
        frames: dict[tuple[str, ...], pl.DataFrame] = {}
        if len(matched := questions.filter(pl.col("item").is_duplicated() | pl.col("flipped"))):
            # By name, so that the pairs of several versions can be stacked.
            first = questions[matched["item"]]
            frames["namespace", "question"] = matched.select(
                pl.col("namespace").cast(pl.String),
                "question",
                item=compound([first["namespace"], first["question"]]),
                flipped="flipped",
            )
        if ledger and ledger.knew_results:
            knew = pl.col("series").is_in(list(ledger.knew_results))
            frames[SERIES] = ledger.series.select(*SERIES, knew_result=knew)
        return cls(frames, column_called(study.cluster, study, questions, "cluster", PERIODS))

    def on(self, rows: pl.DataFrame) -> pl.DataFrame:
        for keys, frame in self.frames.items():
            rows = rows.join(frame, on=keys, how="left", maintain_order="left")
        return rows if self.cluster == "event" else rows.with_columns(clustered_by=pl.lit(self.cluster))

    def add_to(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Put views with the marks in front of `results.ledger` and `results.pairs`."""
        joins = ""
        for place, (keys, frame) in enumerate(self.frames.items()):
            connection.register(f"marks_{place}", frame.to_arrow())
            joins += f" LEFT JOIN marks_{place} USING ({', '.join(keys)})"
        if self.cluster != "event":
            joins += f" CROSS JOIN (SELECT {literal(self.cluster)} AS clustered_by)"
        for name in ("ledger", "pairs") if joins else ():
            connection.execute(f"CREATE TEMP VIEW {name} AS FROM results.{name}{joins}")
