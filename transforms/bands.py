"""Splits by a number, and the segments that they make alone or crossed with the questions' columns."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from oddsaudit.schemas.units import CERTAIN, HOUR, VOLUME_UNIT
from oddsaudit.transforms.cells import compound
from oddsaudit.transforms.groups import BLANK, Groups, Split
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.publishing import divided
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import PRICED

# Each as the published ledger has it.
OF_QUOTE = {
    "p": divided(pl.col("p"), CERTAIN),
    "volume": divided(pl.col("volume"), VOLUME_UNIT),
    "spread": divided(pl.col("ask") - pl.col("bid"), CERTAIN),
    **dict.fromkeys(("age", "age_hours"), divided(pl.col("cutoff") - pl.col("quoted_at"), HOUR)),
}


@dataclass(frozen=True)
class Bands:
    """A number is in the band after the last of `cuts` that it reaches. `labels` starts with that of a blank."""

    cuts: list[float]
    labels: list[str]

    @classmethod
    def between(cls, edges: list[float]) -> "Bands":
        """As bins are, they are closed on the left and the last holds its end. Numbers outside get bands too."""
        shown = [np.format_float_positional(edge, trim="-") for edge in edges]
        inner = [f"[{low}, {high})" for low, high in pairwise(shown)]
        if not inner:
            return cls._numbered(edges, [f"under {shown[0]}", f"{shown[0]} or more"])
        names = [f"under {shown[0]}", *inner[:-1], inner[-1][:-1] + "]", f"over {shown[-1]}"]
        return cls._numbered([*edges[:-1], float(np.nextafter(edges[-1], np.inf))], names)

    @classmethod
    def alike_in_size(cls, values: pl.Series, count: int) -> "Bands":
        """Equal values stay together, so there may be fewer than were asked for."""
        ordered = np.sort(values.drop_nulls().to_numpy())
        if not len(ordered):
            return cls([], [BLANK, BLANK])
        starts = ordered[np.arange(1, count) * len(ordered) // count]
        # Where the lowest value fills whole bands, the next band starts just after it.
        after_lowest = ordered[min(np.searchsorted(ordered, ordered[0], "right"), len(ordered) - 1)]
        return cls.between([*np.unique([ordered[0], *np.maximum(starts, after_lowest)]), ordered[-1]])

    @classmethod
    def _numbered(cls, cuts: list[float], names: list[str]) -> "Bands":
        """The numbers make the labels sort in order."""
        width = len(str(len(names) - 1))
        return cls(cuts, [BLANK, *(f"{place:0{width}}: {name}" for place, name in enumerate(names))])

    def of(self, values: pl.Series) -> pl.Series:
        places = np.searchsorted(self.cuts, values.fill_null(0).to_numpy(), "right") + 1
        return pl.Series(places * values.is_not_null().to_numpy(), dtype=pl.UInt32)


class Segments:
    """`table` has every segment that the splits can make: `segment_id`, `split`, `segment` and `look`."""

    def __init__(self, ledger: Ledger, groups: Groups) -> None:
        self.groups, self.bands = groups, dict[str, Bands]()
        for name, asked in groups.bands.items():
            if isinstance(asked, list):
                self.bands[name] = Bands.between(sorted({0, 1, *asked}) if name == "p" else asked)
            else:
                is_own = ~ledger.series["forecaster"].is_in(ledger.controls).gather(ledger.rows["series"])
                values = self.number(name, ledger.rows).filter(ledger.rows.select(PRICED).to_series() & is_own)
                self.bands[name] = Bands.alike_in_size(values, asked)
        self.firsts, tables = list[int](), list[pl.DataFrame]()
        for place, split in enumerate(groups.splits):
            self.firsts.append(sum(map(len, tables)))
            tables.append(self._table(split, groups.segments.filter(place=place), self.firsts[-1]))
        self.table = pl.concat(tables).with_row_index("segment_id") if tables else pl.DataFrame()

    def _table(self, split: Split, own: pl.DataFrame, first: int) -> pl.DataFrame:
        labels = split.labels.hstack(own.select(_split="split", _look="look"))
        for name in split.bands:
            bands = pl.DataFrame({name: self.bands[name].labels})
            labels = labels.join(bands, how="cross", maintain_order="left_right")
        parts = [labels[name] for name in split.columns]
        return labels.select(
            split="_split",
            segment=compound(parts) if len(parts) > 1 else parts[0],
            look=(pl.int_range(pl.len()) if split.bands else pl.col("_look")).cast(pl.UInt32) + first,
        )

    def number(self, name: str, rows: pl.DataFrame) -> pl.Series:
        """What some ledger rows have of a number that is banded."""
        if name not in self.groups.numbers:
            return rows.select(OF_QUOTE[name].alias(name)).to_series()
        return self.groups.numbers[name].gather(rows[ID])

    def numbers(self, rows: pl.DataFrame) -> list[pl.Series]:
        """The columns that `of` reads, besides the question."""
        return [self.number(name, rows).alias(f"band {name}") for name in self.bands]

    def of(self, place: int, pairs: pl.DataFrame) -> pl.Series:
        """Each pair's `segment_id` in one of the splits."""
        split = self.groups.splits[place]
        segment = split.label_of_question.gather(pairs[ID])
        for name in split.bands:
            segment = segment * len(self.bands[name].labels) + self.bands[name].of(pairs[f"band {name}"])
        return segment + self.firsts[place]
