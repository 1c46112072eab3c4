"""JSON documents and JSON Lines. A plain value is read as text, so that ids stay as typed."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import duckdb
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.rows import BATCH_ROWS, LONGEST_LINE, MOST_COLUMNS, Rows, chosen_member, text_file
from oddsaudit.sources.tables.mapping import LINE, distinct_names
from oddsaudit.warehouse.connections import connect, fetch, literal

DEEPEST_NESTING = 64
LARGEST_DOCUMENT = 256 << 20
PADDING = "\ufeff \t\r\n"
STRING = r'"((?:\\.|[^"\\])*)"'
IS_OBJECT = "CASE WHEN json_valid(text) THEN json_type(text) = 'OBJECT' ELSE false END"


def read_json(path: Path, keys: Parsing, expected: set[str], is_named_lines: bool = False) -> Iterator[Rows]:
    """Either layout goes by either suffix, so the first line tells them apart."""
    with text_file(path, keys) as file:
        lines = (line.strip(PADDING) for line in iter(lambda: file.readline(LONGEST_LINE), ""))
        top = list(islice(filter(None, lines), 2))
    if not top:
        raise AuditError("it is empty.")
    with TemporaryDirectory() as spill, connect(spill=Path(spill)) as connection:
        connection.execute("CREATE TABLE records (line UINTEGER, text VARCHAR, spelled VARCHAR)")
        starts_whole = fetch(connection, f"SELECT {IS_OBJECT} FROM (SELECT $1 AS text)", top[0]).item()
        is_lines = starts_whole and (is_named_lines or len(top) > 1)
        if is_lines or not _load_document(connection, path, keys, may_be_lines=is_named_lines):
            for batch in _lines(path, keys):
                connection.register("batch", _with_spellings(batch).to_arrow())
                connection.execute("INSERT INTO records FROM batch")
        yield from _rows(connection, keys)


def read_json_lines(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    return read_json(path, keys, expected, is_named_lines=True)


def _lines(path: Path, keys: Parsing) -> Iterator[pl.DataFrame]:
    first = 1
    with text_file(path, keys) as file:
        lines = iter(lambda: file.readline(LONGEST_LINE), "")
        while batch := list(islice(lines, BATCH_ROWS // 10)):
            frame = pl.DataFrame({"text": batch}).with_row_index("line", first)
            for line in frame.filter(pl.col("text").str.len_chars() >= LONGEST_LINE)["line"]:
                raise AuditError(f"line {line} is longer than the limit of {LONGEST_LINE >> 20} MiB.")
            for line in _too_deep(frame):
                raise AuditError(f"line {line} nests deeper than the limit of {DEEPEST_NESTING} levels.")
            first += len(batch)
            yield frame.with_columns(pl.col("text").str.strip_chars(PADDING)).filter(pl.col("text") != "")


def _too_deep(texts: pl.DataFrame) -> pl.Series:
    brackets = pl.col("text").str.replace_all(rf'{STRING}|[^\[\]{{}}"]+|"', "").str.extract_all(".")
    step = pl.element().is_in(["[", "{"]).cast(pl.Int32) * 2 - 1
    return texts.filter(pl.col("text").str.count_matches(r"[\[{]") > DEEPEST_NESTING).filter(
        brackets.list.eval(step.cum_sum()).list.max() > DEEPEST_NESTING
    )["line"]


def _with_spellings(texts: pl.DataFrame) -> pl.DataFrame:
    """Where parsing would respell a number, as 1.10 to 1.1, `spelled` is the same JSON with its numbers in quotes."""
    at_risk = pl.when(pl.col("text").str.contains(r":\s*-?(\d+\.\d+0|[\d.]{20,})\s*[,}]")).then("text")
    return texts.with_columns(spelled=at_risk.str.replace_all(rf"{STRING}|(-?\d[\d.eE+-]*)", '"${1}${2}"'))


def _load_document(connection: duckdb.DuckDBPyConnection, path: Path, keys: Parsing, may_be_lines: bool) -> bool:
    """Fill `records` from the document's array, numbered from 1. False if the file must be read by the line."""
    if path.stat().st_size > LARGEST_DOCUMENT:
        if may_be_lines:
            return False
        raise AuditError(f"a JSON document may be {LARGEST_DOCUMENT >> 20} MiB at most. Save it as JSON Lines.")
    with text_file(path, keys) as file:
        text = file.read().removeprefix("\ufeff")
    document = pl.DataFrame({"line": 1, "text": [text]})
    connection.execute("RESET memory_limit")  # a document is parsed whole
    connection.register("document", document.to_arrow())
    is_valid = fetch(connection, "SELECT json_valid(text) FROM document").item()
    if may_be_lines and not is_valid:
        return False
    if len(_too_deep(document)):
        raise AuditError(f"it nests deeper than the limit of {DEEPEST_NESTING} levels.")
    if not is_valid:
        raise AuditError(f"it is not valid JSON{_fault_in(text)}. Mend it, or get a fresh copy.")
    connection.register("document", _with_spellings(document).to_arrow())
    items = literal(f"{_array_path(connection, keys.member)}[*]")
    connection.execute(
        f"INSERT INTO records SELECT generate_subscripts(items, 1), unnest(items), unnest(spelled) "
        f"FROM (SELECT json_extract(text, {items}) AS items, json_extract(spelled, {items}) AS spelled FROM document)"
    )
    return True


