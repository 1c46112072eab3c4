"""What a kind of source must say of itself. Each kind's folder has a `kind.py` that defines `KIND`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.study import Study
from oddsaudit.sources.grouping import Group, small_files_together
from oddsaudit.transforms.questions import VENUE
from oddsaudit.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from oddsaudit.sources.fetching import Fetcher, Fetching

FILE_KEYS = ("path", "url")
LIVE_KEYS = ("base_url", "rate")
LABEL_KEYS = ("category", "series", "tag", "ids")
NARROWING_KEYS = (*LABEL_KEYS, "since", "until", "sample")


@dataclass(frozen=True)
class Access:
    """One way to a kind's data: its files, or its venue's API."""

    keys: tuple[str, ...]  # besides those that every source takes
    fetcher: Callable[[Study, Source, "Fetching"], "Fetcher"]  # brings the inputs into the archive
    parse: Callable[[Group, Workspace, Path], Iterator[Facts]]  # turns them into facts, given a scratch folder
    group: Callable[[Source, list[Input]], Iterable[Group]] = small_files_together  # which are parsed together
    depends_on: Callable[[Group], object] = Group.origins  # what decides the facts, besides the bytes and the code
    defaults: Mapping[str, object] = field(default_factory=dict)
    standing_quotes: tuple[str, ...] = ()  # see Source
    caveat: str | None = None  # what a reader must know of the figures


@dataclass(frozen=True)
class Kind:
    title: str  # as messages spell it
    terms: str | None = None  # the venue's, which `init` and every report repeat
    files: Access | None = None  # for a source with a `path` or a `url`
    live: Access | None = None  # for one with neither
    model: type[Source] = Source  # a subclass, where the kind has keys of its own
    precedence: int = VENUE  # whose word on a question counts first
