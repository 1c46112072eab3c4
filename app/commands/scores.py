"""Printing what `score` found."""

from dataclasses import replace
from typing import Any, cast

import polars as pl

from oddsaudit.commands.summary import show_bias_table, show_bin_table, show_cautions, show_headline
from oddsaudit.commands.terminal import MOST_ROWS, Terminal
from oddsaudit.flows.results import Results
from oddsaudit.report import words
from oddsaudit.schemas.units import SIGN_CONVENTION
from oddsaudit.warehouse.unstored import UnstoredTables

SHOWN = ("findings", "bias", "bias_by_segment", "calibration", "comparison", "status_counts", "rejects", "notes")
ONLY_IN_JSON = (
    *("calibration_by_segment", "calibration_slope", "calibration_slope_by_segment", "decomposition"),
    *("decomposition_by_segment", "comparison_by_segment", "skill", "leaderboard", "event_scores", "overround"),
)


def show_scores(results: Results, as_json: bool) -> None:
    tables = cast(UnstoredTables, results.tables).equally_weighted([*SHOWN, *ONLY_IN_JSON * as_json])
    results = replace(results, tables=tables)
    terminal, sample = Terminal(as_json), results.findings.row(0, named=True)
    lead = {"horizon": sample["horizon"], "price_rule": sample["price_rule"]}
    show_headline(terminal, results)
    if len(compared := results.comparison.filter(**lead)):
        _comparison_table(terminal, compared)
    if len(segments := results.bias_by_segment.filter(**lead)):
        show_bias_table(terminal, segments, ["forecaster", "split", "segment"], MOST_ROWS)
    bins = results.calibration.filter(pl.col("n") > 0, **lead)
    if bins["forecaster"].n_unique() == 1 or len(bins) <= MOST_ROWS:
        show_bin_table(terminal, bins)
    show_cautions(terminal, results)
    if results.report:
        terminal.say(f"Report: {results.report}")
    terminal.finish(tables | {"report": results.report, "sign_convention": SIGN_CONVENTION})


def _comparison_table(terminal: Terminal, compared: pl.DataFrame) -> None:
    def difference(row: dict[str, Any]) -> str:
        low, high = row["brier_diff_lo"], row["brier_diff_hi"]
        return f"{row['brier_diff']:+z.4f}" + ("" if low is None else f" ({low:+z.4f} to {high:+z.4f})")

    terminal.say()
    terminal.table(
        ["forecaster", "against", "shared pairs", "Brier less the other's (95% interval)", "verdict"],
        [
            (
                row["forecaster_a"],
                row["forecaster_b"],
                f"{row['n']:,}",
                difference(row),
                words.verdict(row["verdict"], row["doubt"]),
            )
            for row in compared.to_dicts()
        ],
    )
