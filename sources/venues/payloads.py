"""JSON payloads, decoded many at a time by DuckDB. A field of the wrong type is null, and never fails its page."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.connections import literal

DEEPEST = 32
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
# Text that was cut in the middle of an emoji has half a surrogate pair, which DuckDB refuses.
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


def json_text(content: bytes) -> str:
    """A payload as text, once it is known not to nest too deeply."""
    has_escapes = b"\\" in content
    plain = content.replace(b"\\\\", b"").replace(b'\\"', b"") if has_escapes else content
    marks = np.frombuffer(plain.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    if np.cumsum(_STEP[marks[~in_string]], dtype=np.int32).max(initial=0) > DEEPEST:
        raise AuditError(f"nests its JSON deeper than the limit of {DEEPEST}.")
    text = content.decode("utf-8-sig", errors="replace")
    if has_escapes and ("\\ud" in text or "\\uD" in text):
        return _ESCAPES.sub(lambda found: "\ufffd" if found[1] else found[0], text)
    return text


@dataclass(frozen=True)
class Page:
    file: int
    request: str
    fetched_at: int | None
    text: str


@dataclass(frozen=True)
class JsonPages:
    """Implements `transforms.venues.fields.Pages`."""

    connection: duckdb.DuckDBPyConnection
    pages: Sequence[Page]

    def decoded(self, route: str, structure: Any, text: str = "text") -> pl.DataFrame:
        """A row for each page whose request matches, with its `body`: null where it is not JSON."""
        pattern = re.compile(route)
        pages = [page for page in self.pages if pattern.search(page.request)]
        types = {"file": pl.UInt32, "request": pl.String, "fetched_at": pl.Int64, "text": pl.String}
        table = pl.DataFrame({name: [getattr(page, name) for page in pages] for name in types}, schema=types)
        self.connection.register("pages", table.to_arrow(compat_level=pl.CompatLevel.newest()))
        body = f"try(json_transform({text}, {literal(json.dumps(structure))}))"
        frame: pl.DataFrame = self.connection.sql(f"SELECT * EXCLUDE (text), {body} AS body FROM pages").pl()
        self.connection.unregister("pages")
        return frame

    def rows(self, route: str, key: str | None, fields: dict[str, Any]) -> pl.DataFrame:
        if key:
            pages, listed = self.decoded(route, {key: [fields]}), pl.col("body").struct.field(key)
        else:
            as_array = r"if(regexp_matches(text, '^\s*\['), text, '[' || text || ']')"
            pages, listed = self.decoded(route, [fields], as_array), pl.col("body")
        # A page that cannot be decoded gives one blank row, to be rejected: it must not pass for an empty page.
        count = pl.when(pl.col("body").is_null()).then(pl.lit(1, pl.UInt32)).otherwise(listed.list.len())
        return (
            pages.with_columns(body=listed, rows=count)
            .filter(pl.col("rows") > 0)
            .explode("body", keep_nulls=True)
            .with_columns(line=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).over("file"))
            .unnest("body")
        )
