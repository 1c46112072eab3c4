"""Showing an answer of several frames in a notebook or at Python's prompt."""

from abc import ABC, abstractmethod
from html import escape

import polars as pl


class Shown(ABC):
    @abstractmethod
    def parts(self) -> list[str | pl.DataFrame]:
        """Sentences and frames, in the order in which to read them."""

    def __repr__(self) -> str:
        with pl.Config(
            tbl_cols=-1,
            tbl_width_chars=200,
            fmt_str_lengths=100,
            tbl_rows=40,
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
        ):
            return "\n".join(map(str, self.parts()))

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(part)}</p>" if isinstance(part, str) else _table(part) for part in self.parts())


def _table(frame: pl.DataFrame) -> str:
    with pl.Config(tbl_rows=40, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True, fmt_str_lengths=80):
        return frame._repr_html_()
