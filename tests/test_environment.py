"""`${NAME}` in a study, and where its value must never be."""

import logging
from http.server import BaseHTTPRequestHandler

import duckdb
import polars as pl
import pytest
from bucket_support import new_bucket, s3_server  # noqa: F401
from support import http_server
from venue_servers import Manifold

from oddsaudit import AuditError
from oddsaudit.flows.delivery import deliver
from oddsaudit.flows.reviewing import verify_version
from oddsaudit.flows.studies import load_study
from oddsaudit.schemas.environment import concealed, expand
from oddsaudit.schemas.sources import Table
from oddsaudit.schemas.study import parse_toml
from oddsaudit.sources.archiver import FileArchiver
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

SECRET = "hunter2xyzzy"
QUOTES = "question,time,last,scheduled,outcome\n{},2024-03-19T00:00Z,.4,2024-03-20T00:00Z,yes\n"


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == f"/{SECRET}.csv" else 404)
        self.end_headers()
        self.wfile.write(QUOTES.format("web").encode())

    def log_message(self, *_):
        pass


def everything_in(*folders):
    """Every name and byte, and the values inside files that are compressed."""
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        found += [path.name, path.read_bytes().decode("latin-1") if path.is_file() else ""]
        if path.match("lake/*/*.parquet"):
            found.append(str(pl.read_parquet(path).rows()))
        if path.suffix == ".duckdb":
            with duckdb.connect(path, read_only=True) as database:
                for (table,) in database.sql("SHOW TABLES").fetchall():
                    found.append(str(database.sql(f"SELECT COLUMNS(*)::VARCHAR FROM {table}").fetchall()))
    return "\n".join(found)


def test_expand(monkeypatch):
    monkeypatch.setenv("ONE", "a b${TWO}\n")
    monkeypatch.setenv("TWO", "")
    assert expand("$ONE/${ONE}/${}") == "$ONE/a b${TWO}/${}"
    assert concealed("no a b${TWO}, nor a%20b%24%7BTWO%7D", "x/${ONE}") == "no ${ONE}, nor ${ONE}"
    for name, said in {"TWO": "TWO is empty", "NEVER_SET": "NEVER_SET is not set"}.items():
        with pytest.raises(AuditError, match=said):
            expand(f"${{{name}}}/*.csv")


@pytest.mark.parametrize(
    ("pattern", "value", "names"),
    [
        ("${V}/*.csv", "ROOT/s [1]/", ["${V}/a-s.csv"]),
        ("${V}/*.csv", "~/s [1]", ["${V}/a-s.csv"]),
        ("./${V} [[]1]/**/*.csv*", "s", ["./${V} [1]/a-s.csv", "./${V} [1]/d/b.csv.gz"]),
        ("*/a-${V}.csv", "s", ["s [1]/a-${V}.csv"]),
        ("${V}", "ROOT/s [1]/d/b.csv.gz", ["${V}.gz"]),
        ("${V}", "ROOT/s [1]/**/*.csv*", ["${V}/a-s.csv", "${V}/d/b.csv.gz"]),
    ],
)
def test_a_file_is_named_with_the_variable_in_its_values_place(lab, monkeypatch, pattern, value, names):
    lab.write("s [1]/a-s.csv", "a")
    lab.write("s [1]/d/b.csv.gz", "b")
    monkeypatch.setenv("HOME", str(lab.folder))
    monkeypatch.setenv("V", value.replace("ROOT", str(lab.folder)))
    inputs = FileArchiver(Workspace.at(lab.workspace), lab.folder, Workers()).table(Table(path=[pattern]), "m")
    assert [one.name for one in inputs] == [one.receipt.request for one in inputs] == names


