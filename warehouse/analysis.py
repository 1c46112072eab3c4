"""A study's ledger with all that goes with it: its version's name, and its tables."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version as installed_version
from typing import Any, Self

import polars as pl

from oddsaudit.schemas.fingerprint import report_fingerprint
from oddsaudit.schemas.records import Counts, Note, Provenance
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.groups import Groups
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.publishing import horizon_table, question_table
from oddsaudit.warehouse.catalog import Lake
from oddsaudit.warehouse.statistics.tables import Teller, compute_tables


@dataclass(frozen=True)
class Analysis:
    study: Study
    provenance: Provenance
    ledger: Ledger
    groups: Groups
    rejects: pl.DataFrame
    notes: list[Note]
    files: list[str]
    counts: dict[str, Counts]
    parts: list[str]
    moves_latest: bool  # neither --as-of nor a backfill's scope left anything out

    @classmethod
    def of(cls, study: Study, lake: Lake, ledger: Ledger, groups: Groups, notes: list[Note]) -> Self:
        catalog = lake.catalog
        rejects = catalog.rejects.sort("file", "line", "reason").select(
            source=pl.lit(pl.Series([source.name for source in study.sources])).gather(pl.col("source")),
            file=pl.lit(pl.Series(catalog.files)).gather(pl.col("file")),
            line="line",
            reason="reason",
        )
        topics = {note.topic for note in notes}
        if "scope" in topics:  # a rule may well be meant for what was left out
            notes = [note for note in notes if note.topic != "unmatched"]
        if topics & {"scope", "out_of_date"}:
            present = set(ledger.series["forecaster"])
            possible = [comparison for comparison in study.comparisons if present.issuperset(comparison.forecasters)]
            study = study.model_copy(update={"comparisons": possible})
        moves_latest = "scope" not in topics and not lake.provenance.as_of_given
        return cls(
            study,
            lake.provenance,
            ledger,
            groups,
            rejects,
            notes,
            catalog.files,
            catalog.counts,
            lake.parts,
            moves_latest,
        )

    @cached_property
    def version(self) -> str:
        """A hash of the code and of every value that it reads. File names, lines and clock times stay out of it."""
        where = {"path", "url", "base_url"}
        sources: Any = {"__all__": {**dict.fromkeys([*where, "fresh_within"], True), "questions": {"__all__": where}}}
        unread = dict.fromkeys(("calendar", "matches", "notify", "publish_to", "keep"), True)
        described = [
            installed_version("oddsaudit"),
            report_fingerprint(),
            self.provenance.now if self.provenance.as_of_given else None,  # which the report states
            self.study.model_dump(mode="json", exclude={"sources": sources, **unread}),
            self.ledger.series.rows(),
            [note.text for note in self.notes],
            self.rejects.group_by("source", "reason").len().sort("source", "reason").rows(),
        ]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        questions = question_table(self.ledger.questions, self.study)
        digest.update(json.dumps(questions.columns).encode())
        for batch in questions.with_columns(pl.col(pl.Datetime, pl.Date).to_physical()).iter_slices(250_000):
            digest.update(batch.write_csv(include_header=False).encode())
        numbers = [*self.ledger.rows.drop("file", "line"), *self.ledger.questions.select("item", "flipped")]
        for column in [*numbers, *self.groups.of_question]:
            digest.update(f"{column.name} {len(column)} {column.null_count()}".encode())
            if 0 < column.null_count() < len(column):
                digest.update(column.is_null().to_numpy().data)
            digest.update(column.drop_nulls().to_physical().to_numpy().data)
        return digest.hexdigest()[:16]

    def note_table(self) -> pl.DataFrame:
        return pl.DataFrame([dict(note) for note in self.notes], schema=TABLES["notes"].empty().schema)

    def tables(self, tell: Teller) -> dict[str, pl.DataFrame]:
        """Every table but the ledger itself and the record of the run."""
        computed = compute_tables(self.ledger, self.groups, self.study, tell)
        for name, frame in {
            "rejects": self.rejects,
            "notes": self.note_table(),
            "horizons": horizon_table(self.ledger),
        }.items():
            computed[name] = finish_table(name, [frame], self.ledger)
        return {name: computed.get(name, table.empty()) for name, table in TABLES.items()}
