"""What tests share: a folder to run studies in, and real servers on loopback."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from http.server import ThreadingHTTPServer
from pathlib import Path

import httpx

import oddsaudit

PROJECT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "oddsaudit"]


def at(text):
    return datetime.fromisoformat(text + "+00:00")


def sheet_study(path):
    """The shipped 2022 study, over a local copy of the sheet."""
    lines = (PROJECT / "configs/studies/midterms-2022.toml").read_text().splitlines()
    return "\n".join(f'path = "{path}"' if line.startswith("url") else line for line in lines if "sha256" not in line)


class Lab:
    """A folder with a study named `s`, whose one source `m` reads quotes.csv unless told otherwise."""

    def __init__(self, folder):
        self.folder, self.workspace = folder, folder / "ws"
        self.study_path = folder / "study.toml"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def study(self, top='horizons = ["1d"]', source="", tail="", path="quotes.csv"):
        place = f"path = {json.dumps(path)}" if path else ""
        parts = ['name = "s"', top, '[[sources]]\nname = "m"', place, source, tail]
        return self.write("study.toml", "\n".join(map(textwrap.dedent, parts)))

    def run(self, quotes=None, *, options=None, **study):
        if quotes is not None:
            self.write(study.get("path", "quotes.csv"), quotes)
        if study or not self.study_path.exists():
            self.study(**study)
        return oddsaudit.run(self.study_path, **{"workspace": self.workspace} | (options or {}))

    def picks(self, quotes=None, *, options=None, **study):
        """Ledger rows by question, from a dry run: quick, and enough for up to three rows of each status."""
        results = self.run(quotes, options={"dry_run": True} | (options or {}), **study)
        assert len(results.sample) == results.status_counts["rows"].sum(), "too many rows for a dry run's sample"
        return results.sample

    def cli(self, *words, env=None, check=True, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, words)],
            cwd=self.folder,
            env=os.environ | {"ODDSAUDIT_WORKSPACE": str(self.workspace)} | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        assert "Traceback" not in done.stderr and "Unexpected error" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.cli(*words, "--json", **options).stdout)


def by_question(ledger, *columns):
    values = ledger[columns[0]] if len(columns) == 1 else ledger.select(columns).rows()
    assert ledger["question"].is_unique().all()
    return dict(zip(ledger["question"], values, strict=True))


def one(frame, **where):
    [row] = (frame.filter(**where) if where else frame).to_dicts()
    return row


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


@contextmanager
def http_server(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def process(words, **options):
    child = subprocess.Popen([*map(str, words)], **options)
    try:
        yield child
    finally:
        child.terminate()
        try:
            child.wait(40)
        except subprocess.TimeoutExpired:
            child.kill()


def answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


@contextmanager
def prefect_server(home):
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    words = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    env = os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": url}
    with process([*words, "--analytics-off"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_for(lambda: answers(f"{url}/health"))
        yield url
