"""The walk-through of docs/operations.md, against an S3 server and a webhook on loopback."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler

from bucket_support import Bucket, new_bucket, s3_server  # noqa: F401
from support import PROJECT, by_question, http_server
from test_buckets import Refusing
from test_environment import everything_in
from typer.testing import CliRunner

from oddsaudit import AuditError
from oddsaudit.cli import app
from oddsaudit.warehouse.database import StoredTables

PAGE = (PROJECT / "docs/operations.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%MZ}"


def test_from_snapshots_in_a_bucket_to_a_published_report_with_alerts(lab, bucket, monkeypatch):
    heard, site = [], Bucket(bucket.endpoint, bucket.log)

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    def command(line="oddsaudit run races.toml"):
        return CliRunner().invoke(app, shlex.split(line)[1:])

    def published_pairs():
        copy = lab.write("copy.duckdb", site.get("races/latest.duckdb")[0])
        return by_question(StoredTables(copy)["pairs"].filter(horizon="1d"), "p", "y")

    prices, questions = re.findall(r"`(ticker,[\w,]+)`", PAGE)
    for days, price in {3.1: 0.4, 2.5: 0.5, 0.1: 0.9}.items():
        bucket.put(f"snapshots/{days}.csv", f"{prices}\nGA,{ago(days)},{price}\nAZ,{ago(days)},0.7\n")
    races = f"{questions}\nGA,Georgia,{ago(2)},no\nAZ,Arizona,{ago(2)},"
    bucket.put("races.csv", races + "\n")
    study = block("toml").replace("desk-data", bucket.name).replace("desk-site", site.name)
    lab.write("races.toml", study)
    monkeypatch.chdir(lab.folder)
    with http_server(Hook) as hook, http_server(Refusing) as refusing:
        secrets = block("ini").replace("jsons://alerts.example.org", hook.replace("http", "json"))
        for name, value in (line.split("=") for line in secrets.splitlines()):
            monkeypatch.setenv(name, value)

        assert [command(line).exit_code for line in block("sh").splitlines()] == [0, 0]
        assert (published_pairs(), heard) == ({"GA": (0.4, 0)}, [])
        assert site.get("races/latest.html")[1].startswith("text/html")

        lab.write("races.toml", study.replace('"price"', '"prize"'))
        assert (command().exit_code, ["prize" in told["message"] for told in heard]) == (1, [True])
        lab.write("races.toml", study)

        bucket.put("races.csv", races + "yes\n")
        bucket.client.delete_object(Bucket=bucket.name, Key="snapshots/3.1.csv")
        assert (command().exit_code, published_pairs()) == (0, {"GA": (0.4, 0), "AZ": (0.7, 1)})

        heard.clear()
        with monkeypatch.context() as outage:
            outage.setenv("AWS_ENDPOINT_URL", refusing)
            assert command("oddsaudit run races.toml --offline --dry-run").exit_code == 0
            assert command().exit_code == 3
        assert len(StoredTables(lab.folder / "oddsaudit-workspace/reports/races/latest.duckdb")["pairs"]) == 2
        assert any("market" in told["message"] and "refuses" in told["message"] for told in heard), heard
        assert command().exit_code == 0
    assert not re.search("your-(key|secret|token)", everything_in(lab.folder / "oddsaudit-workspace"))


def test_a_schedule_that_lacks_a_variable_is_refused_before_any_server_starts(lab, monkeypatch):
    monkeypatch.delenv("DESK_ALERTS", raising=False)
    study = lab.write("races.toml", block("toml"))
    words = ["schedule", str(study), "--workspace", str(lab.workspace), "--cron", "never"]
    error = CliRunner().invoke(app, words).exception
    assert isinstance(error, AuditError) and "DESK_ALERTS is not set" in str(error)
