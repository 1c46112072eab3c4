"""Printing: text, tables, progress bars and the one JSON document."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import track
from rich.table import Table
from rich.text import Text

from oddsaudit.commands.streams import harmless

MOST_ROWS = 40


def progress(items: Iterable[Any], title: str, total: int | None) -> Iterable[Any]:
    console = Console(stderr=True)
    title = escape(harmless(title))
    return track(items, title, total, console=console, transient=True) if console.is_terminal else items


def _harmless(text: object) -> Text:
    """Users' text is neither markup nor a command to the terminal."""
    return Text(harmless(text))


def shown(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


class Terminal:
    """With `as_json`, standard output carries one JSON document and everything said goes to standard error."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.console = Console(stderr=as_json, highlight=False)
        if not self.console.is_terminal:
            self.console.width = 240

    def say(self, text: str = "", style: str = "") -> None:
        self.console.print(_harmless(text), style=style, soft_wrap=True)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]], most: int | None = MOST_ROWS) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        cells = [[shown(value) for value in row] for row in rows[:most]]
        for place, name in enumerate(header):
            numeric = all(re.match(r"[-+]?[\d.,]*$|[-+]\d", row[place]) for row in cells)
            table.add_column(_harmless(name), justify="right" if numeric else "left", overflow="fold")
        for row in cells:
            table.add_row(*map(_harmless, row))
        self.console.print(table)
        self.say(f"... and {len(rows) - len(cells):,} more rows.\n" if len(rows) > len(cells) else "")

    def frame(self, frame: pl.DataFrame, most: int | None = MOST_ROWS) -> None:
        self.table(frame.columns, frame.rows(), most)

    def finish(self, document: Mapping[str, Any] | Sequence[Any]) -> None:
        if self.as_json:
            print(json.dumps(_plain(document), indent=1, allow_nan=False, default=str))


def _plain(value: Any) -> Any:
    if isinstance(value, pl.DataFrame):
        return _plain(value.to_dicts())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no infinity
    return value.isoformat() if isinstance(value, date) else value
