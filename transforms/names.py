"""The names of a source's columns: as people vary them, and as the ledger shows them."""

import unicodedata

from oddsaudit.schemas.stages import QUESTIONS
from oddsaudit.schemas.tables import LEDGER
from oddsaudit.schemas.units import ROLES

REPEAT = "\x1f"  # marks off what was added to a header's name to tell it from its twin
WORKING = (
    "question_id",
    "precedence",
    "schedule_conflict",
    "outcome_conflict",
    "schedule_seen_at",
    "has_event",
    "item",
    "item_times",
    "flipped",
    "series",
)
RESERVED = frozenset({*ROLES, *LEDGER.columns, *QUESTIONS, *WORKING, "rowid"}) - {"winner"}


def plain(name: str) -> str:
    """A column's name without the case and spacing that people vary."""
    return unicodedata.normalize("NFC", " ".join(name.partition(REPEAT)[0].replace("\ufeff", "").split()).lower())


def extra_name(name: str) -> str:
    return f"file_{plain(name)}" if plain(name) in RESERVED or plain(name)[:1] in "*^_" else plain(name)
