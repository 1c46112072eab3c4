"""From a filled lake to a study's ledger, its version's name and its tables."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version as installed_version
from typing import Any

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts, Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.schemas.units import ALWAYS
from oddsaudit.transforms.caveats import rule_notes, unchecked
from oddsaudit.transforms.groups import Groups, group_questions
from oddsaudit.transforms.ledger import Ledger, build_ledger
from oddsaudit.transforms.overrides import apply_overrides, columns_named
from oddsaudit.transforms.picks import KIND_OF_RULE
from oddsaudit.transforms.plan import make_plan
from oddsaudit.transforms.publishing import question_columns
from oddsaudit.transforms.questions import describe_questions, resolve_questions
from oddsaudit.transforms.times import microseconds
from oddsaudit.warehouse.catalog import Catalog, load_catalog
from oddsaudit.warehouse.ingest import Bundle
from oddsaudit.warehouse.picking import pick_prices
from oddsaudit.warehouse.statistics.tables import compute_tables, finish_table
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class AsOf:
    time: datetime
    given: bool  # by the user, rather than the moment of the run


@dataclass(frozen=True)
class Analysis:
    study: Study
    ledger: Ledger
    groups: Groups
    rejects: pl.DataFrame
    notes: list[Note]
    files: list[str]
    counts: dict[str, Counts]

    def version(self) -> str:
        """A hash of every value that the results read. File names, lines and clock times stay out of it."""
        where = {"path", "url"}
        sources: Any = {"__all__": {**dict.fromkeys(where, True), "questions": {"__all__": where}}}
        described = [
            installed_version("oddsaudit"),
            self.study.model_dump(mode="json", exclude={"sources": sources}),
            self.ledger.series.rows(),
            [note.text for note in self.notes],
            self.rejects.group_by("source", "reason").len().sort("source", "reason").rows(),
        ]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        questions = question_columns(self.ledger.questions)
        digest.update(json.dumps(questions.columns).encode())
        for batch in questions.iter_slices(250_000):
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

    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table but the ledger itself and the record of the run."""
        computed = compute_tables(self.ledger, self.groups, self.study)
        for name, frame in {"rejects": self.rejects, "notes": self.note_table()}.items():
            computed[name] = finish_table(name, [frame], self.ledger)
        return {name: computed.get(name, table.empty()) for name, table in TABLES.items()}


def settle_questions(study: Study, catalog: Catalog, as_of: AsOf) -> tuple[pl.DataFrame, list[Note], list[int]]:
    """The questions with their outcomes, what is doubtful about them, and how many each override matched."""
    questions, notes = describe_questions(catalog.ids, catalog.facts, columns_named(study))
    questions, resolutions, overridden = apply_overrides(questions, catalog.resolutions, study)
    return resolve_questions(questions, resolutions, microseconds(as_of.time)), notes, overridden


def analyse(
    workspace: Workspace, study: Study, bundles: Sequence[Bundle], as_of: AsOf, steps: Steps, notes: Sequence[Note] = ()
) -> Analysis:
    catalog = load_catalog(workspace, study, bundles)
    if catalog.ids.is_empty():
        raise AuditError(f"Study '{study.name}' has no questions: its sources have no rows, or `sql` dropped them all.")
    questions, doubts, overridden = settle_questions(study, catalog, as_of)
    questions = questions.with_columns(item=pl.int_range(pl.len(), dtype=pl.UInt32), flipped=False)
    groups = group_questions(questions, study)
    plan = make_plan(study, questions, catalog.index)
    now = microseconds(as_of.time)
    kinds = sorted({KIND_OF_RULE[rule] for rule in study.price})
    picks = pick_prices(workspace, study.name, catalog, plan, kinds, now if as_of.given else ALWAYS, steps)
    ledger = build_ledger(study, plan, picks, now)

    rejects = catalog.rejects.sort("file", "line", "reason").select(
        source=pl.lit(pl.Series([source.name for source in study.sources])).gather(pl.col("source")),
        file=pl.lit(pl.Series(catalog.files)).gather(pl.col("file")),
        line="line",
        reason="reason",
    )
    all_notes = [*notes, *rule_notes(ledger, study, overridden), *doubts, *unchecked(ledger)]
    return Analysis(study, ledger, groups, rejects, all_notes, catalog.files, catalog.counts)
