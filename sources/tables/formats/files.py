"""Choosing a table's reader by its name, after unpacking it."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.columnar import read_feather, read_parquet
from oddsaudit.sources.tables.formats.databases import read_database
from oddsaudit.sources.tables.formats.delimited import read_delimited
from oddsaudit.sources.tables.formats.json_tables import read_json, read_json_lines
from oddsaudit.sources.tables.formats.rows import Rows, chosen_member, joined_for_dates
from oddsaudit.sources.tables.formats.workbooks import read_excel
from oddsaudit.warehouse.raw import CHUNK

Reader = Callable[[Path, Parsing, set[str]], Iterator[Rows]]
DATABASE_SUFFIXES = (".duckdb", ".ddb", ".sqlite", ".sqlite3", ".db", ".db3")
READERS: dict[str, Reader] = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), read_feather),
    **dict.fromkeys(DATABASE_SUFFIXES, read_database),
    **dict.fromkeys((".jsonl", ".ndjson"), read_json_lines),
    ".json": read_json,
}
WITH_MEMBERS = (read_json, read_json_lines, read_database)
NOT_READ = {
    suffix: name
    for name, suffixes in {
        "a Stata file": ".dta",
        "an R data file": ".rds .rda .rdata .fst .qs",
        "an SPSS file": ".sav .zsav .por",
        "a SAS file": ".sas7bdat .xpt",
        "a MATLAB file": ".mat",
        "a Python pickle": ".pkl .pickle",
        "a NumPy file": ".npy .npz",
        "an HDF5 or NetCDF file": ".h5 .hdf5 .nc",
        "an ORC or Avro file": ".orc .avro",
        "an Access database": ".mdb .accdb",
        "a Numbers spreadsheet": ".numbers",
        "a PDF": ".pdf",
        "a word processor's document": ".doc .docx .odt .rtf",
        "a web page": ".html .htm",
        "XML": ".xml",
        "YAML": ".yaml .yml",
        "an archive other than a zip": ".tar .tgz .7z .rar",
    }.items()
    for suffix in suffixes.split()
}
DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(str(path), compression="zstd"),
}
# A file may unpack to this size, or to this many times its own, whichever is more.
UNPACKED_BYTES, UNPACKED_RATIO = 512 << 20, 200
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, NotImplementedError)


def format_of(name: str) -> str:
    """The suffixes of a name that decide how it is read."""
    suffixes = [suffix.lower() for suffix in PurePosixPath(name).suffixes[-2:]]
    return "".join(suffix for suffix in suffixes if suffix in (*READERS, *DECOMPRESSORS, ".zip"))


def unpacked_limit(path: Path) -> int:
    return max(UNPACKED_BYTES, UNPACKED_RATIO * path.stat().st_size)


def limited(stream: BufferedIOBase, limit: int) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(CHUNK):
        if (size := size + len(chunk)) > limit:
            raise _too_large(limit)
        yield chunk


def _too_large(limit: int) -> AuditError:
    return AuditError(f"it unpacks to more than the limit of {limit >> 20:,} MiB for its size. Unpack it yourself.")


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a file's name on whatever goes wrong in reading it."""
    try:
        yield
    except AuditError as error:
        raise AuditError(f"{name}: {error}") from None
    except UnicodeError:
        raise AuditError(f"{name}: it is not valid text. Save it as UTF-8, or set `encoding`.") from None
    except (*DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise  # the machine's trouble, not the file's
        raise AuditError(f"{name}: it is damaged, or not what its name says ({error}). Get a fresh copy.") from None


def unpack(path: Path, name: str, member: str | None, scratch: Path) -> tuple[Path, str]:
    """The plain file inside any compression, and its suffix."""
    inner = PurePosixPath(name.lower())
    if inner.suffix in DECOMPRESSORS:
        stream, inner = DECOMPRESSORS[inner.suffix](path), inner.with_suffix("")
    elif inner.suffix == ".zip" or (member and READERS.get(inner.suffix) not in WITH_MEMBERS):
        if inner.suffix != ".zip" and not zipfile.is_zipfile(path):
            raise AuditError("`member` applies only to a zip, a JSON document or a database. Remove it.")
        archive = zipfile.ZipFile(path)
        members = [entry for entry in archive.namelist() if not entry.endswith("/") and "__MACOSX" not in entry]
        # Where the only file has members of its own, `member` may name one of those.
        is_inside = len(members) == 1 and READERS.get(PurePosixPath(members[0].lower()).suffix) in WITH_MEMBERS
        member = chosen_member(None if is_inside else member, members, "file")
        if archive.getinfo(member).flag_bits & 1:
            raise AuditError("it is encrypted. Unpack it yourself.")
        stream, inner = archive.open(member), PurePosixPath(member.lower())
    else:
        return path, inner.suffix
    with stream, (scratch / "unpacked").open("wb") as plain:
        plain.writelines(limited(stream, unpacked_limit(path)))
    return scratch / "unpacked", inner.suffix


def read_rows(path: Path, name: str, keys: Parsing, expected: set[str], scratch: Path) -> Iterator[Rows]:
    """A table file's rows, in batches with the same columns. `expected` names help to find the header."""
    with naming(name):
        path, suffix = unpack(path, name, keys.member, scratch)
        if suffix in NOT_READ:
            raise AuditError(f"it is {NOT_READ[suffix]}, which is not read. Save its table as CSV or Parquet.")
        reader = READERS.get(suffix, read_delimited)
        if suffix and (keys.member or "").lower().endswith(suffix) and not name.lower().endswith(suffix):
            keys = keys.model_copy(update={"member": None})  # it named this file in its zip
        if keys.lines and reader not in (read_delimited, read_excel):
            raise AuditError("`lines` applies only to text tables and workbooks. Choose rows with `sql`.")
        if reader is read_excel and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as book:
                if sum(entry.file_size for entry in book.infolist()) > unpacked_limit(path):
                    raise _too_large(unpacked_limit(path))
        batches = reader(path, keys, expected)
        yield from batches if keys.sql else joined_for_dates(batches, keys)
