"""Everything that the lake holds for one study, short of the quotes themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice, pairwise
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from oddsaudit.schemas.columns import Column
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import GIVEN
from oddsaudit.schemas.records import Counts, Note, Provenance
from oddsaudit.schemas.stages import QUESTIONS, REJECTS, RESOLUTIONS, empty
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import PRICES
from oddsaudit.transforms.overrides import apply_overrides, columns_named, with_one_spelling
from oddsaudit.transforms.questions import (
    ID,
    QUESTIONS_TABLE,
    VENUE,
    describe_questions,
    refuse_two_titles,
    resolve_questions,
)
from oddsaudit.transforms.withholding import IS_SIGHTING, WITHHELD, Withheld
from oddsaudit.warehouse.chunks import INDEX, whole_index
from oddsaudit.warehouse.ingest import Bundle
from oddsaudit.warehouse.lake import Part
from oddsaudit.warehouse.numbering import IdColumn, Numbers, number_questions
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workers import thread_pool
from oddsaudit.warehouse.workspace import Workspace

NUMBERED = {ID: pl.UInt32, "source": pl.UInt16, "precedence": pl.UInt8}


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
        """As they are stored. Few of the rows will be needed `as_quotes`."""
        return self.part.read(self.name)

    def as_quotes(self, rows: pl.DataFrame) -> pl.DataFrame:
        step = self.part.price_step(self.name)
        prices = (one.cast(pl.Int32) * step for one in rows if one.name in PRICES)
        return rows.with_columns(*prices, file="file" if "file" in rows.columns else pl.lit(0, pl.UInt32))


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

    def without(self, *frames: str) -> "Lake":
        """With some of the catalog's frames emptied, once the steps that read them are done."""
        return replace(
            self, catalog=replace(self.catalog, **{name: getattr(self.catalog, name).clear() for name in frames})
        )


def withheld_by_source(workspace: Workspace, study: Study, bundles: Sequence[Bundle]) -> list[Withheld]:
    found = [Withheld()] * len(study.sources)
    for bundle in bundles:
        for member in bundle.inputs:
            if member.name == WITHHELD:
                found[bundle.source] = Withheld.model_validate_json(
                    checked_blob(workspace, member.receipt).read_bytes()
                )
    return found


@dataclass(frozen=True)
class _File:
    """One of a part's files, without what its source withholds."""

    bundle: Bundle
    part: Part
    name: str
    withheld: Withheld = field(default_factory=Withheld)
    shares_namespace: bool = False

    @property
    def ids(self) -> IdColumn:
        key = (
            f"{self.part.summary.checksums[self.name]} {self.withheld} {self.bundle.precedence} {self.shares_namespace}"
        )
        return IdColumn(xxhash.xxh3_128_hexdigest(key.encode()), lambda: self._read(only=["question"])["question"])

    def rows(self) -> pl.DataFrame:
        """All but the ids, which are slow to read and seldom needed."""
        rows = self._read(without=["question"]).drop("question", strict=False)
        return rows.with_columns(
            *([pl.col("file") + self.bundle.first_input] if "file" in rows.columns else []),
            source=pl.lit(self.bundle.source, pl.UInt16),
            precedence=pl.lit(self.bundle.precedence, pl.UInt8),
        )

    def _read(self, only: Sequence[str] = (), without: Sequence[str] = ()) -> pl.DataFrame:
        if self.withheld == Withheld():
            return self.part.read(self.name, only, without)
        return self.withheld.applied(self.part.read(self.name), self.bundle.precedence, self.shares_namespace)


def _number(workspace: Workspace, study: Study, files: Sequence[_File]) -> tuple[pl.DataFrame, list[Numbers]]:
    """The questions in order of namespace and id, each with its first source; and each file's rows as places there."""
    namespaces = sorted({source.question_namespace for source in study.sources})
    ids, numbers, first = [], {}, 0
    for place, namespace in enumerate(namespaces):
        own = {
            n: file for n, file in enumerate(files) if study.sources[file.bundle.source].question_namespace == namespace
        }
        cache = workspace.cache / "numbers" / study.name / str(place)
        names, places = number_questions(workspace, cache, [file.ids for file in own.values()])
        source = np.empty(len(names), dtype=np.uint16)
        for (n, file), rows in sorted(zip(own.items(), places, strict=True), key=lambda one: -one[0][1].bundle.source):
            source[rows], numbers[n] = file.bundle.source, rows + np.uint32(first)
        named = pl.DataFrame({"question": names, "source": source})
        ids.append(named.select(pl.lit(namespace, pl.Enum(namespaces)).alias("namespace"), pl.all()))
        first += len(names)
    return pl.concat(ids, rechunk=True), [numbers[n] for n in range(len(files))]


