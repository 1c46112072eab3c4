"""Everything that the lake holds for one study, short of the quotes themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import cast

import numpy as np
import polars as pl

from oddsaudit.schemas.columns import Column
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import GIVEN
from oddsaudit.schemas.records import Counts, Note, Provenance
from oddsaudit.schemas.stages import QUESTIONS, REJECTS, RESOLUTIONS, empty
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.overrides import apply_overrides, columns_named, labels_named
from oddsaudit.transforms.questions import (
    ID,
    QUESTIONS_TABLE,
    VENUE,
    describe_questions,
    number_questions,
    refuse_two_titles,
    resolve_questions,
)
from oddsaudit.transforms.spelling import one_spelling
from oddsaudit.transforms.withholding import IS_SIGHTING, WITHHELD, Withheld
from oddsaudit.warehouse.chunks import INDEX, TIMELINE_KEYS
from oddsaudit.warehouse.ingest import Bundle
from oddsaudit.warehouse.lake import Part
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workers import thread_pool
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Chunk:
    """A sorted file of quotes, and where its index lies within the catalog's."""

    part: Part
    name: str
    first_input: int
    index_rows: slice

    @property
    def checksum(self) -> str:
        return self.part.summary.checksums[self.name]

    def read(self) -> pl.DataFrame:
        return self.part.read(self.name)


@dataclass(frozen=True)
class Catalog:
    """In these frames `file` is a place in `files`, and `question_id` a row of `ids`."""

    ids: pl.DataFrame
    index: pl.DataFrame
    facts: pl.DataFrame
    resolutions: pl.DataFrame
    rejects: pl.DataFrame
    chunks: list[Chunk]
    files: list[str]
    source_of_file: pl.Series
    counts: dict[str, Counts]


@dataclass(frozen=True)
class Lake:
    """A run's parts of the lake, with all that they say of each question merged into one row."""

    provenance: Provenance
    parts: list[str]
    catalog: Catalog
    questions: pl.DataFrame
    doubts: list[Note]  # where the inputs disagree
    overridden: list[int]  # how many questions each override matched


def withheld_by_source(workspace: Workspace, study: Study, bundles: Sequence[Bundle]) -> list[Withheld]:
    found = [Withheld()] * len(study.sources)
    for bundle in bundles:
        for member in bundle.inputs:
            if member.name == WITHHELD:
                found[bundle.source] = Withheld.model_validate_json(
                    checked_blob(workspace, member.receipt).read_bytes()
                )
    return found


def load_catalog(workspace: Workspace, study: Study, bundles: Sequence[Bundle]) -> Catalog:
    parts = [(bundle, cast(Part, Part.find(workspace, bundle.key))) for bundle in bundles]
    _refuse_unused_mappings(study, parts)
    withheld = withheld_by_source(workspace, study, bundles)
    no_source = pl.lit(None, pl.UInt16).alias("source")

    def read(bundle: Bundle, part: Part, name: str, coded: list[str]) -> pl.DataFrame:
        frame, is_shared = part.read(name, coded), study.shares_namespace(study.sources[bundle.source])
        return withheld[bundle.source].applied(frame, bundle.precedence, is_shared) if coded else frame

    def gather(name: str, columns: dict[str, Column]) -> pl.DataFrame:
        coded = ["question"] if "question" in columns else []
        frames = [
            read(bundle, part, name, coded).with_columns(
                pl.col("file") + bundle.first_input,
                source=pl.lit(bundle.source, pl.UInt16),
                precedence=pl.lit(bundle.precedence, pl.UInt8),
            )
            for bundle, part in parts
            if part.has(name)
        ]
        blank = empty(columns).cast(dict.fromkeys(coded, pl.Categorical))
        return pl.concat([blank.with_columns(no_source, precedence=pl.lit(0, pl.UInt8)), *frames], how="diagonal")

    def read_index(job: tuple[Bundle, Part, int]) -> pl.DataFrame:
        bundle, part, number = job
        return part.read(f"index-{number}", TIMELINE_KEYS).with_columns(source=pl.lit(bundle.source, pl.UInt16))

    jobs = [(bundle, part, number) for bundle, part in parts for number in range(part.summary.chunks)]
    with thread_pool() as pool:
        small = [pool.submit(gather, *table) for table in (("questions", QUESTIONS), ("resolutions", RESOLUTIONS))]
        indexes = list(pool.map(read_index, jobs))
        small_frames = [future.result() for future in small]
    starts = [0, *accumulate(map(len, indexes))]
    chunks = [
        Chunk(part, f"quotes-{number}", bundle.first_input, slice(*rows))
        for (bundle, part, number), rows in zip(jobs, pairwise(starts), strict=True)
    ]
    no_index = pl.DataFrame(schema=INDEX).cast(dict.fromkeys(TIMELINE_KEYS, pl.Categorical)).with_columns(no_source)

    ids, (index, facts, resolutions) = number_questions([pl.concat([no_index, *indexes]), *small_frames], study)
    counts = {source.name: Counts() for source in study.sources}
    for bundle, part in parts:
        counts[study.sources[bundle.source].name] += _counts(bundle, part, withheld[bundle.source])
    files = [member.name for bundle in bundles for member in bundle.inputs]
    source_of_file = pl.Series([bundle.source for bundle in bundles for _ in bundle.inputs], dtype=pl.UInt16)
    catalog = Catalog(ids, index, facts, resolutions, gather("rejects", REJECTS), chunks, files, source_of_file, counts)
    _refuse_tables_that_miss(study, catalog, {bundle.source for bundle in bundles if bundle.precedence == VENUE})
    return catalog


