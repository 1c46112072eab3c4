"""How horizons and spans of time are spelled."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from oddsaudit.schemas.units import DAY, HOUR, MINUTE

Anchor = Literal["scheduled", "opened", "closed", "fixed", "given"]  # what a horizon counts from
GIVEN = "given"
UNITS = {"m": MINUTE, "h": HOUR, "d": DAY}
LONGEST_SPAN = 36_500 * DAY


def span(text: str) -> int:
    """Microseconds in a span such as `36h`."""
    match = re.fullmatch(r"(\d+)([mhd])", text)
    if not match:
        raise ValueError(f"'{text}' is not a span: write a whole number and m, h or d, such as 90m, 36h or 7d")
    length = int(match[1]) * UNITS[match[2]]
    if length > LONGEST_SPAN:
        raise ValueError(f"'{text}' is longer than the limit of 100 years")
    return length


@dataclass(frozen=True)
class Horizon:
    """The rule that says when to look."""

    label: str
    anchor: Anchor
    length: int = 0

    @property
    def counts_days(self) -> bool:
        return self.label.endswith("d")

    @classmethod
    def parse(cls, label: str) -> "Horizon":
        if label == GIVEN:
            return cls(label, "given")
        if label.startswith("open+"):
            return cls(label, "opened", span(label.removeprefix("open+")))
        if label.startswith("close-"):
            return cls(label, "closed", span(label.removeprefix("close-")))
        if re.match(r"\d{4}-\d\d-\d\d", label):
            datetime.fromisoformat(label)
            return cls(label, "fixed")
        if re.fullmatch(r"\d+[mhd]", label):
            return cls(label, "scheduled", span(label))
        raise ValueError(
            f"'{label}' is not a horizon: write a span before the scheduled time (90m, 36h, 7d), "
            "a span after opening (open+7d) or before the close (close-7d), or an instant (2024-11-04T12:00Z)"
        )


def latest_first(horizons: list[str]) -> list[str]:
    """The shortest of those that count back from the schedule; then the others, from the study's last."""

    def earliness(label: str) -> tuple[bool, int]:
        horizon = Horizon.parse(label)
        return (False, horizon.length) if horizon.anchor == "scheduled" else (True, -horizons.index(label))

    return sorted(horizons, key=earliness)
