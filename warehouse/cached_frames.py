"""Frames kept in the workspace's cache."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from oddsaudit.warehouse.workspace import Workspace


def write_cached_frame(workspace: Workspace, path: Path, frame: pl.DataFrame) -> None:
    with workspace.caching(path) as draft, draft.open("wb") as file:
        frame.write_ipc(file)


def read_cached_frame(workspace: Workspace, path: Path) -> pl.DataFrame:
    """It has no columns where the file is missing or damaged."""
    if not (content := workspace.read_cached(path)):
        return pl.DataFrame()
    return pl.DataFrame(pa.ipc.open_file(pa.py_buffer(content)).read_all())  # which copies nothing
