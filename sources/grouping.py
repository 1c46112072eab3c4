"""Which of a source's inputs are parsed together, into one part of the lake."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Source

# Small files share a part. A bundle ends after a file whose hash says so, so a new file disturbs only its own bundle.
LARGE_FILE, BUNDLE_BYTES, FILES_PER_BUNDLE = 4 << 20, 16 << 20, 128
# These say where a source is or how its facts are used, so they do not bear on a part.
UNPARSED_KEYS = {"path", "url", "credit", "base_url", "rate", "namespace", "questions", "covers_all_answers"}
UNPARSED_KEYS |= {"halts", "prices_are_forecasts", "max_age", "max_spread", "ordered"}


@dataclass(frozen=True)
class Group:
    """What a parser is given. In its facts, `file` is a place in `inputs`."""

    source: Source
    inputs: Sequence[Input]
    context: Sequence[Input] = ()  # inputs of another group that the parser also reads

    def origins(self) -> object:
        """The source's keys and its inputs' names."""
        return [self.source.model_dump(mode="json", exclude=UNPARSED_KEYS), [member.name for member in self.inputs]]

    def timed_origins(self) -> object:
        """The same, for a parser that also reads when each input was received."""
        return [self.origins(), [member.receipt.time.isoformat() for member in self.inputs]]


def small_files_together(source: Source, inputs: list[Input], scale: int = 1, by_name: bool = False) -> Iterator[Group]:
    """`scale` makes the groups larger. With `by_name`, a hash of an input's name ends a group, not one of its bytes."""
    group: list[Input] = []
    size = 0
    for member in inputs:
        is_large = member.receipt.size >= LARGE_FILE * scale
        if group and (is_large or size + member.receipt.size > BUNDLE_BYTES * scale):
            yield Group(source, group)
            group, size = [], 0
        group.append(member)
        size += member.receipt.size
        digest = hashlib.sha256(member.name.encode()).hexdigest() if by_name else member.receipt.sha256
        if is_large or int(digest[:8], 16) % (FILES_PER_BUNDLE * scale * (8 if by_name else 1)) == 0:
            yield Group(source, group)
            group, size = [], 0
    if group:
        yield Group(source, group)