def _counts(bundle: Bundle, part: Part, withheld: Withheld) -> Counts:
    """A venue's rows on a withheld question count as dropped."""
    if bundle.precedence != VENUE or not withheld.questions or not part.has("questions"):
        return part.summary.counts
    rows = len(part.read("questions").filter(IS_SIGHTING, pl.col("question").is_in(withheld.questions)))
    return part.summary.counts + Counts(stored=-rows, dropped=rows)


def open_lake(
    workspace: Workspace, study: Study, provenance: Provenance, bundles: Sequence[Bundle], earlier: Lake | None = None
) -> Lake:
    """`earlier` is the same run's lake before its venues' prices were fetched."""
    catalog, parts = load_catalog(workspace, study, bundles), [bundle.key for bundle in bundles]
    if earlier and _describe_alike(earlier.catalog, catalog):
        return replace(earlier, provenance=provenance, parts=parts, catalog=catalog)
    facts = catalog.facts.with_columns(
        one_spelling(labels) for labels in catalog.facts if labels.name in labels_named(study)
    )
    refuse_two_titles(catalog.ids, facts, study)
    questions, doubts = describe_questions(catalog.ids, facts, columns_named(study))
    questions, resolutions, overridden = apply_overrides(questions, catalog.resolutions, study)
    questions = resolve_questions(questions, resolutions, provenance.now)
    return Lake(provenance, parts, catalog, questions, doubts, overridden)


def _describe_alike(one: Catalog, other: Catalog) -> bool:
    """Whether they say the same of the same questions. New inputs renumber the files, so those are left aside."""
    pairs = ((one.facts, other.facts), (one.resolutions, other.resolutions))
    return one.ids.equals(other.ids) and all(ours.drop("file").equals(theirs.drop("file")) for ours, theirs in pairs)


def _refuse_unused_mappings(study: Study, parts: list[tuple[Bundle, Part]]) -> None:
    """A mapped column may be in any of a source's tables, but it must be in one."""
    for place, source in enumerate(study.sources):
        found = {role for bundle, part in parts if bundle.source == place for role in part.summary.roles}
        is_read = any(bundle.source == place for bundle, _ in parts)
        for role in sorted(source.columns.keys() - found) if is_read else []:
            raise AuditError(
                f"Source '{source.name}': none of its tables has the column '{', '.join(source.columns[role])}', "
                f"which `{role}` names. Check its spelling."
            )


def _refuse_tables_that_miss(study: Study, catalog: Catalog, venues: set[int]) -> None:
    """Faults that would otherwise pass for pending questions, or for a horizon that nobody asked for."""
    for place, source in enumerate(study.sources):
        index = catalog.index.lazy().filter(source=place)
        is_given = pl.col("label").eq_missing(GIVEN)
        if place in venues or not catalog.index["source"].eq(place).any():
            continue
        if index.select(is_given.any() & ~is_given.all()).collect().item():
            raise AuditError(
                f"Source '{source.name}': some of its files have a `time` or `horizon` column and some have neither. "
                "Name that column alike in all, or give the others a source of their own."
            )
        listed = catalog.facts.filter(source=place, precedence=QUESTIONS_TABLE)[ID]
        is_listed = np.zeros(len(catalog.ids), dtype=bool)
        is_listed[listed.to_numpy()] = True
        if len(listed) and not is_listed[catalog.index[ID].to_numpy()].any():
            ours, theirs = (catalog.ids["question"][ids[0]] for ids in (index.select(ID).collect()[ID], listed))
            raise AuditError(
                f"Source '{source.name}': its quotes and its `questions` have no id in common: they have ids such as "
                f"'{ours}' and '{theirs}'. Check the column that `question` names in each."
            )