def test_no_value_is_stored_or_said_and_verify_needs_none(lab, bucket, monkeypatch, caplog, capfd):
    lab.write(f"{SECRET}/quotes.csv", QUOTES.format("disk"))
    pl.DataFrame({"question": ["disk"], "title": ["Rain"]}).write_parquet(lab.folder / SECRET / "asked.parquet")
    bucket.put(f"{SECRET}/1.csv", QUOTES.format("object"))
    variables = {"WORD": SECRET, "ASKED": f"{lab.folder}/{SECRET}/asked.parquet", "BUCKET": f"{bucket.url}/{SECRET}"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    caplog.set_level(logging.DEBUG)
    with http_server(Site) as url:
        top = 'horizons = ["1d"]\npublish_to = ["${WORD}/site", "${BUCKET}/site"]'
        source = f'url = "{url}/${{WORD}}.csv"\nquestions = "${{ASKED}}"'
        results = lab.run(top=top, source=source, path=["${WORD}/*.csv", "${BUCKET}/*.csv"])
        published = Versions(Workspace.at(lab.workspace), "s")
        assert deliver(published, load_study(lab.study_path)) == []
        assert dict(results.pairs["question", "file"].rows()) == {
            "disk": "${WORD}/quotes.csv",
            "object": "${BUCKET}/1.csv",
            "web": url + "/${WORD}.csv",
        }
        said = []
        for keys in (
            {"path": "${WORD}/none.csv"},
            {"path": "${BUCKET}/none/*"},
            {"path": None, "source": f'url = "{url}/${{WORD}}.tsv"'},
            {"top": 'calendar = "${WORD}/none.toml"'},
        ):
            with pytest.raises(AuditError, match=r"\$\{") as raised:
                lab.picks(**keys)
            said.append(str(raised.value))
    said += deliver(published, load_study(lab.study('publish_to = ["${ASKED}/site", "s3://${WORD}"]')))
    stored = everything_in(lab.workspace, lab.folder / SECRET / "site")
    assert (len(said), "${BUCKET}/1.csv" in stored) == (6, True)
    for text in (stored, *said, caplog.text, *capfd.readouterr()):
        assert SECRET not in text and bucket.name not in text
    assert f"{SECRET}/site/latest.html" in bucket.names()
    for name in variables:
        monkeypatch.delenv(name)
    assert verify_version(published, results.version, Workers()) == []


def test_a_literal_notify_is_not_in_the_stored_text_however_it_is_spelled(lab):
    top = f"""
    title = "It's #1, see mailto://desk"
    # notify = "slack://{SECRET}/old"
    notify = [
      "json://user:{SECRET}@127.0.0.1/hook#1",  # json://127.0.0.1/{SECRET}
      'json://127.0.0.1/{SECRET}/${{PART}}', "json://127.0.0.1/\\u0068{SECRET[1:]}",
      '''json://127.0.0.1/?{SECRET}''', \"\"\"json://127.0.0.1/\\
        {SECRET}\"\"\", "${{HOOK}}",
    ]"""
    text = load_study(lab.study(top)).text
    keys = parse_toml(text, "")
    assert SECRET[1:] not in text
    assert (keys["notify"], keys["title"]) == (["json://hidden"] * 5 + ["${HOOK}"], "It's #1, see mailto://desk")
    for wrong in (f'notify = {{ to = "json://{SECRET}" }}', f'notfy = "json://{SECRET}"', f"notify = json://{SECRET}"):
        with pytest.raises(AuditError) as raised:
            load_study(lab.study(wrong))
        assert SECRET not in str(raised.value)


def test_a_whole_url_and_a_venues_address_may_be_variables(lab, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with Manifold() as venue, http_server(Site) as site:
        venue.add("a", bets={"2024-01-02": 0.6}, resolution="YES")
        address = parse_toml(venue.keys, "")["base_url"]
        monkeypatch.setenv("VENUE", address + "/")
        monkeypatch.setenv("FILE", f"{site}/{SECRET}.csv")
        table = '[[sources]]\nname = "t"\nurl = "${FILE}"\nset.opened = "2024-03-12T06:00Z"'
        keys = {"top": 'horizons = ["open+7d"]', "path": None, "tail": table}
        first = lab.run(source=venue.keys.replace(address, "${VENUE}"), **keys)
        assert {("a", 0.6), ("web", 0.4)} <= set(first.pairs["question", "p"].rows())
        venue.fault = lambda request: 403
        assert lab.run().failed_sources["m"].startswith("${VENUE}/")
    for text in (everything_in(lab.workspace), caplog.text):
        assert SECRET not in text and "127.0.0.1" not in text
    monkeypatch.delenv("VENUE")
    monkeypatch.delenv("FILE")
    assert lab.run(options={"offline": True}).version == first.version
    assert verify_version(Versions(Workspace.at(lab.workspace), "s"), first.version, Workers()) == []
