"""A version's results as the report reads them, and the one horizon and price rule that it leads with."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import duckdb

from oddsaudit.report import words
from oddsaudit.report.lead import lead_of
from oddsaudit.report.words import Row
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import PERIODS
from oddsaudit.schemas.verdicts import DETECTED, MOSTLY_COVERED
from oddsaudit.transforms.groups import BLANK
from oddsaudit.transforms.names import plain
from oddsaudit.warehouse.connections import fetch, literal


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[keys[0]] if len(keys) == 1 else tuple(row[key] for key in keys)].append(row)
    return dict(groups)


def names(rows: Iterable[Row], key: str = "forecaster") -> list[str]:
    return list(dict.fromkeys(row[key] for row in rows))


def among(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(literal, values)) or 'NULL'})"


class Audit:
    def __init__(self, connection: duckdb.DuckDBPyConnection, study: Study) -> None:
        self.connection, self.study = connection, study
        self.statuses = [row for row in self.table("status_counts") if row["forecaster"] not in study.controls]
        self.every_bias = self.table("bias")
        self.bias = [row for row in self.own(self.every_bias) if row["weighting"] == "equal"]
        self.horizons = names(self.statuses, "horizon")
        sizes = {name: fetch(connection, f"FROM {name}") for name in ("status_counts", "bias_across_cycles")}
        self.horizon, self.price_rule = lead_of(sizes, self.horizons, study)
        self.headline = [row for row in self.bias if self.leads(row)]
        self.notes = {topic: names(rows, "text") for topic, rows in grouped(self.table("notes"), "topic").items()}
        cluster = plain(study.cluster)
        self.unit = cluster if cluster in ("event", "question", "cycle", *PERIODS) else f"{study.cluster} group"
        if "days" in self.notes:
            self.unit = "cluster"

    def query(self, text: str) -> list[Row]:
        result = self.connection.execute(text)
        columns = [column[0] for column in result.description]
        return [dict(zip(columns, values, strict=True)) for values in result.fetchall()]

    def table(self, name: str, *conditions: str) -> list[Row]:
        """Rows in the order stored, which is the study's."""
        return self.query(f"FROM {name} WHERE {' AND '.join(conditions) or 'true'}")

    def leads(self, row: Row) -> bool:
        return (row["horizon"], row["price_rule"]) == (self.horizon, self.price_rule)

    def own(self, rows: Iterable[Row]) -> list[Row]:
        """Without the controls."""
        return [row for row in rows if row["forecaster"] not in self.study.controls]

    @property
    def at_rule(self) -> str:
        return f"price_rule = {literal(self.price_rule)}"

    @property
    def at_lead(self) -> str:
        """SQL for the headline's series."""
        return f"horizon = {literal(self.horizon)} AND {self.at_rule} AND {among('forecaster', names(self.headline))}"

    @cached_property
    def splits(self) -> dict[str, int]:
        """Each split, with its number of rows at the headline."""
        rows = self.query(
            f"SELECT split, count(*) AS n FROM bias_by_segment WHERE weighting = 'equal' AND {self.at_lead} "
            "GROUP BY split ORDER BY split"
        )
        return {row["split"]: row["n"] for row in rows}

    def split_by(self, *roles: str) -> str | None:
        return next((split for split in self.splits if set(split.split(" | ")) == set(roles)), None)

    def segments(self, split: str, most: int, first: str = "") -> list[Row]:
        """A split's headline rows. When there are too many, those with a detected bias and the largest come first."""
        order = first or f"{among('verdict', DETECTED)} DESC, n DESC, abs(bias_pp) DESC"
        return self.query(
            f"FROM bias_by_segment WHERE weighting = 'equal' AND {self.at_lead} AND split = {literal(split)} "
            f"ORDER BY {order}, segment, forecaster LIMIT {most}"
        )

    @cached_property
    def overround(self) -> list[Row]:
        return self.table("overround", self.at_lead)

    @cached_property
    def covering(self) -> list[str]:
        """The forecasters whose overall bias says little, as most of their events have every answer priced."""
        return names(row for row in self.overround if row["covered_share"] > MOSTLY_COVERED)

    @cached_property
    def cycles(self) -> list[Row]:
        return self.table("bias_across_cycles", self.at_lead, f"side != {literal(BLANK)}")

    @cached_property
    def corrections(self) -> list[Row]:
        return self.table("recalibration", self.at_lead)

    def scope(self, horizon: str | None = None) -> str:
        """Such as 'Mid prices 1 day ahead'."""
        rule = "" if self.study.price == ["last"] else f"{self.price_rule} "
        return f"{rule}prices".capitalize() + f" {words.when(horizon or self.horizon)}"

    def unit_of(self, split: str) -> str:
        """What `events` counts. A segment that lies inside one cluster has its events as the independent units."""
        return "event" if plain(self.study.cluster) in map(plain, split.split(" | ")) else self.unit

    def sample(self, row: Row) -> str:
        unit = self.unit_of(row.get("split", ""))
        return f"{words.counted(row['n'], 'pair')} in {words.counted(row['events'], unit)}"
