"""Numbering a study's questions in name order, and keeping the numbers of the lake's files that have not changed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.transforms.arrays import rows_at
from oddsaudit.warehouse.cached_frames import read_cached_frame, write_cached_frame
from oddsaudit.warehouse.workspace import Workspace

Numbers = NDArray[np.uint32]
IDS_AT_ONCE = 3_000_000


@dataclass(frozen=True)
class IdColumn:
    """The questions that one file of the lake names, row by row."""

    key: str  # changes whenever they do
    read: Callable[[], pl.Series]


def number_questions(workspace: Workspace, cache: Path, columns: Sequence[IdColumn]) -> tuple[pl.Series, list[Numbers]]:
    """The distinct ids of one namespace, in order, and each column as places among them."""
    names, numbers = _remembered(workspace, cache)
    wanted = {column.key: column for column in columns}
    if wanted.keys() != numbers.keys():
        numbers = {key: own for key, own in numbers.items() if key in wanted}
        for new in _few_at_a_time([column for key, column in wanted.items() if key not in numbers]):
            names, numbers = _with_new_columns(names, numbers, new)
        names, numbers = _without_unnamed(names, numbers)
        _remember(workspace, cache, names, numbers)
    return names, [numbers[column.key] for column in columns]


def _few_at_a_time(columns: Sequence[IdColumn]) -> Iterator[dict[str, pl.Series]]:
    """Last first: those of the questions themselves come last, and leave the others nothing new."""
    read, rows = {}, 0
    for column in reversed(columns):
        read[column.key] = ids = column.read()
        if (rows := rows + len(ids)) > IDS_AT_ONCE:
            yield read
            read, rows = {}, 0
    yield read


def number_afresh(columns: Sequence[pl.Series]) -> tuple[pl.Series, list[Numbers]]:
    """The same, with nothing kept."""
    new = {str(place): ids.cast(pl.String) for place, ids in enumerate(columns)}
    names, numbers = _with_new_columns(pl.Series(dtype=pl.String), {}, new)
    return names, [numbers[place] for place in new]


def _with_new_columns(
    names: pl.Series, numbers: dict[str, Numbers], new: dict[str, pl.Series]
) -> tuple[pl.Series, dict[str, Numbers]]:
    """A long column that is in order, as a table of all the questions often is, is merged by itself with no hashing."""
    rows = len(names) + sum(map(len, new.values()))
    long = [key for key, ids in new.items() if 16 * len(ids) > rows and ids.is_sorted()]
    turns = [*([key] for key in sorted(long, key=lambda key: -len(new[key]))), [key for key in new if key not in long]]
    for keys in filter(None, turns):
        ids = pl.concat([new[key] for key in keys])
        places = _places_among(names, ids)
        own = places.fill_null(0).to_numpy(writable=True)
        if places.has_nulls():
            added, among_added = _in_order(ids.filter(places.is_null()))
            names, moved, moved_added = _merged(names, added)
            numbers = {key: moved.take(known) for key, known in numbers.items()}
            own = moved.take(own) if len(moved) else own
            own[places.is_null().to_numpy()] = moved_added.take(among_added)
        numbers = numbers | dict(zip(keys, np.split(own, np.cumsum([len(new[key]) for key in keys])), strict=False))
    return names, numbers


def _places_among(names: pl.Series, ids: pl.Series) -> pl.Series:
    """Null for an id that is not among them."""
    if names.is_empty():
        return pl.repeat(None, len(ids), dtype=pl.UInt32, eager=True)
    known, asked = names.to_frame("id").with_row_index("place").lazy().set_sorted("id"), ids.to_frame("id").lazy()
    asked = asked.set_sorted("id") if ids.is_sorted() else asked
    return asked.join(known, on="id", how="left", maintain_order="left").collect(engine="streaming")["place"]


def _in_order(ids: pl.Series) -> tuple[pl.Series, Numbers]:
    """The distinct ids, and each id as a place among them."""
    order = pl.int_range(len(ids), dtype=pl.UInt32, eager=True) if ids.is_sorted() else ids.arg_sort()
    ordered = rows_at(ids.to_frame(), order).to_series()
    is_new, places = ordered.ne_missing(ordered.shift()), np.empty(len(ids), np.uint32)
    places[order.to_numpy()] = (is_new.cum_sum() - 1).to_numpy()
    return ordered.filter(is_new), places


def _merged(names: pl.Series, added: pl.Series) -> tuple[pl.Series, Numbers, Numbers]:
    """Both in one order, and the places there of each."""
    old, new = (pl.DataFrame({"id": ids}).with_columns(is_added=ids is added) for ids in (names, added))
    merged, is_added = old.merge_sorted(new, "id")
    return merged, (~is_added).arg_true().to_numpy(), is_added.arg_true().to_numpy()


def _without_unnamed(names: pl.Series, numbers: dict[str, Numbers]) -> tuple[pl.Series, dict[str, Numbers]]:
    is_named = np.zeros(len(names), dtype=bool)
    for own in numbers.values():
        is_named[own] = True
    if is_named.all():
        return names, numbers
    place = np.cumsum(is_named, dtype=np.uint32) - np.uint32(1)
    return names.filter(is_named), {key: place.take(own) for key, own in numbers.items()}


def _remember(workspace: Workspace, cache: Path, names: pl.Series, numbers: dict[str, Numbers]) -> None:
    row = pl.DataFrame(
        [names.implode().alias(_seal()), *(pl.Series(key, own).implode() for key, own in numbers.items())]
    )
    write_cached_frame(workspace, cache, row)


def _remembered(workspace: Workspace, cache: Path) -> tuple[pl.Series, dict[str, Numbers]]:
    row = read_cached_frame(workspace, cache)
    if _seal() not in row.columns:
        return pl.Series(dtype=pl.String), {}
    return row[_seal()][0], {column.name: column[0].to_numpy() for column in row.drop(_seal())}


def _seal() -> str:
    return xxhash.xxh3_64_hexdigest(parser_fingerprint().encode())
