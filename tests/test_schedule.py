"""A real Prefect server fires the schedule."""

import os
import subprocess
import threading

import httpx
from support import COMMAND, answers, by_question, free_port, process, wait_for
from venue_servers import Manifold

from oddsaudit.warehouse.database import StoredTables
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workspace import Workspace

HURRIED = {"PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2", "PREFECT_RUNNER_POLL_FREQUENCY": "2"}


def test_the_second_night_fetches_only_what_is_new_and_follows_a_reversal(lab):
    port, published, night_ended = free_port(), Versions(Workspace(lab.workspace), "s"), threading.Event()
    api = f"http://127.0.0.1:{port}/api"

    def pairs_of(count):
        log = wait_for(lambda: published.log()[count - 1 :], seconds=240)
        return by_question(StoredTables(published.folder / log[0].version / "results.duckdb")["pairs"], "p", "y")

    with Manifold() as venue:
        venue.add("a", bets={"2024-01-02": 0.6}, resolution="YES")
        lab.study(top='horizons = ["open+7d"]', source=venue.keys, path=None)
        # Once a night has been published, the next must wait until the venue has changed.
        venue.fault = lambda request: None if not published.log() or night_ended.wait(60) else 500
        words = [*COMMAND, "schedule", "study.toml", "--workspace", "ws", "--port", port]
        words += ["--cron", "* * * * * */10", "--timezone", "America/New_York"]
        with process(words, cwd=lab.folder, env=os.environ | HURRIED, stdout=subprocess.DEVNULL) as serving:
            assert pairs_of(1) == {"a": (0.6, 1)}
            venue.resolve("a", "NO")
            venue.add("b", opened="2024-01-05", bets={"2024-01-06": 0.8}, resolution="YES")
            night_ended.set()
            assert pairs_of(2) == {"a": (0.6, 0), "b": (0.8, 1)}
            assert [request.one("contractId") for request in venue.asked("/bets")] == ["a", "b"]

            [deployment] = httpx.post(f"{api}/deployments/filter").json()
            assert deployment["schedules"][0]["schedule"]["timezone"] == "America/New_York"
            summaries = wait_for(lambda: httpx.post(f"{api}/artifacts/filter").json()[1:])
            assert "| m | open+7d | last |" in summaries[0]["data"]
    assert (serving.returncode, answers(f"{api}/health")) == (0, False)


def test_a_bad_cron_is_refused_before_any_server_starts(lab):
    done = lab.cli("schedule", "midterms-2022", "--cron", "nightly", check=False)
    assert (done.returncode, "is not a schedule" in done.stderr, lab.workspace.exists()) == (1, True, False)
