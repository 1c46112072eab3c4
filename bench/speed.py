"""Time oddsaudit as whole processes on generated inputs: python bench/speed.py [CASE...] [--scale 0.1] [--seed 7]

Prints rows of a Markdown table. At full scale the cases take about 20 minutes and 10 GB of the temporary folder.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from speed_inputs import Market, write_feeds, write_kalshi_dump, write_tournament

ODDSAUDIT = [sys.executable, "-m", "oddsaudit"]
FIRST_HOURS, OTHER_HOURS = [720, 336, 168, 24, 1], [500, 251, 97, 30, 3]
TABLES = 'path = "quotes/*"\nquestions = "questions.parquet"'


class Timing(NamedTuple):
    seconds: float
    output: str


def timed(title: str, folder: Path, *words: object) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, peak = time.perf_counter(), 0
        child = psutil.Popen([*map(str, words)], cwd=folder, stdout=output, stderr=errors, stdin=subprocess.DEVNULL)
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            sys.exit(f"{title} failed:\n{errors.read()}")
        print(f"| {title} | {seconds:.1f} | {peak / 2**30:.1f} |", flush=True)
        return Timing(seconds, output.read())


def run(title: str, folder: Path, hours: list[int], source: str = TABLES, against_script: bool = False) -> None:
    horizons = json.dumps([f"{h}h" for h in hours])
    (folder / "study.toml").write_text(f'name = "s"\nhorizons = {horizons}\n[[sources]]\nname = "m"\n{source}\n')
    ours = timed(title, folder, *ODDSAUDIT, "run", "study.toml", "--json")
    if against_script:
        script = timed(
            "the script", folder, sys.executable, Path(__file__).with_name("plain_script.py").resolve(), ".", *hours
        )
        expected = json.loads(script.output)
        for row in json.loads(ours.output)["bias"]:
            n, brier = expected.pop(row["horizon"])
            assert row["n"] == n and math.isclose(row["brier"], brier), "the script has another answer"
        assert not expected
        print(f"| the script's time over oddsaudit's | {script.seconds / ours.seconds:.2f}× | |", flush=True)


def with_four_workers(name: str, folder: Path) -> None:
    """A first run that takes the machine to have four cores, which shows its memory there but not its time."""
    program = "import os; os.cpu_count = lambda: 4; os.environ['POLARS_MAX_THREADS'] = '4'; import oddsaudit.__main__"
    with tempfile.TemporaryDirectory() as workspace:
        words = ("run", "study.toml", "--workspace", workspace)
        timed(f"{name}: first run, four workers", folder, sys.executable, "-c", program, *words)


def three_runs(name: str, folder: Path, market: Market, files: int = 24, against_script: bool = False) -> None:
    market.write(folder, files)
    run(f"{name}: first run", folder, FIRST_HOURS, against_script=against_script)
    run(f"{name}: new horizons", folder, OTHER_HOURS, against_script=against_script)
    market.add_a_night(folder)
    run(f"{name}: one more night", folder, OTHER_HOURS, against_script=against_script)


def large(folder: Path, scale: float, seed: int) -> None:
    market = Market(200e6 * scale, 1000, seed)
    three_runs("large", folder, market, against_script=True)
    with_four_workers("large", folder)
    question = market.questions["question"][100]
    for title, words in {
        "a rerun with nothing new": ["run", "study.toml"],
        "versions": ["versions", "s"],
        "diff": ["diff", "s"],
        "explain": ["explain", "s", question],
        "sql on the ledger": ["sql", "s", "SELECT category, avg(p - y) FROM pairs GROUP BY 1"],
        "sql on every quote": ["sql", "s", "SELECT count(*), avg(last) FROM quotes"],
        "export the ledger as CSV": ["export", "s", "ledger", "--output", "ledger.csv"],
        "verify": ["verify", "s"],
    }.items():
        timed(f"large: {title}", folder, *ODDSAUDIT, *words)
    for title, program in {
        "open, and read a table": "r.bias",
        "score on a cut": "oddsaudit.score(r.pairs.filter(horizon='30h'), like=r).bias",
    }.items():
        timed(f"large: {title}", folder, sys.executable, "-c", f"import oddsaudit; r = oddsaudit.open('s'); {program}")


def thin(folder: Path, scale: float, seed: int) -> None:
    three_runs("thin", folder, Market(20e6 * scale, 10, seed))
    with_four_workers("thin", folder)


def study(title: str, folder: Path, top: str, source: str = TABLES) -> None:
    (folder / "study.toml").write_text(f'name = "s"\n{top}\n[[sources]]\nname = "m"\n{source}\n')
    timed(title, folder, *ODDSAUDIT, "run", "study.toml", "--json")


def wide(folder: Path, scale: float, seed: int) -> None:
    Market(10e6 * scale, 1000, seed).write(folder, 24)
    study("wide: first run", folder, 'horizons = ["1d"]')
    study("wide: a range of 90 days", folder, 'horizons = ["90d..1d"]')
    crossed = 'splits = ["category", ["category", "p"]]\nbands = { p = 5 }'
    study("wide: bands crossed with a split", folder, f'horizons = ["30d", "7d", "1d"]\n{crossed}')
    write_tournament(folder / "tournament.csv", int(5000 * scale), seed)
    study("wide: a tournament", folder, "", 'path = "tournament.csv"')


def dump(folder: Path, scale: float, seed: int) -> None:
    write_kalshi_dump(folder / "dump", int(7e6 * scale), seed)
    source = 'kind = "kalshi"\npath = "dump/*/*.parquet"'
    study("Kalshi dump: first run", folder, 'horizons = ["open+1d", "open+3d", "open+7d"]', source)
    study("Kalshi dump: new horizons", folder, 'horizons = ["open+2d", "open+4d", "open+8d"]', source)


def csv(folder: Path, scale: float, seed: int) -> None:
    Market(50e6 * scale, 1000, seed).write(folder, 24, as_csv=True)
    run(f"one CSV of {(folder / 'quotes/all.csv').stat().st_size / 1e9:.1f} GB: first run", folder, FIRST_HOURS)


def feeds(folder: Path, scale: float, seed: int) -> None:
    write_feeds(folder, int(20_000 * scale))
    source = 'kind = "predictit"\npath = "feeds/*.json"\nquestions = "outcomes.csv"'
    run("feeds: first run", folder, [336, 168, 24], source)
    run("feeds: new horizons", folder, [240, 48], source)


def small(folder: Path, scale: float, seed: int) -> None:
    market = Market(1e6 * scale, 1, seed)
    market.questions.with_columns(probability=market.chance.round(3)).write_csv(folder / "forecasts.csv")
    market.questions.with_columns(probability=market.chance).head(200).write_csv(folder / "few.csv")
    timed("--help", folder, *ODDSAUDIT, "--help")
    timed("demo", folder, *ODDSAUDIT, "demo")
    timed("score, 200 rows", folder, *ODDSAUDIT, "score", "few.csv")
    timed("score, a million rows", folder, *ODDSAUDIT, "score", "forecasts.csv", "--event", "event")
    program = "import oddsaudit, polars; oddsaudit.score(polars.read_csv('forecasts.csv'), event='event').bias"
    timed("the same from Python", folder, sys.executable, "-c", program)


CASES = {
    "large": large,
    "thin": thin,
    "deep": lambda folder, scale, seed: three_runs("deep", folder, Market(200e6 * scale, 20_000, seed)),
    "nights": lambda folder, scale, seed: three_runs("nights", folder, Market(50e6 * scale, 1000, seed), files=1000),
    "csv": csv,
    "feeds": feeds,
    "wide": wide,
    "dump": dump,
    "small": small,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seed", type=int, default=7)
    args = parser.parse_args()
    print("| case | seconds | peak GB |\n|---|---|---|")
    for case in args.cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](Path(scratch), args.scale, args.seed)
