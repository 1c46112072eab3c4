"""How horizons and spans of time are spelled."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from oddsaudit.schemas.units import DAY, HOUR, MINUTE

Anchor = Literal["scheduled", "opened", "closed", "life", "fixed", "given"]  # what a horizon counts from
GIVEN = "given"
UNITS = {"m": MINUTE, "h": HOUR, "d": DAY}
LONGEST_SPAN = 36_500 * DAY
LONGEST_RANGE = 400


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
    share: float = 0  # of the way from a question's opening to its schedule

    @property
    def needs_schedule(self) -> bool:
        return self.anchor in ("scheduled", "life")

    @property
    def counts_days(self) -> bool:
        return self.label.endswith("d")

    @classmethod
    def parse(cls, label: str) -> "Horizon":
        if label == GIVEN:
            return cls(label, "given")
        if label.startswith("open+"):
            return cls(label, "opened", span(label.removeprefix("open+")))
        if re.fullmatch(r"[1-9]\d?%", label):
            return cls(label, "life", share=int(label[:-1]) / 100)
        if label.startswith("close-"):
            return cls(label, "closed", span(label.removeprefix("close-")))
        if re.match(r"\d{4}-\d\d-\d\d", label):
            datetime.fromisoformat(label)
            return cls(label, "fixed")
        if re.fullmatch(r"\d+[mhd]", label):
            return cls(label, "scheduled", span(label))
        raise ValueError(
            f"'{label}' is not a horizon: write a span before the scheduled time (90m, 36h, 7d), after opening "
            "(open+7d) or before the close (close-7d); a share of a question's life (50%); an instant "
            "(2024-11-04T12:00Z); or a range (30d..1d)"
        )


def labels_in(typed: str) -> list[str]:
    """The horizons that a study means by a label: for a range such as `30d..1d`, every one from end to end."""
    if ".." not in typed:
        return [Horizon.parse(typed).label]
    ends = re.fullmatch(r"(open\+|close-|)(\d{1,9})([mhd])\.\.\1?(\d{1,9})\3", typed)
    if not ends:
        raise ValueError(f"'{typed}' is not a range: give both ends in one unit, as in 30d..1d or close-24h..1h")
    anchor, first, unit, last = ends[1], int(ends[2]), ends[3], int(ends[4])
    if abs(first - last) >= LONGEST_RANGE:
        raise ValueError(f"'{typed}' has more than the limit of {LONGEST_RANGE} horizons")
    step = 1 if last >= first else -1
    return [Horizon.parse(f"{anchor}{count}{unit}").label for count in range(first, last + step, step)]


def latest_first(horizons: list[str]) -> list[str]:
    """The shortest of those that count back from the schedule; then the others, from the study's last."""

    def earliness(label: str) -> tuple[bool, int]:
        horizon = Horizon.parse(label)
        return (False, horizon.length) if horizon.anchor == "scheduled" else (True, -horizons.index(label))

    return sorted(horizons, key=earliness)
