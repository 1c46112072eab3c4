"""Frames kept in the workspace's cache."""

from io import BytesIO
from pathlib import Path

import polars as pl

from oddsaudit.warehouse.workspace import Workspace


def write_cached_frame(workspace: Workspace, path: Path, frame: pl.DataFrame) -> None:
    workspace.write_cached(path, frame.write_ipc(None).getbuffer())


def read_cached_frame(workspace: Workspace, path: Path) -> pl.DataFrame:
    """It has no columns where the file is missing or damaged."""
    return pl.read_ipc(BytesIO(content)) if (content := workspace.read_cached(path)) else pl.DataFrame()
