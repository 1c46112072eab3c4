"""The small records that steps hand to each other, and that the workspace stores as JSON."""

from datetime import UTC, date, datetime, timedelta

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Receipt(Record):
    """One read of a file or fetch of a URL. `request` never holds a credential."""

    source: str
    request: str
    time: datetime
    sha256: str
    size: int


class Input(Record):
    """Archived bytes, and the part that they play in a study."""

    source: str  # empty for the study's table of matches
    questions: int | None = None  # which of the source's questions tables; None for its quotes
    name: str  # as shown to users; its suffix gives the format
    receipt: Receipt


class Counts(Record):
    """Where the rows went: read + added = dropped + stored + duplicates + rejected."""

    read: int = 0
    added: int = 0  # by `wide` or `sql` making several rows of one
    dropped: int = 0  # by `sql`
    stored: int = 0
    duplicates: int = 0
    rejected: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: value + getattr(other, name) for name, value in self})

    def reconcile(self) -> bool:
        return self.read + self.added == self.dropped + self.stored + self.duplicates + self.rejected


class Note(Record):
    """Something that a reader of the results must be told."""

    topic: str
    text: str


class Scope(Record):
    """The part of a study that a backfill asks for. With nothing set, it is all of it."""

    cycles: tuple[str, ...] = ()
    start: date | None = None
    end: date | None = None


class Health(Record):
    """How a source stood at a run: a row of the table `sources`."""

    source: str
    kind: str
    newest_quote: datetime | None
    rows_added: int
    open_questions: int
    priced_share: float | None
    problem: str | None = None


class Provenance(Record):
    """With the study's text and raw/, everything that a version is made from."""

    as_of: datetime
    as_of_given: bool  # by the user, rather than being the moment of the run
    inputs: list[Input]
    notes: list[Note] = []  # from collecting the inputs
    scope: Scope = Scope()
    health: list[Health] = []  # a record of the run, which bears on no other table

    @property
    def now(self) -> int:
        """`as_of`, in microseconds."""
        return (self.as_of - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


class Manifest(Provenance):
    study: str
    version: str
    study_text: str
    calendar: dict[str, dict[str, date]] | None
    built_at: datetime
    software: dict[str, str]
    counts: dict[str, Counts]  # by source
    parts: list[str]  # the lake's folders that it read
    files: dict[str, str] = {}  # the SHA-256 of the version's other files


class Publication(Record):
    """An entry in a study's publication log. Appending it is what publishes a version."""

    version: str
    time: datetime
    as_of: datetime
    moves_latest: bool
    manifest_sha256: str
    headline: list[dict[str, str | int | float | None]]  # in a version's first entry; it outlives pruning


class Cause(Record):
    """One cause's share of a change. The shares of a series add up to its whole change."""

    cause: str  # such as "newly resolved"
    questions: int
    bias_pp: float | None  # None where the series had no pairs before, or has none now
    brier: float | None
    examples: list[str]  # the titles or ids of the questions that weigh most


class SeriesChange(Record):
    """How one forecaster's equally weighted figures moved, at one horizon and price rule."""

    forecaster: str
    horizon: str
    price_rule: str
    n: tuple[int, int]  # before, after
    bias_pp: tuple[float | None, float | None]
    brier: tuple[float | None, float | None]
    causes: list[Cause]


class Changes(Record):
    """What moved between two versions, and why."""

    before: str
    after: str
    series: list[SeriesChange]  # only those whose pairs changed
    other: list[str]  # sentences on what changed without moving a pair, such as a category or a key of the study
