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
from oddsaudit.schemas.units import PRICES
from oddsaudit.warehouse.chunks import sort_chunk
from oddsaudit.warehouse.workers import THREADS, Result, one_ahead
from oddsaudit.warehouse.workspace import Workspace, move_into_place

Arguments = ParamSpec("Arguments")
# Each thread sorts or searches one chunk at a time, which is what bounds memory. No result depends on its size.
CHUNK_ROWS = 6_000_000 // max(THREADS, 2)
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
    seal: str = ""

    def sealed(self) -> "Summary":
        """With a checksum of its own."""
        return self.model_copy(
            update={"seal": xxhash.xxh3_64_hexdigest(self.model_dump_json(exclude={"seal"}).encode())}
        )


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

    def has(self, name: str) -> bool:
        return name in self.summary.checksums

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def read(self, name: str, only: Sequence[str] = (), without: Iterable[str] = ()) -> pl.DataFrame:
        # Each row's timeline is there for SQL; the index has the same in less.
        file, unwanted = pq.ParquetFile(pa.BufferReader(self.checked(name))), (STORED_TIMELINE, *without)
        columns = only or [column for column in file.schema.names if column not in unwanted]
        return cast(pl.DataFrame, pl.from_arrow(file.read(columns, use_threads=False)))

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
        self.quotes: list[pl.DataFrame] = []
        self.small: dict[str, list[pl.DataFrame]] = {"questions": [], "resolutions": [], "rejects": []}

    def add(self, facts: Facts) -> None:
        self.counts += facts.counts
        self.roles |= facts.roles
        for name, frames in self.small.items():
            frames += [frame] if len(frame := getattr(facts, name)) else []
            if len(frames) > 8 and name != "rejects":
                frames[:] = [_distinct(frames)]
        for quotes in facts.quotes.iter_slices(CHUNK_ROWS):
            if sum(map(len, self.quotes)) + len(quotes) > CHUNK_ROWS:
                self._write_chunk()
            self.quotes.append(quotes)

    def finish(self) -> Summary:
        if self.quotes:
            self._write_chunk()
        for name, frames in self.small.items():
            if frames:
                frame = pl.concat(frames) if name == "rejects" else _distinct(frames)
                repeated = [column for column in frame.columns if column not in ("question", "event", "line")]
                self._write(name, validate(LAKE[name], frame), compression="zstd", use_dictionary=repeated)
        if not self.counts.reconcile():
            raise CheckError("the lake", f"the rows do not add up ({self.counts})")
        return Summary(
            counts=self.counts,
            roles=sorted(self.roles),
            runs=self.chunks,
            has_volume=self.has_volume,
            checksums=self.checksums,
        )

    def _write_chunk(self) -> None:
        quotes, self.quotes = pl.concat(self.quotes, how="diagonal"), []
        read = len(quotes)
        rows, index = sort_chunk(quotes)
        del quotes
        self.counts += Counts(stored=len(rows), duplicates=read - len(rows))
        self.has_volume |= "volume" in rows.columns
        validate(LAKE["quotes"], rows)
        rows = rows.rename({"timeline": STORED_TIMELINE})
        coded = [name for name in rows.columns if name in (*PRICES, "file")]
        deltas = {name: "DELTA_BINARY_PACKED" for name in rows.columns if name not in coded}
        # These encodings take about nine bytes a quote; a compressor on top would cost more time than it saves.
        self._write(f"quotes-{self.chunks}", rows, compression="none", use_dictionary=coded, column_encoding=deltas)
        self._write(
            f"index-{self.chunks}",
            index,
            compression="none",
            use_dictionary=[name for name in index.columns if name in ("forecaster", "label")],
        )
        self.chunks += 1

    def _write(self, name: str, frame: pl.DataFrame, **encoding: object) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(frame.to_arrow(), sink, row_group_size=CHUNK_ROWS, write_statistics=False, **encoding)
        content = sink.getvalue()
        self.checksums[name] = xxhash.xxh3_64_hexdigest(content)
        (self.folder / f"{name}.parquet").write_bytes(content)


def _distinct(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Facts that repeat from batch to batch, once, with the place where each was first met."""
    frame = pl.concat(frames, how="diagonal")
    if len(frames) == 1 or frame["question"].hash().n_unique() == len(frame):
        return frame
    return frame.unique([name for name in frame.columns if name not in ("file", "line")], keep="first")
