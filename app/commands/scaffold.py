"""`init`: a commented study, with a first guess at a file's columns for its user to check."""

import json
import os
import re
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from jinja2 import Environment, PackageLoader

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.units import ROLES
from oddsaudit.schemas.venues import TERMS
from oddsaudit.transforms import cells
from oddsaudit.transforms.mapping import LINE, plain
from oddsaudit.warehouse.readers.files import read_rows

USUAL_NAMES = {
    "question": "question_id id ticker contract contract_id contractname market market_id race slug title name",
    "forecaster": "method model source venue platform",
    "time": "timestamp datetime date day forecast_date forecastdate created_time",
    "probability": "prob p price last_price close closeshareprice forecast prediction win_probability probwin",
    "bid": "yes_bid best_bid",
    "ask": "yes_ask best_ask",
    "volume": "tradevolume",
    "outcome": "result resolution winner won y actual obs",
    "scheduled": "deadline election_date due expected_expiration_time",
    "resolved_at": "resolution_time resolved_time settled_at",
    "event": "event_id event_ticker",
    "side": "party answer",
}


def write_study(file: Path | None, output: Path, encoding: str) -> None:
    if output.exists():
        raise AuditError(f"{output} already exists. Remove it, or name another file with --output.")
    sample = _sample(file, encoding) if file else pl.DataFrame()
    header = {plain(name).replace(" ", "_"): name for name in sample.columns}
    own = {plain(name) for name in sample.columns} & set(ROLES)
    own |= {"probability"} if "last" in own else set()
    guesses: dict[str, str] = {}
    for role, usual in USUAL_NAMES.items():
        found = [
            header[name] for name in (role, *usual.split()) if name in header and header[name] not in guesses.values()
        ]
        if role not in own and found:
            guesses[role] = found[0]
    roles = own | guesses.keys()

    price = guesses.get("probability") or header.get("probability") or header.get("last")
    prices = cells.numbers(sample[price]).drop_nulls() if price else pl.Series(dtype=pl.Float64)
    rules = ["last"] * (price is not None) + ["mid"] * ({"bid", "ask"} <= roles)
    stem = file.name.partition(".")[0] if file else "forecasts"
    templates = Environment(loader=PackageLoader("oddsaudit.configs", ""), trim_blocks=True, keep_trailing_newline=True)
    templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    text = templates.get_template("study.toml.jinja").render(
        name=re.sub(r"\W+", "-", stem)[:60].strip("-") or "study",
        path=Path(os.path.relpath(file, output.parent)).as_posix() if file else "forecasts.csv",
        header=[plain(name) for name in sample.columns],
        guesses={role: plain(name) for role, name in guesses.items()},
        roles=roles if file else {"time", "question", "probability", "outcome"},
        rules=rules or ["last"],
        percentages=(prices > 1).sum() > len(prices) / 2,
        encoding=encoding,
        terms={kind: textwrap.wrap(text, 116) for kind, text in TERMS.items()},
    )
    output.write_text(text, encoding="utf-8")


def _sample(file: Path, encoding: str) -> pl.DataFrame:
    expected = {*ROLES, *(name for usual in USUAL_NAMES.values() for name in usual.split())}
    with TemporaryDirectory(prefix="oddsaudit-") as scratch:
        rows = next(read_rows(file, str(file), Parsing(encoding=encoding), expected, Path(scratch)))
    return rows.frame.drop(LINE).head(10_000)
