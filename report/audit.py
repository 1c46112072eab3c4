"""A version's results as the report reads them: for a bounded cast of forecasters, in a bounded number of views."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import duckdb
import polars as pl

from oddsaudit.report import words
from oddsaudit.report.lead import lead_of
from oddsaudit.report.words import Row
from oddsaudit.schemas.horizons import latest_first
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.schemas.verdicts import MOSTLY_COVERED
from oddsaudit.transforms.names import plain
from oddsaudit.warehouse.connections import fetch, literal, quoted

MOST_FORECASTERS, MOST_CONTROLS, MOST_VIEWS = 50, 6, 12
COLOURS = 10  # with more forecasters than colours, they are a field
LONGEST_NAME = 60
PRICED = ("scored", "pending", "not_due")  # the statuses of a price that counts, or will
Read = TypeVar("Read")


class View(NamedTuple):
    """What a reader can switch between."""

    horizon: str
    price_rule: str


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[keys[0]] if len(keys) == 1 else tuple(row[key] for key in keys)].append(row)
    return dict(groups)


def names(rows: Iterable[Row], key: str = "forecaster") -> list[str]:
    return list(dict.fromkeys(row[key] for row in rows))


def among(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, dict.fromkeys(values))) or 'NULL'})"


def spread(labels: Sequence[str], most: int) -> list[str]:
    """Some of the labels, with both ends, closer together towards the last."""
    count = len(labels)
    if count <= most:
        return list(labels)
    steps = (max(step + 1, round(count ** (step / max(most - 1, 1)))) for step in range(most))
    return [labels[-step] for step in steps][::-1]


class Audit:
    def __init__(self, connection: duckdb.DuckDBPyConnection, study: Study) -> None:
        self.connection, self.study = connection, study
        self.tables = {name for (name,) in connection.execute("SHOW TABLES").fetchall()}
        self.controls = list(study.controls)[:MOST_CONTROLS]
        self.is_own = f"NOT {among('forecaster', study.controls)}" if study.controls else "true"
        # Stored in the study's order.
        self.statuses = fetch(connection, f"FROM status_counts WHERE {self.is_own}")
        self.horizons: list[str] = self.statuses["horizon"].unique(maintain_order=True).to_list()
        self.scored = self.statuses.filter(status="scored")
        self.has_pairs = not self.scored.is_empty()
        self.priced = self.statuses.filter(pl.col("status").is_in(PRICED))
        self.everyone: list[str] = self.priced["forecaster"].unique(maintain_order=True).to_list()
        self.is_field = len(self.everyone) > COLOURS
        self.findings = self.table("findings")
        self.notes = {topic: names(rows, "text") for topic, rows in grouped(self.table("notes"), "topic").items()}
        self.lead = self._lead()
        self.views = self._views()
        self.focus: str | None = None  # the one forecaster whose chart is asked for
        self._read: dict[str, object] = {}

    def _lead(self) -> View:
        if self.findings:
            return View(self.findings[0]["horizon"], self.findings[0]["price_rule"])
        return View(*lead_of({"status_counts": self.statuses}, self.horizons, self.study))

    def _views(self) -> list[View]:
        """Those with pairs, the lead first and then the most wanted."""
        scored = {View(*row) for row in self.scored.select("horizon", "price_rule").unique().rows()}
        rules = sorted(self.study.price, key=lambda rule: rule != self.lead.price_rule)
        with_pairs = {view.horizon for view in scored}
        horizons = [horizon for horizon in latest_first(self.horizons)[::-1] if horizon in with_pairs]
        if len(horizons) > (most := MOST_VIEWS // len(rules)):
            # Within a long range, only the main horizons have every table.
            main = names(self.query("SELECT DISTINCT horizon FROM recalibration"), "horizon")
            horizons = [*spread(horizons, most), *spread([label for label in horizons if label in main], most)]
        horizons = [self.lead.horizon, *horizons[::-1]]
        wanted = (View(horizon, rule) for horizon in horizons for rule in rules)
        return list(dict.fromkeys([self.lead, *(view for view in wanted if view in scored)]))[:MOST_VIEWS]

    @cached_property
    def forecasters(self) -> list[str]:
        """Those on the page. A field's best come first, but any that findings or comparisons name are kept."""
        if not self.is_field:
            return self.everyone
        told = [self.focus, *(row[key] for row in self.findings for key in ("forecaster", "rival"))]
        merged = " ".join(row["text"] for row in self.findings if row["figure"] and not row["forecaster"])
        told += [name for name in self.everyone if words.is_sized_in(merged, name)]
        declared = [name for one in self.study.comparisons for name in one.forecasters]
        order = f"ORDER BY league, rank, forecaster LIMIT {MOST_FORECASTERS}"
        best = names(self.table("leaderboard", self.at([self.lead]), tail=order))
        busiest = self.priced.sort("rows", descending=True, maintain_order=True)["forecaster"]
        ranked, known = [*best, *busiest.unique(maintain_order=True).head(MOST_FORECASTERS)], set(self.everyone)
        kept = [name for name in dict.fromkeys([*told, *declared, *ranked]) if name in known][:MOST_FORECASTERS]
        return [name for name in dict.fromkeys([*ranked, *kept]) if name in kept]

    @cached_property
    def stored(self) -> str:
        """The schema of the ledger's narrow tables, which an analyst's connection does not search. Empty if none."""
        found = self.query(
            "SELECT database_name FROM duckdb_schemas() WHERE schema_name = 'stored' "
            "AND database_name IN (current_database(), 'results') ORDER BY database_name != current_database()"
        )
        return f"{quoted(found[0]['database_name'])}.stored" if found else ""

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate([*self.forecasters, *self.controls])}

    def who(self, *forecasters: str) -> str:
        """The mark by which the page hides what belongs to a forecaster that the reader has switched off."""
        return " ".join(str(self.places[name]) for name in forecasters if name in self.places)

    def colour(self, name: str) -> str:
        if name in self.study.controls:
            return "grey"
        return "c0" if self.is_field else f"c{self.places.get(name, 0)}"

    def label(self, name: str) -> str:
        control = self.study.controls.get(name)
        kind = "baseline" if isinstance(control, str) else f"always {100 * (control or 0):g}%"
        return words.shortened(name, LONGEST_NAME) + ("" if control is None else f" ({kind})")

    def query(self, text: str, absent: Iterable[str] = ()) -> list[Row]:
        """Any of the `absent` columns that the result lacks, as an earlier release's may, are null."""
        result = self.connection.execute(text)
        columns = [column[0] for column in result.description]
        blank = dict.fromkeys(name for name in absent if name not in columns)
        return [dict(zip(columns, values, strict=True), **blank) for values in result.fetchall()]

    def table(self, name: str, *conditions: str, tail: str = "") -> list[Row]:
        if name not in self.tables:
            return []
        return self.query(f"FROM {name} WHERE {' AND '.join(conditions) or 'true'} {tail}", TABLES[name].columns)

    def at(self, views: Sequence[View]) -> str:
        horizons, rules = zip(*views, strict=True)
        return f"{among('horizon', horizons)} AND {among('price_rule', rules)}"

    def of_cast(self, table: str, controls: bool = False) -> str:
        """SQL for a table's equally weighted rows of the forecasters on the page."""
        columns, shown = TABLES[table].columns, self.places if controls else self.forecasters
        if "forecaster" not in columns:
            either = (
                f"{among('forecaster_a', [self.focus])} OR {among('forecaster_b', [self.focus])}" if self.focus else ""
            )
            return f"{among('forecaster_a', shown)} AND {among('forecaster_b', shown)} AND ({either or 'true'})"
        equal = " AND weighting = 'equal'" * ("weighting" in columns)
        return among("forecaster", [self.focus] if self.focus and not controls else shown) + equal

    def rows(self, table: str, view: View, where: str = "true", controls: bool = False) -> list[Row]:
        """A table's rows in one view, in the study's order. One query reads them for every view."""
        if table not in self.tables:
            return []

        def read() -> dict[View, list[Row]]:
            rows = self.table(table, self.at(self.views), self.of_cast(table, controls), where)
            return grouped(rows, "horizon", "price_rule")

        return self.once(f"{table} {where} {controls}", read).get(view, [])

    def once(self, name: str, read: Callable[[], Read]) -> Read:
        if name not in self._read:
            self._read[name] = read()
        return cast(Read, self._read[name])

    def covering(self, view: View) -> list[Row]:
        """The overround of those whose overall bias says little, as most of their events have every answer priced."""
        return [row for row in self.rows("overround", view) if row["covered_share"] > MOSTLY_COVERED]

    def scope(self, view: View) -> str:
        """Such as 'Midpoint prices 1 day ahead'."""
        rule = "" if self.study.price == ["last"] else f"{words.PRICE_NAMES[view.price_rule]} "
        return f"{rule}prices".capitalize() + f" {words.when(view.horizon)}"

    def clusters_are_events(self, row: Row) -> bool:
        """Within one of the study's clusters, such as a cycle, the events are the independent units."""
        cluster = plain(self.study.cluster)
        is_within = cluster in map(plain, row["split"].split(" | ")) if "split" in row else False
        return is_within or (cluster == "event" and "days" not in self.notes)

    def sample(self, row: Row) -> str:
        """Such as '80 questions in 40 races'."""
        return words.sample(row["n"], row["events"] if self.clusters_are_events(row) else None, self.study.event_noun)

    def reading(self, row: Row, verdict: str = "verdict") -> str:
        if row[verdict] == "too_few_events" and self.study.cluster == "cycle" and not self.clusters_are_events(row):
            return "too few cycles to tell"
        return words.reading(row[verdict], row.get(verdict.replace("verdict", "doubt")))
