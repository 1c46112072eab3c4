"""What tells a table's rows apart: the question, the forecaster and the quote's time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from oddsaudit.drafting.draft import Draft, Keys, one_or_several, role, toml
from oddsaudit.drafting.outcomes import holds_results, token_names
from oddsaudit.drafting.sample import MANY, SLIPS, Column, Sample, names_of, table, usual_words
from oddsaudit.schemas.horizons import Horizon
from oddsaudit.transforms.names import plain

MOST_PARTS = 4


@dataclass(frozen=True)
class Identity:
    question: list[Column]  # with `sides`, the event
    forecaster: list[Column]
    time: Column | None = None

    @property
    def series(self) -> list[Column]:
        return self.question + self.forecaster


def horizon_labels(sample: Sample) -> list[Column]:
    """A column `horizon` that holds horizons, or numbers that lack only their unit."""
    try:
        named = [column for column in sample if plain(column.name) == "horizon"]
        return [c for c in named if [label.isdigit() or Horizon.parse(label) for label in c.values]]
    except ValueError:
        return []


def side_columns(sample: Sample, but: Sequence[Column]) -> list[Column]:
    sides = [*sample.named("side", but=but), *filter(None, [token_names(sample)])]
    return [side for side in sides if side.is_label and not _is_trade_side(side)]


def _is_trade_side(column: Column) -> bool:
    return column.values <= set(usual_words("trade_side"))


class Search:
    """An id must leave one row for each forecaster and time, and one value of each of the question's `facts`."""

    def __init__(self, sample: Sample, draft: Draft, prices: list[Column], facts: list[Column]) -> None:
        self.sample, self.draft, self.prices, self.facts = sample, draft, prices, facts
        self.role = "event" if "sides" in draft.source else "question"
        free = [column for column in sample if column not in prices + facts]
        self.order = [*horizon_labels(sample), *sample.named("trade_id", "sequence")]
        self.labels = [
            column
            for column in free
            if column.is_label and column.instants is None and column not in self.order
            if not column.is_named("never_id", "volume", "outcome", "score")
        ]
        self.sides = side_columns(sample, prices + facts)
        self.sides += [column for column in free if column.name == draft.columns.get("side")]
        dated = [column for column in free if column.instants is not None]
        self.clocks = [column for column in sample.named("time", "date") if column in dated]
        ends = sample.named("opened", "closed", "resolved_at", but=sample.named("maybe_time"))
        self.doubtful_clocks = [column for column in dated if column not in self.clocks + ends]
        # Those who trade make one price between them.
        has_people = not sample.named("trade_id") and not {"wide", "sides"} & draft.source.keys()
        has_people |= "sides" in draft.source and len(prices) == len(draft.source["sides"])
        self.people = sample.shortest(self.named("forecaster")) if has_people else []

    def named(self, *kinds: str) -> list[Column]:
        return [column for column in self.sample.named(*kinds) if column in self.labels]

    def fits(self, found: Identity) -> bool:
        sample = self.sample
        if not found.question or any(sample.varies(found.question, fact) > SLIPS for fact in self.facts):
            return False
        if table(found.question).null_count().min_horizontal().item() > SLIPS * sample.rows:
            return False
        if found.time is None:
            key = found.series + horizon_labels(sample)
            return sample.count(key) >= (1 - SLIPS / 5) * sample.distinct_rows
        key = [*found.series, found.time, *self.order]
        is_tape = any(column.rank("volume") for column in sample.named("volume"))  # a sweep has several prices
        return sample.count(key) >= (1 - (MANY if is_tape else SLIPS / 5)) * sample.count(key + self.prices)

    def by_name(self) -> list[Column]:
        """Every column that is named as a part of a question."""
        ids = self.named("id")
        titles = [column for column in self.named("title", "team") if column not in self.people]
        # A question may be reworded; where many are, the wording tells questions apart.
        if ids and self.sample.count(ids + titles + self.sides) <= (1 + MANY) * self.sample.count(ids + self.sides):
            titles = []
        is_fixture = len(teams := [column for column in titles if column.is_named("team")]) > 1
        if is_fixture:  # two teams meet more than once
            days = [fact for fact in self.facts if fact.instants is not None] or self.days()
            return [*days, *teams, *titles, *self.sides]
        return [*ids, *titles, *self.sides]

    def days(self) -> list[Column]:
        return [column for column in self.clocks if column.is_named("date")][:1]

    def ids(self) -> Iterator[list[Column]]:
        """The likelier first. A row's number or date tells any rows apart, so it counts only where names fail."""
        named = self.by_name()
        yield named
        yield [*named, *self.named("title", "team")]
        if self.facts and max(self.sample.varies(named, fact) for fact in self.facts) <= MANY:
            return
        spare = [column for column in self.labels if column not in named + self.people]
        for column in spare if self.facts else []:
            repeats = 2 < self.sample.count([*named, column]) < self.sample.rows
            if repeats and self.sample.varies([*named, column], self.facts[0]) <= SLIPS:
                return
        yield named + [fact for fact in self.facts if fact.instants is not None]
        if self.facts or not named:
            yield self.named("row_id") + self.sides
        if self.facts:
            yield named + [day for day in self.days() if day.is_bare or not named]

    def readings(self, question: list[Column]) -> Iterator[Identity]:
        others = [[column] for column in self.named("maybe_forecaster") if column not in question and not self.people]
        for time in [None, *(clock for clock in self.clocks if clock not in question)]:
            yield from (Identity(question, self.people + other, time) for other in [[], *others])

    def keys(self, found: Identity) -> Keys:
        roles = {self.role: found.question, "forecaster": found.forecaster, "time": [*filter(None, [found.time])]}
        return {name: one_or_several(names_of(columns)) for name, columns in roles.items() if columns}

    def find(self) -> Identity:
        for parts in self.ids():
            for found in self.readings(self.sample.shortest(parts)):
                if self.fits(found):
                    return self.settle(found)
        return self.ask(Identity(self.sample.shortest(self.by_name()), self.people))

    def settle(self, found: Identity) -> Identity:
        """Map what was found, less what another column puts in doubt: distinct times can hide a missing key."""
        sample, keys = self.sample, self.keys(found)
        if time := found.time:
            clocks = [c for c in self.clocks if c not in found.question and sample.varies(found.series, c) > SLIPS]
            finest = max(clocks or [time], key=lambda clock: sample.count([clock]))
            # A bare date beside a timestamp is the same time, told less exactly.
            if any(
                clock is not finest and clock.is_named("time") == finest.is_named("time") and not clock.is_bare
                for clock in clocks
            ):
                self.draft.ask(
                    "time", "Which column is the time of each quote?", [role("time", c.name) for c in clocks]
                )
                del keys["time"]
            else:
                named = [clock for clock in clocks if clock.is_named("time")]
                found = replace(found, time=named[0] if named and not finest.is_named("time") else finest)
                keys = self.keys(found)
            for column in self.labels:
                is_word = not column.is_numeric and not holds_results(column) and not _is_trade_side(column)
                if is_word and sample.count([column]) <= sample.rows / 2 and sample.varies(found.series, column) > MANY:
                    readings = [
                        replace(found, forecaster=[*found.forecaster, column]),
                        replace(found, question=[*found.question, column]),
                        found,
                    ]
                    self.draft.ask(
                        self.role,
                        f"{toml(column.name)} varies within a {self.role}. Is it who forecast, or what, or neither?",
                        [{"columns": {k: v for k, v in self.keys(one).items() if k != "time"}} for one in readings],
                    )
                    keys = {name: column for name, column in keys.items() if name == "time"}
        self.draft.columns.update(keys)
        return found

    def ask(self, base: Identity) -> Identity:
        """No usual name tells the rows apart. Offer the columns whose values do."""
        sample, draft = self.sample, self.draft
        if times := [time for time in self.doubtful_clocks if self.fits(replace(base, time=time))]:
            question = f"A {self.role} has several rows. Which column says when each price was known?"
            draft.ask("time", question, [role("time", time.name) for time in times])
            draft.columns.update(self.keys(base))
            return replace(base, time=times[0])
        spare = [column for column in self.labels + self.clocks + self.doubtful_clocks if column not in base.series][
            :30
        ]
        fitting = [
            found
            for column in spare
            for time in (None, *(clock for clock in self.clocks[:1] if clock is not column))
            for found in [Identity([*base.question, column], base.forecaster, time)]
            + [Identity(base.question, [*base.forecaster, column], time)] * (column in self.labels)
            if self.fits(found) and (time is None or sample.varies(found.series, time))
        ]
        worded = [found for found in fitting if found.question[-1] in self.labels and not found.question[-1].is_numeric]
        if len(worded) == 1 and not base.question:
            return self.settle(worded[0])  # whatever its name, no other column of words could be the id
        numbered: Keys = role(self.role, "row") | {"sql": draft.query("*, row_number() OVER () AS row")}
        if not base.series and not spare:
            draft.columns.update(numbered.pop("columns"))
            draft.source |= numbered
            draft.notes.append("The file has no ids, so `sql` numbers its rows.")
            return base
        if not fitting and len(whole := sample.shortest(base.question + spare)) in range(1, MOST_PARTS + 1):
            fitting = [replace(base, question=whole)]
        candidates = [{"columns": self.keys(found)} for found in fitting]
        if not base.question and self.clocks:  # one market's history
            candidates.insert(
                0, {"set": {self.role: draft.source["name"]}, "columns": self.keys(replace(base, time=self.clocks[0]))}
            )
            fitting.insert(0, replace(base, time=self.clocks[0]))
        draft.ask(
            self.role,
            f"Which columns tell one {self.role} from another? Each must have one outcome, and one price for each "
            "forecaster and time.",
            [*candidates, *[numbered] * (not base.series)],
        )
        return Identity([], base.forecaster, fitting[0].time if fitting else None)

    def find_groups(self, found: Identity) -> None:
        """`side` and `event`: questions that one result decides must not pass for independent."""
        sample, question = self.sample, found.question
        if self.role == "event" or not question:
            return
        if sides := [side for side in self.sides if not sample.varies(question, side)]:
            self.draft.columns.setdefault("side", min(sides, key=lambda side: len(side.values)).name)
        wider = [[column] for column in self.named("event")] + [[column for column in question if column not in sides]]
        wider += [sample.shortest([column for column in self.by_name() if column not in sides])] if sides else []
        for event in wider:
            holds_whole_questions = event and not any(sample.varies(question, column) for column in event)
            if holds_whole_questions and sample.count(event) < sample.count(question):
                self.draft.columns["event"] = one_or_several(names_of(event))
                return
        if "winner" in self.draft.columns:
            candidates = [role("event", column.name) for column in self.labels if column not in sides]
            self.draft.ask("event", "Which column says in which event each side ran?", candidates)
