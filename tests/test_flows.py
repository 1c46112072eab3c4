"""The flows and their tasks, on a real Prefect server."""

import os
import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import httpx
import pytest
from night_support import TOKEN, webhook
from support import free_port, http_server, wait_for

QUOTES = "question,time,last,scheduled,outcome\na,2024-03-19T02:00Z,0.4,2024-03-20T12:00Z,1\n"


@pytest.fixture
def server(prefect_url, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    return lambda what, **filters: httpx.post(f"{prefect_url}/{what}/filter", json=filters).json()


def named(lab, name, **study):
    return lab.write("study.toml", lab.study(**study).read_text().replace('"s"', f'"{name}"'))


def tasks_of(server, name, last="notify"):
    """The flow run of that name, and its task runs by name, once the server has heard that the last has ended."""
    [run] = server("flow_runs", flow_runs={"name": {"any_": [name]}})

    def ended():
        tasks = server("task_runs", flow_runs={"id": {"any_": [run["id"]]}})
        found = {re.sub(r"-[0-9a-f]{3}$", "", task["name"]): task for task in tasks}
        return last in found and all(task["state_type"] in ("COMPLETED", "FAILED") for task in tasks) and found

    return run, wait_for(ended)


def events_of(study):
    wanted = {"filter": {"resource": {"id": [f"oddsaudit.study.{study}"]}}}
    return wait_for(lambda: httpx.post(f"{os.environ['PREFECT_API_URL']}/events/filter", json=wanted).json()["events"])


def test_every_step_is_a_task_that_logs_its_counts(lab, server, monkeypatch):
    lab.write("quotes.csv", QUOTES)
    tracked = lab.json("run", named(lab, "tracked"))
    run, tasks = tasks_of(server, "tracked")
    assert (run["state_type"], {task["state_type"] for task in tasks.values()}) == ("COMPLETED", {"COMPLETED"})
    assert tasks["fetch m"]["empirical_policy"]["retries"] == 2
    logs = server("logs", logs={"flow_run_id": {"any_": [run["id"]]}})
    said = {name: [log["message"] for log in logs if log["task_run_id"] == task["id"]] for name, task in tasks.items()}
    expected = {
        "fetch m": "has 1 files",
        "ingest": "1 questions and 1 rows",
        "ingest: parse": "Jobs: 1",
        "check health": "newest quote 2024-03-19 02:00 UTC; 1 rows added",
        "select horizons": "1 of 1 cutoffs",
        "horizons: search": "Jobs: 1",
        "apply rules": "1 scored",
        "compute tables": "tables with",
        "write report": "bytes",
        "publish": f"Published version {tracked['version']}",
        "deliver": "latest version: 0",
        "notify": "nothing to tell",
    }
    assert said.keys() == expected.keys()
    assert [name for name, words in expected.items() if words not in " ".join(said[name])] == []
    monkeypatch.delenv("PREFECT_API_URL")
    assert tracked["version"] == lab.run(options={"workspace": lab.folder / "plain"}).version


def test_a_site_that_refuses_is_red_on_its_own_fetch(lab, server):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    lab.write("quotes.csv", QUOTES)
    with http_server(Refusing) as url, webhook() as hook:
        venue = f'[[sources]]\nname = "venue"\nkind = "kalshi"\nbase_url = "{url}"'
        study = named(lab, "refused", top=f'horizons = ["1d"]\nnotify = "{hook.url}"', tail=venue)
        assert (lab.cli("run", study, check=False).returncode, len(hook.news())) == (3, 1)
    run, tasks = tasks_of(server, "refused")
    assert run["state_type"] == "FAILED"
    assert {name: task["run_count"] for name, task in tasks.items() if task["state_type"] == "FAILED"} == {
        "fetch venue": 1
    }
    [event] = events_of("refused")
    assert (event["event"], event["payload"]["source"]) == ("oddsaudit.source.out-of-date", "venue")
    artifacts = [one for one in server("artifacts") if one["flow_run_id"] == run["id"]]
    [summary] = [one["data"] for one in artifacts if one["type"] == "markdown"]
    assert "Source 'm': newest quote 2024-03-19 02:00 UTC" in summary
    logs = server("logs", logs={"flow_run_id": {"any_": [run["id"]]}})
    assert TOKEN not in repr([run, tasks, event, artifacts, logs])


def test_a_site_that_is_down_for_a_moment_is_fetched_again(lab, server):
    answers = [400, 200]

    class Recovering(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(answers.pop(0))
            self.end_headers()
            self.wfile.write(QUOTES.encode())

    with http_server(Recovering) as url:
        assert lab.json("run", named(lab, "recovers", path=None, source=f'url = "{url}/q.csv"'))["published"]
    assert tasks_of(server, "recovers")[1]["fetch m"]["run_count"] == 2


def test_a_bad_file_is_red_on_ingest_and_still_only_a_message(lab, server):
    lab.write("quotes.csv", QUOTES.replace("last", "cost"))
    done = lab.cli("run", named(lab, "failing"), check=False)
    assert (done.returncode, "Error: quotes.csv: no column holds a price" in done.stderr) == (1, True)
    tasks = tasks_of(server, "failing", last="ingest")[1]
    assert (tasks["fetch m"]["state_type"], tasks["ingest"]["state_type"]) == ("COMPLETED", "FAILED")
    [event] = events_of("failing")
    assert event["event"] == "oddsaudit.run.failed" and "no column holds a price" in event["payload"]["text"]


def test_the_flows_are_subflows_of_a_users_own(lab, server):
    lab.write("quotes.csv", QUOTES)
    named(lab, "child")
    program = """if True:
        from prefect import flow
        from oddsaudit.flows.backfill import backfill
        from oddsaudit.flows.run import run

        @flow
        def desk():
            brier = run("study.toml", "ws").bias["brier"][0]
            return brier, backfill("study.toml", cycles=[2024], workspace="ws").published

        print(desk())
    """
    lab.write("study.toml", 'calendar = "us-general"\n' + lab.study_path.read_text())
    assert subprocess.check_output([sys.executable, "-c", program], cwd=lab.folder, text=True) == "(0.36, False)\n"
    children = server("flow_runs", flow_runs={"name": {"any_": ["child"]}})
    assert [bool(child["parent_task_run_id"]) for child in children] == [True, True]


def test_without_a_server_prefect_is_not_imported(lab):
    lab.write("quotes.csv", QUOTES)
    program = f"import sys, oddsaudit; oddsaudit.run({str(lab.study())!r}); print('prefect' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=lab.folder, text=True) == "False\n"


def test_a_server_that_is_down_is_named(lab):
    lab.write("quotes.csv", QUOTES)
    with webhook() as hook:
        study = lab.study(top=f'notify = "{hook.url}"')
        done = lab.cli("run", study, env={"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}, check=False)
        [(title, text)] = hook.news()
    assert title == "the run failed" and "cannot be reached" in text
    assert done.returncode == 1
    assert "unset PREFECT_API_URL" in done.stderr
