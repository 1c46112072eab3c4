"""The lake: immutable Parquet, a part for each bundle of raw files and way of parsing them."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import ParamSpec, cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from pydantic import ConfigDict, Field, ValidationError

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.errors import AuditError, CheckError
from oddsaudit.schemas.lake import LAKE
from oddsaudit.schemas.records import Counts, Record
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import PRICES, QUESTION_TEXTS
from oddsaudit.transforms.arrays import blank_columns
from oddsaudit.transforms.cells import has_repeats
from oddsaudit.transforms.price_steps import in_steps
from oddsaudit.warehouse.chunks import sort_chunk
from oddsaudit.warehouse.workers import THREADS, Result, one_ahead
from oddsaudit.warehouse.workspace import Workspace, move_into_place

Arguments = ParamSpec("Arguments")
# Each thread sorts or searches one chunk at a time, which is what bounds memory. No result depends on its size.
CHUNK_ROWS = 6_000_000 // max(THREADS, 2)
NEARLY_UNIQUE = ("question", "event", "squared_gaps")  # so a dictionary would not help
FACT_ROWS = 900_000  # past these, a part's questions or resolutions go on in another file
SUMMARY = "part.json"
STORED_TIMELINE = "series"  # as workspace format 1 has it, which also calls the chunks `runs`


class DamagedPartError(AuditError):
    """A lake file is not what was written. Its part has been removed, to be rebuilt from raw/."""


def again_after_damage(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Repeat some work that fills the lake and reads it, until no part is damaged. Each part is rebuilt once."""

    @wraps(work)
    def repeated(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        rebuilt: set[str] = set()
        while True:
            try:
                return work(*args, **kwargs)
            except DamagedPartError as damage:
                if str(damage) in rebuilt:
                    raise
                rebuilt.add(str(damage))

    return repeated


class Summary(Record):
    model_config = ConfigDict(serialize_by_alias=True)

    counts: Counts
    roles: list[str]
    chunks: int = Field(alias="runs")
    has_volume: bool
    checksums: dict[str, str]
    price_steps: dict[str, int] | None = None  # the billionths in a unit of each chunk's prices; 1 if not given
    seal: str = ""

    def sealed(self) -> "Summary":
        """With a checksum of its own."""
        text = self.model_dump_json(exclude={"seal"}, exclude_none=True)
        return self.model_copy(update={"seal": xxhash.xxh3_64_hexdigest(text.encode())})


@dataclass(frozen=True)
class Part:
    folder: Path
    summary: Summary

    @classmethod
    def find(cls, workspace: Workspace, key: str) -> "Part | None":
        folder = workspace.lake / key
        try:
            summary = Summary.model_validate_json((folder / SUMMARY).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        return cls(folder, summary) if summary == summary.sealed() else None

    def files(self, table: str) -> list[str]:
        """The names of those that hold its questions, resolutions or rejects."""
        return [name for name in self.summary.checksums if name.partition("-")[0] == table]

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def read(self, name: str, only: Sequence[str] = (), without: Iterable[str] = ()) -> pl.DataFrame:
        # Each row's timeline is there for SQL; the index has the same in less.
        file, unwanted = pq.ParquetFile(pa.BufferReader(self.checked(name))), (STORED_TIMELINE, *without)
        columns = only or [column for column in file.schema.names if column not in unwanted]
        return cast(pl.DataFrame, pl.from_arrow(file.read(columns, use_threads=False)))

    def price_step(self, name: str) -> int:
        return (self.summary.price_steps or {}).get(name, 1)

    def checked(self, name: str) -> pa.Buffer:
        """A file's bytes, once they are known to be those that were written."""
        content = pa.memory_map(str(self.path(name))).read_buffer() if self.path(name).exists() else b""
        if xxhash.xxh3_64_hexdigest(content) != self.summary.checksums[name]:
            (self.folder / SUMMARY).unlink(missing_ok=True)
            raise DamagedPartError(f"{self.path(name)} is damaged, also after it was rebuilt. Check the disk.")
        return content


def write_part(workspace: Workspace, key: str, batches: Iterable[Facts]) -> Part:
    """Check, sort and store what a parser yields. The part appears whole or not at all."""
    with workspace.draft() as folder:
        writer = _Writer(folder)
        with closing(one_ahead(batches)) as parsed:
            for facts in parsed:
                writer.add(facts)
        (folder / SUMMARY).write_text(writer.finish().sealed().model_dump_json())
        if Part.find(workspace, key) is None:
            shutil.rmtree(workspace.lake / key, ignore_errors=True)
            move_into_place(folder, workspace.lake / key, durable=False)
    return cast(Part, Part.find(workspace, key))


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.counts, self.roles, self.chunks, self.has_volume = Counts(), set[str](), 0, False
        self.checksums: dict[str, str] = {}
        self.price_steps: dict[str, int] = {}
        self.quotes: list[pl.DataFrame] = []
        self.small: dict[str, list[pl.DataFrame]] = {"questions": [], "resolutions": [], "rejects": []}

    def add(self, facts: Facts) -> None:
        self.counts += facts.counts
        self.roles |= facts.roles
        for name, frames in self.small.items():
            frames += [frame] if len(frame := getattr(facts, name)) else []
            if name != "rejects" and (len(frames) > 8 or sum(map(len, frames)) > FACT_ROWS):
                frames[:] = [_distinct(frames)]
                if len(frames[0]) > FACT_ROWS // 2:
                    self._write_facts(name)
        for quotes in facts.quotes.iter_slices(CHUNK_ROWS):
            if sum(map(len, self.quotes)) + len(quotes) > CHUNK_ROWS:
                self._write_chunk()
            self.quotes.append(quotes)

    def finish(self) -> Summary:
        if self.quotes:
            self._write_chunk()
        for name, frames in self.small.items():
            if frames:
                self._write_facts(name)
        if not self.counts.reconcile():
            raise CheckError("the lake", f"the rows do not add up ({self.counts})")
        return Summary(
            counts=self.counts,
            roles=sorted(self.roles),
            runs=self.chunks,
            has_volume=self.has_volume,
            checksums=self.checksums,
            price_steps=self.price_steps,
        )

    def _write_chunk(self) -> None:
        quotes, self.quotes = pl.concat(self.quotes, how="diagonal"), []
        read = len(quotes)
        quotes, self.price_steps[f"quotes-{self.chunks}"] = in_steps(validate(LAKE["quotes"], quotes), PRICES)
        rows, index = sort_chunk(quotes)
        del quotes
        self.counts += Counts(stored=len(rows), duplicates=read - len(rows))
        self.has_volume |= "volume" in rows.columns
        rows = validate(LAKE["chunks"], rows).rename({"timeline": STORED_TIMELINE})
        # A large file has its part to itself, and then need not be named in every row.
        is_of_first_file = "file" in rows.columns and rows["file"].eq_missing(0).all()
        self._write(f"quotes-{self.chunks}", rows.drop("file") if is_of_first_file else rows)
        self._write(f"index-{self.chunks}", index)
        self.chunks += 1

    def _write_facts(self, table: str) -> None:
        frames, earlier = self.small[table], sum(name.startswith(table) for name in self.checksums)
        frame = validate(LAKE[table], pl.concat(frames) if table == "rejects" else _distinct(frames))
        frames.clear()
        # A blank text would take as much memory to read back as a short one.
        unsaid = {*QUESTION_TEXTS, "scheduled_zone"}.intersection(blank_columns(frame))
        self._write(f"{table}-{earlier}" if earlier else table, frame.drop(unsaid))

    def _write(self, name: str, frame: pl.DataFrame) -> None:
        _write_parquet(path := self.folder / f"{name}.parquet", frame)
        with pa.memory_map(str(path)) as file:
            self.checksums[name] = xxhash.xxh3_64_hexdigest(file.read_buffer())


def _write_parquet(path: Path, frame: pl.DataFrame) -> None:
    """Split into streams of bytes, numbers pack about as small as by deltas or a dictionary, in a third of the time."""
    table = frame.to_arrow()
    # A column that cannot be blank needs no record of its blanks.
    schema = pa.schema(field.with_nullable(frame[field.name].has_nulls()) for field in table.schema)
    pq.write_table(
        pa.Table.from_arrays(table.columns, schema=schema),
        path,
        row_group_size=CHUNK_ROWS,
        write_batch_size=1 << 16,
        write_statistics=False,
        compression="lz4",
        use_dictionary=[one.name for one in frame if not one.dtype.is_integer() and one.name not in NEARLY_UNIQUE],
        column_encoding={one.name: "BYTE_STREAM_SPLIT" for one in frame if one.dtype.is_integer()},
    )


def _distinct(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Facts that repeat from batch to batch, once, with the place where each was first met."""
    frame = pl.concat(frames, how="diagonal")
    if len(frames) == 1 or not has_repeats(frame["question"]):
        return frame
    return frame.unique([name for name in frame.columns if name not in ("file", "line")], keep="first")
