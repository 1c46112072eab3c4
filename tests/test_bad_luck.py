"""Crashes, full disks, damage, rivals and hostile text. None may lose anything or reach beyond its place."""

import gzip
import json
import os
import resource
import shutil
import signal
import subprocess
import zipfile
from http.server import BaseHTTPRequestHandler

import kills
import pytest
from polars.testing import assert_frame_equal
from support import COMMAND, Lab, by_question, http_server, one, process, wait_for

from oddsaudit import AuditError
from oddsaudit.schemas.tables import TABLES
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.database import SUMMARY_TABLES, StoredTables, reading
from oddsaudit.warehouse.workspace import Workspace

QUOTES = "question,time,last,scheduled,outcome\na,2024-03-19T00:00Z,.2,2024-03-20T00:00Z,yes\n"
MORE = QUOTES + "b,2024-03-19T00:00Z,.4,2024-03-20T00:00Z,no\n"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("kill", "points"), [(signal.SIGKILL, 5), (signal.SIGINT, 2)])
def test_a_killed_run_loses_nothing(tmp_path, kill, points):
    assert "old" in kills.trials(tmp_path, points, kill=int(kill))


def test_ctrl_c_within_a_query_is_no_error():
    # With one thread, DuckDB looks for the signal all the time.
    program = """
import os, signal, threading
from oddsaudit import cli
from oddsaudit.warehouse.connections import connect

def query():
    connection = connect(threads=1)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    connection.execute("SELECT sum(hash(range)) FROM range(1000000000000)")

cli.app.command()(query)
cli.main()
"""
    done = subprocess.run([COMMAND[0], "-c", program, "query"], capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr.strip()) == (130, "")