def _fault_in(text: str) -> str:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f" at line {error.lineno}, column {error.colno} ({error.msg})"
    return ""


def _array_path(connection: duckdb.DuckDBPyConnection, member: str | None) -> str:
    if fetch(connection, "SELECT json_type(text) FROM document").item() == "ARRAY":
        return "$"
    arrays, objects = {}, [("", "$")]
    while objects and len(objects) < 50:  # more than a few are data, not wrapping
        prefix, path = objects.pop()
        query = f"SELECT key, type, json_type(value, '$[0]') FROM document, json_each(text, {literal(path)})"
        for key, value_type, first in fetch(connection, query).drop_nulls("key").rows():
            place = (prefix + key, f"{path}.{json.dumps(key, ensure_ascii=False)}")
            if first == "OBJECT":
                arrays[place[0]] = place[1]
            elif value_type == "OBJECT":
                objects.append((f"{place[0]}.", place[1]))
    if not arrays:
        raise AuditError('it holds no array of objects. Save one object for each row (in pandas, orient="records").')
    return arrays[chosen_member(member, list(arrays), "array")]


def _rows(connection: duckdb.DuckDBPyConnection, keys: Parsing) -> Iterator[Rows]:
    connection.execute(f"CREATE TABLE unread AS SELECT line FROM records WHERE NOT {IS_OBJECT}")
    connection.execute("DELETE FROM records WHERE line IN (FROM unread)")
    found = f"SELECT DISTINCT unnest(json_keys(text)) FROM records LIMIT {MOST_COLUMNS + 1}"
    names = sorted(fetch(connection, found).to_series())
    if len(names) > MOST_COLUMNS:
        raise AuditError(f"it has more than the limit of {MOST_COLUMNS:,} different keys.")
    if not names:
        raise AuditError("it holds no JSON object. A table is an array of objects, or one whole object on each line.")
    pointers = [literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names]
    nested = _structures(connection, pointers) if keys.sql else {}
    # Python writes a missing number as NaN.
    columns = [
        f"json_transform(text -> {pointer}, {literal(nested[pointer])})"
        if pointer in nested
        else f"CASE WHEN cells[{at}] = 'NaN' AND json_type(text, {pointer}) = 'DOUBLE' THEN NULL ELSE cells[{at}] END"
        for at, pointer in enumerate(pointers, 1)
    ]
    unread = fetch(connection, "SELECT line, 'it is not a JSON object' AS reason FROM unread")
    cells = f"SELECT line, text, json_extract_string(coalesce(spelled, text), [{', '.join(pointers)}]) AS cells"
    table = connection.sql(f"SELECT line, {', '.join(columns)} FROM ({cells} FROM records)")
    for batch in table.to_arrow_reader(BATCH_ROWS):
        yield Rows(cast(pl.DataFrame, pl.from_arrow(batch.rename_columns([LINE, *distinct_names(names)]))), unread)
        unread = unread.clear()


def _structures(connection: duckdb.DuckDBPyConnection, pointers: list[str]) -> dict[str, str]:
    """The type of each key whose values are all lists, or all objects. A mixture stays JSON text."""
    value_types = (
        f"SELECT DISTINCT unnest(json_type(text, [{', '.join(pointers)}])) AS value_type, unnest(range($1)) AS place"
    )
    nested = (
        f"SELECT place FROM ({value_types} FROM records) WHERE value_type <> 'NULL' GROUP BY place "
        "HAVING list(value_type) IN (['ARRAY'], ['OBJECT'])"
    )
    structures = {}
    for place in fetch(connection, nested, len(pointers)).to_series():
        structure = fetch(connection, f"SELECT json_group_structure(text -> {pointers[place]}) FROM records").item()
        structure = structure.replace(':"NULL"', ':"VARCHAR"').replace('["NULL"]', '["VARCHAR"]')
        try:
            connection.execute(f"SELECT json_transform(NULL::JSON, {literal(structure)})").fetchall()
        except duckdb.Error:  # no struct can hold it, as with keys that differ only by case
            continue
        structures[pointers[place]] = structure
    return structures
