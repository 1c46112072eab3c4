"""Kill a run at seeded points, and check that nothing is lost: python bench/kills.py [--points 50] [--signal INT]

Each trial starts from a workspace with one published version and a changed input. The run is killed a few milliseconds
after its nth change to the disk, with n spread over all of them: archiving, the lake, picks, the report, the log and
the `latest` files.
"""

import argparse
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import oddsaudit
from oddsaudit.synthetic import synthetic_market

STUDY = 'name = "s"\nhorizons = ["1d"]\n[[sources]]\nname = "m"\npath = "quotes.parquet"\nquestions = "questions.csv"\n'
VICTIM = """
import atexit, os, sys, threading
from oddsaudit.cli import main

fatal, delay, signal, changes = int(sys.argv.pop()), float(sys.argv.pop()), int(sys.argv.pop()), []

def watch(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if (writes or event in ("os.rename", "os.mkdir", "shutil.rmtree")) and str(args[0]).startswith(sys.argv[-1]):
        changes.append(event)
        if len(changes) == fatal:
            timer = threading.Timer(delay, os.kill, (os.getpid(), signal))
            timer.start()
            if not delay:
                timer.join()

sys.addaudithook(watch)
atexit.register(lambda: print(len(changes)))
main()
"""


def victim(folder: Path, workspace: Path, kill: int, delay: float, fatal: int) -> subprocess.CompletedProcess[str]:
    words = ["run", folder / "study.toml", "--workspace", workspace, kill, delay, fatal]
    return subprocess.run([sys.executable, "-c", VICTIM, *map(str, words)], capture_output=True, text=True)


def trials(folder: Path, points: int, seed: int = 1, kill: int = signal.SIGKILL) -> list[str]:
    """Where each trial left `latest`: "old" or "new". Raises AssertionError if anything was lost."""
    quotes, questions = synthetic_market()
    questions = questions.head(200)
    quotes = quotes.join(questions, on="question", how="semi")
    (folder / "study.toml").write_text(STUDY)
    for rows in (100, 200):
        quotes.head(len(quotes) * rows // 200).write_parquet(folder / "quotes.parquet")
        questions.head(rows).write_csv(folder / "questions.csv")
        if rows == 100:
            old = oddsaudit.run(folder / "study.toml", workspace=folder / "start")
    shutil.copytree(folder / "start", folder / "calm")
    changes = int(victim(folder, folder / "calm", kill, 0, 0).stdout.split()[-1])
    new = oddsaudit.run(folder / "study.toml", workspace=folder / "calm")

    chance, states = random.Random(seed), []
    for point in range(points):
        workspace = Path(shutil.copytree(folder / "start", folder / f"trial{point}"))
        fatal = 1 + int((point + chance.random()) * changes / points)
        done = victim(folder, workspace, kill, chance.choice([0, chance.uniform(0, 0.03)]), fatal)
        assert "Traceback" not in done.stderr and "error" not in done.stderr.lower(), done.stderr
        reports = workspace / "reports" / "s"
        for name, original in (("latest.duckdb", "results.duckdb"), ("latest.html", "report.html")):
            whole = {path.read_bytes(): path.parent.name for path in reports.glob(f"*/{original}")}
            shown = whole[(reports / name).read_bytes()]
            assert shown in (reports / "log.jsonl").read_text(), "latest shows a version that was never published"
        states.append("old" if shown == old.version else "new")

        again = oddsaudit.run(folder / "study.toml", workspace=workspace)
        assert again.version == new.version and again.bias.equals(new.bias)
        assert (reports / "latest.duckdb").read_bytes() == again.database.read_bytes()
        assert (reports / "latest.html").read_bytes() == again.report.read_bytes()
        assert len((reports / "log.jsonl").read_text().splitlines()) == 2
        shutil.rmtree(workspace)
    return states


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--points", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--signal", choices=["KILL", "INT"], default="KILL")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        states = trials(Path(scratch).resolve(), args.points, args.seed, int(signal.Signals[f"SIG{args.signal}"]))
    print(f"{len(states)} runs killed and nothing lost. The old version was still the latest in {states.count('old')}.")
