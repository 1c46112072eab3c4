"""A file's first rows, and what each column's name and values look like."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from oddsaudit.drafting.draft import Keys
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.units import ROLES
from oddsaudit.sources.tables.mapping import LINE, Shape
from oddsaudit.sources.tables.reading import table_rows
from oddsaudit.transforms import cells
from oddsaudit.transforms.names import REPEAT, plain
from oddsaudit.transforms.times import instants, is_bare_date

MOST_ROWS = 500_000
NEARLY_ALL = 0.95  # a run, too, bears a few bad rows
# Shares of the questions. A few slips are conflicts in a run; between the two, it is unclear what a difference means.
SLIPS, MANY = 0.05, 0.3


@cache
def knowledge(name: str) -> dict[str, Any]:
    return tomllib.loads((files("oddsaudit.drafting") / f"{name}.toml").read_text(encoding="utf-8"))


def usual_words(kind: str) -> list[str]:
    words: list[str] = knowledge("names")["words"][kind]
    return words


def share(holds: pl.Series) -> float:
    """Of the cells that say anything; 0 where none does."""
    return int(holds.sum()) / holds.count() if holds.count() else 0.0


@dataclass(eq=False)
class Column:
    name: str
    raw: pl.Series

    @cached_property
    def words(self) -> list[str]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", self.name.replace("%", " pct "))
        return re.findall(r"[^\W_]+", spaced.lower())

    def rank(self, kind: str) -> int | None:
        """How usual its name is for that kind of column, from 0; None if it is not."""
        patterns = knowledge("names")["names"][kind]
        return next((place for place, name in enumerate(patterns) if re.fullmatch(name, "_".join(self.words))), None)

    def is_named(self, *kinds: str) -> bool:
        return any(self.rank(kind) is not None for kind in kinds)

    @cached_property
    def text(self) -> pl.Series:
        """As typed, which is how ids are told apart."""
        return cells.texts(self.raw)

    @cached_property
    def blanks(self) -> list[str]:
        """The markers of a blank that it holds."""
        distinct = self.text.unique().sort()
        return distinct.filter(distinct.str.to_lowercase().is_in(usual_words("blank"))).to_list()

    @cached_property
    def filled(self) -> pl.Series:
        return self.text.replace(self.blanks, None) if self.blanks else self.text

    @cached_property
    def values(self) -> set[str]:
        """Its different values in lower case, up to a thousand."""
        return set(self.filled.drop_nulls().unique(maintain_order=True).head(1000).str.to_lowercase())

    @cached_property
    def numbers(self) -> pl.Series:
        return cells.numbers(self.filled)

    def reads_as(self, read: pl.Series) -> bool:
        return read.count() >= max(1, NEARLY_ALL * self.filled.count())

    @cached_property
    def is_numeric(self) -> bool:
        return self.reads_as(self.numbers)

    @cached_property
    def is_label(self) -> bool:
        """Text or whole numbers: what an id can be made of."""
        return bool(self.values) and not (self.is_numeric and (self.numbers % 1 != 0).any())

    def times(self, **keys: Any) -> pl.DataFrame:
        return instants(self.raw if self.raw.dtype.is_temporal() else self.filled, Parsing(**keys))

    @cached_property
    def instants(self) -> pl.Series | None:
        """None unless it holds times. The order of day and month is left for a choice to settle."""
        kinds = ("time", "date", "maybe_time", "opened", "closed", "resolved_at", "scheduled")
        looks_dated = share(self.filled.head(1000).str.contains(r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b")) > 0.5
        if self.raw.dtype != pl.Time and (looks_dated or self.is_named(*kinds)):
            for day_first in (False, True):
                if self.reads_as(read := self.times(day_first=day_first, year_first=False)["instant"]):
                    return read
        return None

    @cached_property
    def is_bare(self) -> bool:
        """Whether it holds dates with no time of day."""
        return self.instants is not None and pl.select(is_bare_date(pl.lit(self.instants)).all()).item()


class Sample:
    """The columns that a study could name, which leaves out blank and repeated names, and nested values."""

    def __init__(self, frame: pl.DataFrame) -> None:
        named = [Column(series.name.partition(REPEAT)[0].replace("\ufeff", "").strip(), series) for series in frame]
        self.header = [column.name for column in named if column.name]
        names = [plain(name) for name in self.header]
        single = [column for column in named if names.count(plain(column.name)) == 1]
        self.nested = [column for column in single if column.raw.dtype.is_nested()]
        self.columns = [c for c in single if c not in self.nested and c.raw.dtype not in (pl.Binary, pl.Duration)]
        self.frame, self.rows = frame, len(frame)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def named(self, *kinds: str, but: Iterable[Column | None] = ()) -> list[Column]:
        """The columns with a usual name for one of these kinds, the likeliest first."""
        taken = list(but)
        ranks = [(k, c.rank(kind), p) for k, kind in enumerate(kinds) for p, c in enumerate(self) if c.is_named(kind)]
        found = dict.fromkeys(self.columns[place] for *_, place in sorted(ranks))
        return [column for column in found if column not in taken and column.values]

    def count(self, columns: Sequence[Column]) -> int:
        """How many different rows these columns make."""
        return table(columns).n_unique() if columns else 1

    @cached_property
    def distinct_rows(self) -> int:
        return self.count(self.columns)

    def varies(self, key: Sequence[Column], column: Column) -> float:
        """Of the key's values that have several rows, the share for which the column has several values."""
        rows = pl.DataFrame([*table(key), column.filled.alias("value")]).drop_nulls("value")
        groups = rows.group_by(rows.columns[:-1] or pl.lit(0)).agg(rows=pl.len(), values=pl.n_unique("value"))
        return share(groups.filter(pl.col("rows") > 1)["values"] > 1)

    def shortest(self, columns: Sequence[Column]) -> list[Column]:
        """As few of the columns as tell the same rows apart, the earlier ones for choice."""
        kept, count = list(dict.fromkeys(columns)), self.count(columns)
        for column in kept:
            if self.count([column]) == count:
                return [column]
        for column in kept[::-1]:
            if self.count(rest := [other for other in kept if other is not column]) == count:
                kept = rest
        return kept

    def where(self, is_kept: pl.Series) -> "Sample":
        return Sample(self.frame.filter(is_kept))


def table(columns: Sequence[Column]) -> pl.DataFrame:
    return pl.DataFrame({str(place): column.text for place, column in enumerate(columns)})


def names_of(columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns]


def read_sample(file: Path, keys: Keys) -> Sample:
    parsing = Parsing(**{key: value for key, value in keys.items() if key in Parsing.model_fields})
    expected = {*ROLES, *(name for export in knowledge("exports")["exports"] for name in export["has"])}
    frames: list[pl.DataFrame] = []
    with TemporaryDirectory(prefix="oddsaudit-") as scratch:
        for rows in table_rows(file, str(file), Shape(parsing, only=tuple(expected)), Path(scratch)):
            frames.append(rows.frame.drop(LINE))
            if sum(map(len, frames)) >= MOST_ROWS:
                break
    if not sum(map(len, frames)):
        raise AuditError(f"{file}: it has no rows, and a draft is made from a table's values.")
    return Sample(pl.concat(frames, how="diagonal_relaxed").head(MOST_ROWS))
