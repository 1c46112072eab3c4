"""Audit prediction markets and forecasters for bias and calibration."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsaudit.schemas.errors import AuditError

if TYPE_CHECKING:
    from oddsaudit.api import Results, backfill, demo, diff, explain, run, score, versions
    from oddsaudit.api import open as open

# Without `open`, which a star import would put in place of Python's own.
__all__ = ["AuditError", "Results", "backfill", "demo", "diff", "explain", "run", "score", "versions"]


def __getattr__(name: str) -> Any:
    # The API loads polars and DuckDB, which `oddsaudit --help` has no use for.
    if name in __dir__():
        return getattr(import_module("oddsaudit.api"), name)
    raise AttributeError(f"module 'oddsaudit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "open"]
