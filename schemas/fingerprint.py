"""Hashes of oddsaudit's own code. Whatever is cached is keyed by one, so no change can leave a stale result in use."""

from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import xxhash

LAKE_CODE = ("schemas", "transforms", "warehouse", "sources")
LAKE_LIBRARIES = ("polars", "pyarrow", "duckdb", "fastexcel", "python-calamine", "openpyxl")
SUFFIXES = (".py", ".sql", ".jinja", ".css", ".js")


@cache
def parser_fingerprint() -> str:
    """Of all that can bear on what the lake holds, or on a pick."""
    return " ".join([*map(_hash_of, LAKE_CODE), *map(version, LAKE_LIBRARIES)])


@cache
def report_fingerprint() -> str:
    """Of all our code that can bear on a version. The libraries stay out, so that another machine can verify it."""
    return xxhash.xxh3_64_hexdigest("".join(map(_hash_of, (*LAKE_CODE, "report", "flows"))).encode())


@cache
def _hash_of(package: str) -> str:
    """The same on every system, whatever its line endings."""
    spec = find_spec(f"oddsaudit.{package}")
    assert spec and spec.origin
    digest, folder = xxhash.xxh3_64(), Path(spec.origin).parent
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.suffix in SUFFIXES}
    for name in sorted(files):
        digest.update(name.encode() + files[name].read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()
