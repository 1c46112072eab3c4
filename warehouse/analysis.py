"""From a filled lake to a study's ledger, its version's name and its tables."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version as installed_version
from typing import Any

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.preloading import finish_preloading
from oddsaudit.schemas.records import Counts, Note, Occasion
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.schemas.units import ALWAYS
from oddsaudit.transforms.caveats import rule_notes, unchecked
from oddsaudit.transforms.cycles import in_scope, with_cycles
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.groups import Groups, group_questions
from oddsaudit.transforms.halts import halt_notes, halt_waits
from oddsaudit.transforms.hindsight import mark_prices_that_are_results, refuse_close_as_schedule
from oddsaudit.transforms.ledger import Ledger, build_ledger
from oddsaudit.transforms.matches import with_items
from oddsaudit.transforms.overrides import with_numbers
from oddsaudit.transforms.picks import KIND_OF_RULE
from oddsaudit.transforms.plan import make_plan, unused_labels
from oddsaudit.transforms.publishing import question_columns
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.times import microseconds
from oddsaudit.warehouse.catalog import load_catalog, settle_questions
from oddsaudit.warehouse.ingest import Bundle
from oddsaudit.warehouse.picking import look_before_halts, pick_prices
from oddsaudit.warehouse.readers.matches import read_matches
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Analysis:
    study: Study
    ledger: Ledger
    groups: Groups
    rejects: pl.DataFrame
    notes: list[Note]
    files: list[str]
    counts: dict[str, Counts]
    parts: list[str]
    is_whole: bool  # a backfill's scope left nothing out

    def version(self, release: str | None = None) -> str:
        """A hash of every value that the results read. File names, lines and clock times stay out of it."""
        where = {"path", "url", "base_url"}
        sources: Any = {"__all__": {**dict.fromkeys(where, True), "questions": {"__all__": where}}}
        described = [
            release or installed_version("oddsaudit"),
            self.study.model_dump(mode="json", exclude={"sources": sources, "calendar": True, "matches": True}),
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
        finish_preloading()
        from oddsaudit.warehouse.statistics.tables import compute_tables

        computed = compute_tables(self.ledger, self.groups, self.study)
        for name, frame in {"rejects": self.rejects, "notes": self.note_table()}.items():
            computed[name] = finish_table(name, [frame], self.ledger)
        return {name: computed.get(name, table.empty()) for name, table in TABLES.items()}


def analyse(
    workspace: Workspace, study: Study, occasion: Occasion, bundles: Sequence[Bundle], steps: Steps
) -> Analysis:
    catalog, now = load_catalog(workspace, study, bundles), microseconds(occasion.as_of)
    if catalog.ids.is_empty():
        raise AuditError(f"Study '{study.name}' has no questions: its sources have no rows, or `sql` dropped them all.")
    questions, doubts, overridden = settle_questions(study, catalog, now)
    questions = with_cycles(questions, study)
    questions, matched = with_items(questions, read_matches(workspace, occasion.inputs))
    wanted, narrowed = in_scope(questions, occasion.scope)

    groups, plan = group_questions(questions, study), make_plan(study, questions, catalog.index)
    refuse_close_as_schedule(questions, plan.horizons, study)
    waits = halt_waits(study, plan, now)
    plan = look_before_halts(catalog, plan, waits)
    kinds = sorted({KIND_OF_RULE[rule] for rule in study.price})
    picks = pick_prices(workspace, study.name, catalog, plan, kinds, now if occasion.as_of_given else ALWAYS, steps)
    ledger = replace(build_ledger(study, plan, picks, now), questions=with_numbers(questions, study))
    if not wanted.all():
        ledger = replace(ledger, rows=ledger.rows.filter(wanted.gather(ledger.rows[ID])))
    ledger, too_good = mark_prices_that_are_results(ledger, study)

    rejects = catalog.rejects.sort("file", "line", "reason").select(
        source=pl.lit(pl.Series([source.name for source in study.sources])).gather(pl.col("source")),
        file=pl.lit(pl.Series(catalog.files)).gather(pl.col("file")),
        line="line",
        reason="reason",
    )
    notes = [
        *dict.fromkeys([*occasion.notes, *narrowed]),
        *rule_notes(ledger, study, overridden),
        *matched,
        *doubts,
        *halt_notes(study, plan, waits),
        *too_good,
        *unused_labels(plan),
        *groups.notes(study),
        *unchecked(ledger),
    ]
    parts, is_whole = [bundle.key for bundle in bundles], all(note.topic != "scope" for note in notes)
    if not is_whole:  # a rule may well be meant for the part that was left out
        notes = [note for note in notes if note.topic != "unmatched"]
    if not is_whole or any(note.topic == "out_of_date" for note in notes):
        present = set(ledger.series["forecaster"])
        possible = [comparison for comparison in study.comparisons if present.issuperset(comparison.forecasters)]
        study = study.model_copy(update={"comparisons": possible})
    return Analysis(study, ledger, groups, rejects, notes, catalog.files, catalog.counts, parts, is_whole)
