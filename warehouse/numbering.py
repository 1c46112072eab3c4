"""Numbering a study's questions in name order, and keeping the numbers of the lake's files that have not changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.warehouse.cached_frames import read_cached_frame, write_cached_frame
from oddsaudit.warehouse.workspace import Workspace

Numbers = NDArray[np.uint32]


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
        new = {key: column.read() for key, column in wanted.items() if key not in numbers}
        names, numbers = _in_order(*_with_new_columns(names, numbers, new))
        _remember(workspace, cache, names, numbers)
    return names, [numbers[column.key] for column in columns]


def number_afresh(columns: Sequence[pl.Series]) -> tuple[pl.Series, list[Numbers]]:
    """The same, with nothing kept."""
    new = {str(place): ids.cast(pl.String) for place, ids in enumerate(columns)}
    names, numbers = _in_order(*_with_new_columns(pl.Series(dtype=pl.String), {}, new))
    return names, [numbers[place] for place in new]


def _with_new_columns(
    names: pl.Series, numbers: dict[str, Numbers], new: dict[str, pl.Series]
) -> tuple[pl.Series, dict[str, Numbers]]:
    """Known ids keep their numbers, and the others are added after them."""
    # The longest is usually a table of all the questions, in order, which leaves little to sort.
    new = dict(sorted(new.items(), key=lambda column: -len(column[1])))
    texts = [ids.to_arrow() for ids in (names, *new.values())]
    coded = pc.dictionary_encode(pa.chunked_array(texts)).combine_chunks()
    codes = np.split(coded.indices.to_numpy().view(np.uint32), np.cumsum([len(ids) for ids in texts]))
    return cast(pl.Series, pl.from_arrow(coded.dictionary)), numbers | dict(zip(new, codes[1:], strict=False))


def _in_order(names: pl.Series, numbers: dict[str, Numbers]) -> tuple[pl.Series, dict[str, Numbers]]:
    """Without the ids that nothing names any more."""
    is_named = np.zeros(len(names), dtype=bool)
    for own in numbers.values():
        is_named[own] = True
    if is_named.all() and names.is_sorted():
        return names, numbers
    order = names.arg_sort().to_numpy()
    order = order[is_named[order]]
    place = np.empty(len(names), dtype=np.uint32)
    place[order] = np.arange(len(order), dtype=np.uint32)
    return names.gather(order), {key: place[own] for key, own in numbers.items()}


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