def _stacked(columns: dict[str, Column], frames: list[pl.DataFrame]) -> pl.DataFrame:
    blank = pl.DataFrame(schema=dict(empty(columns).schema) | NUMBERED).drop("question", strict=False)
    return pl.concat([blank, *frames], how="diagonal")


def load_catalog(workspace: Workspace, study: Study, bundles: Sequence[Bundle]) -> Catalog:
    parts = [(bundle, cast(Part, Part.find(workspace, bundle.key))) for bundle in bundles]
    _refuse_unused_mappings(study, parts)
    withheld = withheld_by_source(workspace, study, bundles)
    chunk_files = [
        _File(bundle, part, f"index-{number}") for bundle, part in parts for number in range(part.summary.chunks)
    ]
    fact_files, resolution_files = (
        [
            _File(bundle, part, name, withheld[bundle.source], study.shares_namespace(study.sources[bundle.source]))
            for bundle, part in parts
            for name in part.files(table)
        ]
        for table in ("questions", "resolutions")
    )
    with thread_pool() as pool:
        reading = [pool.submit(file.rows) for file in (*chunk_files, *fact_files, *resolution_files)]
        ids, numbers = _number(workspace, study, [*chunk_files, *fact_files, *resolution_files])
        numbered = (rows.result().with_columns(pl.Series(ID, own)) for rows, own in zip(reading, numbers, strict=True))
        indexes = [whole_index(rows) for rows in islice(numbered, len(chunk_files))]
        facts = _stacked(QUESTIONS, [*islice(numbered, len(fact_files))])
        resolutions = _stacked(RESOLUTIONS, [*numbered])
    pa.default_memory_pool().release_unused()  # Arrow would keep what it took for parsing
    starts = [0, *accumulate(map(len, indexes))]
    chunks = [
        Chunk(file.part, file.name.replace("index", "quotes"), file.bundle.first_input, slice(*rows))
        for file, rows in zip(chunk_files, pairwise(starts), strict=True)
    ]
    no_index = pl.DataFrame(schema=INDEX | NUMBERED).drop("question").cast({pl.String: pl.Categorical})
    index = pl.concat([no_index, *indexes], how="diagonal")
    rejects = _stacked(
        REJECTS, [_File(bundle, part, "rejects").rows() for bundle, part in parts if part.files("rejects")]
    )
    counts = {source.name: Counts() for source in study.sources}
    for bundle, part in parts:
        counts[study.sources[bundle.source].name] += _counts(bundle, part, withheld[bundle.source])
    files = [member.name for bundle in bundles for member in bundle.inputs]
    source_of_file = pl.Series([bundle.source for bundle in bundles for _ in bundle.inputs], dtype=pl.UInt16)
    catalog = Catalog(ids, index, facts, resolutions, rejects, chunks, files, source_of_file, counts)
    _refuse_tables_that_miss(study, catalog, {bundle.source for bundle in bundles if bundle.precedence == VENUE})
    return catalog


def _counts(bundle: Bundle, part: Part, withheld: Withheld) -> Counts:
    """A venue's rows on a withheld question count as dropped."""
    if bundle.precedence != VENUE or not withheld.questions:
        return part.summary.counts
    is_withheld = IS_SIGHTING & pl.col("question").is_in(withheld.questions)
    rows = sum(len(part.read(name).filter(is_withheld)) for name in part.files("questions"))
    return part.summary.counts + Counts(stored=-rows, dropped=rows)


def open_lake(
    workspace: Workspace, study: Study, provenance: Provenance, bundles: Sequence[Bundle], earlier: Lake | None = None
) -> Lake:
    """`earlier` is the same run's lake before its venues' prices were fetched."""
    catalog, parts = load_catalog(workspace, study, bundles), [bundle.key for bundle in bundles]
    if earlier and _describe_alike(earlier.catalog, catalog):
        return replace(earlier, provenance=provenance, parts=parts, catalog=catalog)
    facts = with_one_spelling(catalog.facts, study)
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
