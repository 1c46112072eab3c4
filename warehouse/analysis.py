"""A study's ledger with all that goes with it: its version's name, and its tables."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version as installed_version
from typing import Any, Self

import polars as pl
import xxhash

from oddsaudit.schemas.fingerprint import report_fingerprint
from oddsaudit.schemas.records import Counts, Note, Provenance
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.transforms.arrays import blank_columns
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.groups import Groups
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.publishing import horizon_table, question_table
from oddsaudit.warehouse.catalog import Lake
from oddsaudit.warehouse.statistics.tables import Teller, compute_tables
from oddsaudit.warehouse.workers import thread_pool

HASHED_ROWS = 1_000_000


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
        digest = xxhash.xxh3_128(json.dumps(described, sort_keys=True).encode())
        questions = self.ledger.questions
        frames = (
            question_table(questions, self.study),
            questions.select("item", "flipped"),
            self.groups.of_question,
            self.ledger.rows.drop("file", "line"),
        )
        digest.update(json.dumps([frame.columns for frame in frames]).encode())
        with thread_pool() as pool:
            for hashed in pool.map(
                _hash_of, [column for frame in frames for column in frame.drop(blank_columns(frame))]
            ):
                digest.update(hashed)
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


def _hash_of(column: pl.Series) -> bytes:
    """Of its name and its values, however they lie in memory."""
    blanks, lengths, values = (xxhash.xxh3_128(f"{column.name} {len(column)}".encode()) for _ in range(3))
    column = column.to_physical()  # the study's own text names an Enum's namespaces
    for start in range(0, len(column), HASHED_ROWS):
        piece = column.slice(start, HASHED_ROWS)
        if column.has_nulls():
            blanks.update(piece.is_null().cast(pl.UInt8).to_numpy().data)
            piece = piece.drop_nulls()
        if piece.dtype == pl.String:
            lengths.update(piece.str.len_bytes().to_numpy().data)
            values.update(piece.str.join().item().encode())
        else:
            values.update(piece.to_numpy().data)
    return blanks.digest() + lengths.digest() + values.digest()