@pytest.mark.parametrize("room", [50, 400_000])
def test_a_disk_with_no_room(lab, room):
    first = lab.run(QUOTES)
    before = snapshot(lab.workspace / "reports")
    lab.write("quotes.csv", MORE)
    done = lab.cli(
        "run", "study.toml", check=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert (done.returncode, "too large" in done.stderr) == (1, True)
    assert snapshot(lab.workspace / "reports") == before
    assert lab.run().version != first.version


def test_a_read_only_workspace_refuses_a_run_and_still_verifies(lab):
    lab.run(QUOTES)
    subprocess.run(["chmod", "-R", "a-w", lab.workspace], check=True)
    # Root ignores permissions unless it gives that right up.
    command = ["setpriv", "--bounding-set", "-dac_override"] * (os.geteuid() == 0) + COMMAND
    run, verify = (
        subprocess.run([*command, name, lab.study_path, "--workspace", lab.workspace], capture_output=True, text=True)
        for name in ("run", "verify")
    )
    assert (run.returncode, verify.returncode) == (1, 0)
    assert "Permission denied. Check its permissions" in run.stderr


def test_a_file_that_changes_while_it_is_read(lab, monkeypatch):
    store = raw.store

    def store_while_writing(workspace, chunks, *names):
        first = next(chunks)
        lab.write("quotes.csv", MORE)
        return store(workspace, [first, *chunks], *names)

    with monkeypatch.context() as patched, pytest.raises(AuditError, match=r"quotes\.csv changed while"):
        patched.setattr(raw, "store", store_while_writing)
        lab.run(QUOTES)
    assert len(lab.picks()) == 2


def test_an_edit_that_keeps_size_and_modification_time_is_seen(lab):
    path = lab.write("quotes.csv", QUOTES)
    os.utime(path, (1e9, 1e9))
    lab.study()
    workspace = Workspace.at(lab.workspace)
    wait_for(lambda: len(lab.picks()) and any(read.stamp for read in raw.KnownFiles(workspace).reads.values()))
    receipts = snapshot(lab.workspace / "raw")
    lab.picks()
    assert snapshot(lab.workspace / "raw") == receipts, "an unchanged file is not read again"
    path.write_text(QUOTES.replace(".2", ".3"))
    os.utime(path, (1e9, 1e9))
    assert one(lab.picks())["p"] == 0.3


@pytest.mark.parametrize(
    "victim",
    [
        "lake/*/quotes-0.parquet",
        "lake/*/index-0.parquet",
        "lake/*/resolutions.parquet",
        "lake/*/part.json",
        "cache/picks/s/*",
        "cache/files",
    ],
)
@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_a_damaged_lake_or_cache_is_rebuilt(lab, victim, harm):
    expected = lab.picks(MORE)
    [path] = lab.workspace.glob(victim)
    content = bytearray(path.read_bytes())
    content[content.index(b'"runs":') + 7 if victim.endswith("part.json") else len(content) // 4] ^= 1
    path.unlink()
    if harm != "remove":
        path.write_bytes(content if harm == "flip" else content[:20])
    if "quotes" in victim:
        shutil.rmtree(lab.workspace / "cache")
    assert lab.picks().equals(expected)


@pytest.mark.parametrize("kept", ["sound", "damaged", "of other code"])
def test_a_later_version_has_the_first_ones_tables_comments_and_macros(lab, kept):
    def described(results):
        with results.connect(lake=False) as connection:
            return [
                connection.sql(f"SELECT {query} WHERE database_name = 'results' ORDER BY ALL").fetchall()
                for query in (
                    "table_name, column_index, column_name, data_type, comment FROM duckdb_columns()",
                    "table_name, comment FROM duckdb_tables()",
                    "function_name, macro_definition FROM duckdb_functions()",
                )
            ]

    first, workspace = described(lab.run(QUOTES)), Workspace.at(lab.workspace)
    if kept == "damaged":
        (workspace.cache / "tables").write_bytes((workspace.cache / "tables").read_bytes()[:50_000])
    elif kept == "of other code":
        workspace.write_cached(workspace.cache / "tables", b"another seal, and no database")
    later = lab.run(QUOTES.replace(".2", ".3"))
    assert later.published
    assert described(later) == first
    assert ("bias", TABLES["bias"].grain) in first[1]
    assert "bias_interval" in dict(first[2])


def test_a_damaged_row_of_the_last_version_does_not_hold_back_the_next(lab, caplog):
    def rows(probability):
        return "\n".join(["question,probability,outcome", *(f"q{n},{probability}{n},{n % 2}" for n in range(9000))])

    database = lab.run(rows(0.1), top="").database
    with reading(database) as connection:
        where = "FROM pragma_storage_info('stored.quoted_rows') SELECT block_id WHERE column_name = 'p'"
        block = connection.sql(where).fetchall()[0][0]
    content = bytearray(database.read_bytes())
    content[3 * 4096 + block * 16384 + 100] ^= 255  # three headers come before the blocks
    database.write_bytes(content)
    results = lab.run(rows(0.2), top="")
    assert "will not say what changed" in caplog.text
    assert "cannot be opened" not in caplog.text, "the damage shows only as the rows are read"
    assert results.published
    assert "most telling of 9,000" in results.report.read_text("utf-8")


def test_the_tables_that_a_run_returns_are_those_that_it_stored(lab):
    results = lab.run(QUOTES)
    stored = StoredTables(results.database)
    assert list(results.tables) == list(stored)
    for name in SUMMARY_TABLES:
        assert_frame_equal(results[name], stored[name], check_exact=True)


def test_a_damaged_archive_is_never_parsed(lab):
    lab.run(QUOTES)
    [blob] = lab.workspace.glob("raw/??/*")
    blob.write_text(QUOTES.replace(".2", ".9"))
    shutil.rmtree(lab.workspace / "lake")
    assert "is damaged" in lab.cli("sql", "s", "FROM quotes", check=False).stderr
    shutil.rmtree(lab.workspace / "cache")
    assert one(lab.picks())["p"] == 0.2, "the original mends the copy"


def test_runs_at_once_take_turns(lab):
    lab.write("quotes.csv", QUOTES)
    lab.write("other.toml", lab.study().read_text().replace('"s"', '"other"'))

    def start(study):
        words = [*COMMAND, "run", study, "--workspace", "ws", "--json"]
        return process(words, cwd=lab.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    with start("study.toml") as first, start("study.toml") as second, start("other.toml") as third:
        with Workspace.at(lab.workspace).writing():
            assert "Waiting" in first.stderr.readline()
        results = [json.loads(child.communicate()[0]) for child in (first, second, third)]
    assert sorted(result["published"] for result in results[:2]) == [False, True]
    assert results[0]["version"] == results[1]["version"]
    assert [
        len((lab.workspace / "reports" / name / "log.jsonl").read_text().splitlines()) for name in ("s", "other")
    ] == [1, 1]


def test_a_newer_workspace_is_refused_untouched(lab):
    lab.write("ws/FORMAT", "2\n")
    with pytest.raises(AuditError, match="workspace format 2"):
        lab.run(QUOTES)
    assert list(snapshot(lab.workspace)) == [lab.workspace / "FORMAT"]


def bomb(path):
    megabyte = gzip.compress(b"a,0.5,1\n" * (1 << 17), 9)
    path.write_bytes(gzip.compress(b"question,last,outcome\n") + megabyte * 2000)


def swollen_workbook(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/sheet.xml", "w") as sheet,
    ):
        for _ in range(700):
            sheet.write(bytes(1 << 20))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("q.csv.gz", bomb, "unpacks to more than the limit"),
        ("q.xlsx", swollen_workbook, "unpacks to more than the limit"),
        ("q.csv", lambda path: path.write_text("question,last\na," + "1" * 30_000_000), "longer than the limit"),
        ("q.csv", lambda path: path.write_text("a," * 1_000_000), "header is past the limit"),
        ("q.jsonl", lambda path: path.write_text('{"a": "' + "1" * 30_000_000), "longer than the limit"),
        (
            "q.jsonl",
            lambda path: path.write_text('{"question": ' + "[" * 10**6 + "]" * 10**6 + "}"),
            "nests deeper than",
        ),
    ],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(lab, name, make, message):
    make(lab.folder / name)
    cap = (2 << 30, 2 << 30)
    done = lab.cli(
        "run",
        lab.study(top="", path=name),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap),
    )
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("name", ["../up", "/etc", "a/b", "..", "a\\\\b", ""])
def test_a_study_name_is_never_a_path(lab, name):
    lab.write("study.toml", lab.study().read_text().replace('"s"', f'"{name}"'))
    with pytest.raises(AuditError, match="folder's name"):
        lab.run(QUOTES)


def test_names_and_ids_stay_text(tmp_path):
    lab = Lab(tmp_path / 'it\'s [a] "folder" x=1')
    nasty = "x'); DROP TABLE ledger; --[/bold]<b>{{ 7 }}"
    columns = [nasty, 'a"b', "^.*$", "*", "status", "rowid", "question_id"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in columns)
    quotes = f"forecaster,question,last,outcome,{header}\n{nasty},{nasty},.5,1" + ",v" * len(columns)
    first = lab.run(quotes + "\n", top=f"splits = {json.dumps(columns)}")
    splits = {nasty.lower(), 'a"b', *(f"file_{name}" for name in columns[2:])}
    assert set(first.bias_by_segment["split"]) == splits <= set(first.pairs.columns)
    assert by_question(first.pairs, "forecaster") == {nasty: nasty}
    lab.run(quotes.replace(".5,1", ".5,0"))
    for words in (["diff", "s"], ["explain", "s", nasty], ["sql", "s", "SELECT question FROM quotes"]):
        assert nasty in lab.cli(*words).stdout
    lab.cli("verify", "s")


def test_credentials_are_stored_nowhere(lab):
    class Private(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["Authorization"] and self.path == "/q.csv?token=sesame2"
            self.send_response(200 if allowed else 404)
            self.end_headers()
            self.wfile.write(QUOTES.encode())

        def log_message(self, *_):
            pass

    with http_server(Private) as address:
        url = address.replace("//", "//ann:sesame1@") + "/q.csv?token=sesame2"
        link = "https://example.org/story?id=7"
        lab.study(path=None, source=f'url = "{url}"  # was {url}3\ncredit = "{link}"')
        done = lab.cli("run", "study.toml", env={"API_KEY": "sesame3"})
        lab.study(path=None, source=f'url = "{url.replace("q.csv", "gone.csv")}"')
        failed = lab.cli("run", "study.toml", check=False)
    assert failed.returncode == 1
    assert "sesame" not in done.stdout + done.stderr + failed.stderr
    assert [path for path, content in snapshot(lab.workspace).items() if b"sesame" in content] == []
    assert link in next(lab.workspace.glob("reports/s/*/manifest.json")).read_text()
    lab.cli("verify", "s")
