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

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.warehouse.raw import CHUNK
from oddsaudit.warehouse.readers.delimited import read_delimited
from oddsaudit.warehouse.readers.rows import Rows
from oddsaudit.warehouse.readers.structured import read_excel, read_json_lines, read_parquet

Reader = Callable[[Path, Parsing, set[str]], Iterator[Rows]]
READERS: dict[str, Reader] = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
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
    elif inner.suffix == ".zip" or member:
        archive = zipfile.ZipFile(path)
        members = [entry for entry in archive.namelist() if not entry.endswith("/") and "__MACOSX" not in entry]
        member = member or (members[0] if len(members) == 1 else "")
        if member not in members:
            raise AuditError(f"set `member` to the file to read in this zip. {nearest(member, members)}")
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
        reader = READERS.get(suffix, read_delimited)
        if keys.lines and reader not in (read_delimited, read_excel):
            raise AuditError("`lines` applies only to text tables and workbooks. Choose rows with `sql`.")
        if reader is read_excel and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as book:
                if sum(entry.file_size for entry in book.infolist()) > unpacked_limit(path):
                    raise _too_large(unpacked_limit(path))
        yield from reader(path, keys, expected)
