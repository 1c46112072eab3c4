"""Sources in a bucket, and `publish_to`."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from bucket_support import new_bucket, s3_server  # noqa: F401
from support import Lab, by_question, http_server

from oddsaudit import AuditError
from oddsaudit.flows import destinations
from oddsaudit.flows.delivery import deliver
from oddsaudit.flows.studies import load_study
from oddsaudit.schemas.sources import Table
from oddsaudit.sources import objects
from oddsaudit.sources.archiver import FileArchiver, UnreachedError
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

QUOTES = "question,time,last,scheduled,outcome\n{},2024-03-19T00:00Z,{},2024-03-20T00:00Z,yes\n"


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        body = b"<Error><Code>AccessDenied</Code><Message>No</Message></Error>" * (self.command != "HEAD")
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def archive(lab, *patterns, offline=False):
    """Each matched name with its archived text."""
    workspace = Workspace.at(lab.workspace)
    inputs = FileArchiver(workspace, lab.folder, Workers(), offline).table(Table(path=list(patterns)), "m")
    return {one.name: raw.checked_blob(workspace, one.receipt).read_text() for one in inputs}


def test_a_pattern_matches_in_a_bucket_what_it_does_on_a_disk(lab, bucket):
    keys = [
        "top.csv",
        "d/a.csv",
        "d/b c+é%20.csv",
        "d/.x.csv",
        "d/~$a.csv",
        "d/a.txt",
        "d/e/f.csv",
        "d2/a.csv",
        "[1].csv",
    ]
    for key in keys:
        bucket.put(key, key)
        lab.write(f"disk/{key}", key)
    bucket.put("d/", "")  # as a console makes a folder
    for pattern in ("d/*.csv", "d/**/*.csv", "d/**", "*/a.csv", "*.csv", "d/[ab]*", "d?/a.csv", "top.csv", "[1].csv"):
        expected = {f"{bucket.url}/{key}": key for key in archive(lab, f"disk/{pattern}").values()}
        assert list(archive(lab, f"{bucket.url}/{pattern}").items()) == list(expected.items()), pattern
    for pattern in ("d", "nothing/*.csv", "d/z.csv"):
        with pytest.raises(AuditError, match="no file matches"):
            archive(lab, f"{bucket.url}/{pattern}")
    with pytest.raises(UnreachedError, match="no such bucket"):
        archive(lab, f"{bucket.url}-absent/*.csv")


def test_quotes_and_questions_come_from_a_bucket(lab, bucket):
    bucket.put("q/1.csv", "question,time,last\na,2024-03-18T00:00Z,.1\nb,2024-03-18T00:00Z,.3\n")
    bucket.put("q/2.csv", "question,time,last\na,2024-03-19T00:00Z,.2\n")
    bucket.put("asked.csv", "question,scheduled,outcome\na,2024-03-20T00:00Z,yes\nb,2024-03-20T00:00Z,no\n")
    picks = lab.picks(path=f"{bucket.url}/q/*.csv", source=f'questions = "{bucket.url}/asked.csv"')
    assert by_question(picks, "p", "y", "file") == {
        "a": (0.2, 1, f"{bucket.url}/q/2.csv"),
        "b": (0.3, 0, f"{bucket.url}/q/1.csv"),
    }


def test_only_what_changed_is_downloaded(lab, bucket, monkeypatch):
    monkeypatch.setattr(objects, "PIECE", 3)
    pattern, a, b = (f"{bucket.url}/{name}.csv" for name in "*ab")
    bucket.put("a.csv", "one")
    bucket.put("b.csv", "")
    assert (archive(lab, pattern), bucket.requests("GET")) == ({a: "one", b: ""}, 1)
    receipts = raw.read_receipts(Workspace.at(lab.workspace))
    assert (archive(lab, pattern)[a], bucket.requests("GET")) == ("one", 1)
    assert raw.read_receipts(Workspace.at(lab.workspace)) == receipts
    bucket.put("a.csv", "two")  # of the same size, and most often in the same second
    bucket.put("b.csv", "in pieces")
    assert (archive(lab, pattern), bucket.requests("GET")) == ({a: "two", b: "in pieces"}, 5)
    monkeypatch.setattr(objects, "SETTLING_NS", 0)
    archive(lab, pattern)
    asked = bucket.requests("GET", "HEAD")
    assert (archive(lab, pattern)[a], bucket.requests("GET", "HEAD")) == ("two", asked)


def test_an_object_that_is_replaced_while_it_is_read_is_not_taken(lab, bucket, monkeypatch):
    pieces = objects._pieces

    def disturbed(file):
        yield from pieces(file)
        bucket.put("a.csv", "new")

    bucket.put("a.csv", "old")
    monkeypatch.setattr(objects, "_pieces", disturbed)
    with pytest.raises(UnreachedError, match="changed while it was being read"):
        archive(lab, f"{bucket.url}/a.csv")


def test_a_bucket_that_refuses_leaves_its_objects_as_they_last_stood(lab, bucket, monkeypatch):
    pattern = f"{bucket.url}/*.csv"
    for key in ("gone.csv", "kept.csv"):
        bucket.put(key, key)
    archive(lab, pattern)
    bucket.client.delete_object(Bucket=bucket.name, Key="gone.csv")
    last = archive(lab, pattern)
    (lab.workspace / "cache/objects").unlink()
    with http_server(Refusing) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        with pytest.raises(UnreachedError, match=r"refuses.*AWS_ACCESS_KEY_ID") as raised:
            archive(lab, pattern)
        assert [one.name for one in raised.value.archived] == list(last) == [f"{bucket.url}/kept.csv"]
        assert archive(lab, pattern, offline=True) == last
        with pytest.raises(AuditError, match="Run without --offline"):
            archive(lab, f"{bucket.url}/other/*", offline=True)


def test_a_bucket_that_never_answered_is_told_and_not_just_left_out(lab, bucket):
    results = lab.run(
        QUOTES.format("a", 0.1),
        tail=f'[[sources]]\nname = "far"\npath = "{bucket.url}-absent/*.csv"',
        options={"dry_run": True},
    )
    assert "no such bucket" in results.failed_sources["far"]


@pytest.mark.parametrize("path", ["s3://key:hunter2@b/*.csv", "s3://b/a.csv?secret_key=hunter2", "gs://hunter2/a.csv"])
def test_a_path_that_is_no_s3_address_is_refused_unshown(lab, bucket, path):
    with pytest.raises(AuditError, match="AWS_ENDPOINT_URL") as raised:
        lab.picks(path=path)
    assert "hunter2" not in str(raised.value)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("built"))
    return lab, [lab.run(QUOTES.format("a", price)) for price in (0.1, 0.2)]


def send(built, number, place, **study):
    """Make one of the two versions the latest, and deliver it."""
    lab, results = built
    published = Versions(Workspace.at(lab.workspace), "s")
    published.publish(results[number].version, published.log()[0].as_of, True, None)
    return deliver(published, load_study(lab.study(f"publish_to = {json.dumps(place)}", **study)))


def files_of(result):
    return result.report.read_bytes(), result.database.read_bytes()


def test_a_bucket_gets_each_version_once_with_its_content_types(built, bucket):
    for number, result in enumerate(built[1]):
        assert send(built, number, f"{bucket.url}/site/") == []
        report, database = files_of(result)
        for name in ("latest.html", f"{result.version}/report.html"):
            assert bucket.get(f"site/{name}") == (report, "text/html; charset=utf-8")
        assert bucket.get("site/latest.duckdb") == (database, "application/octet-stream")
        pointer, kind = bucket.get("site/latest.json")
        assert (json.loads(pointer)["version"], kind) == (result.version, "application/json")
        assert json.loads(pointer)["files"]["results.duckdb"] == hashlib.sha256(database).hexdigest()
    writes = bucket.requests("PUT", "POST")
    assert (send(built, 1, f"{bucket.url}/site"), bucket.requests("PUT", "POST")) == ([], writes)
    bucket.client.delete_object(Bucket=bucket.name, Key="site/latest.html")
    assert (send(built, 1, f"{bucket.url}/site"), bucket.get("site/latest.html")[0]) == ([], report)


@pytest.mark.parametrize("step", range(3))
def test_a_copy_to_a_folder_that_fails_leaves_a_pair_and_is_tried_again(built, tmp_path, monkeypatch, step):
    def pair():
        return (tmp_path / "latest.html").read_bytes(), (tmp_path / "latest.duckdb").read_bytes()

    def replace(path, target, real=Path.replace):
        if target.name == ("report.html", "latest.duckdb", "latest.html")[step] and target.is_relative_to(tmp_path):
            raise OSError(28, "No space left on device")
        return real(path, target)

    assert send(built, 0, str(tmp_path)) == []
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        [problem] = send(built, 1, str(tmp_path))
    assert ("No space left" in problem, pair(), [*tmp_path.rglob(".*")]) == (True, files_of(built[1][0]), [])
    assert (send(built, 1, str(tmp_path)), pair()) == ([], files_of(built[1][1]))


def test_a_copy_to_a_bucket_that_fails_midway_is_taken_back(built, bucket, monkeypatch):
    def only_the_database(place, originals, real=destinations.Bucket.copy):
        real(place, {"latest.duckdb": originals["latest.duckdb"]})
        if "latest.html" in originals:
            raise OSError("AWS Error NETWORK_CONNECTION")

    def failing(number):
        with monkeypatch.context() as patch:
            patch.setattr(destinations.Bucket, "copy", only_the_database)
            return send(built, number, bucket.url)

    assert (len(failing(0)), [key for key in bucket.names() if "latest" in key]) == (1, [])
    assert (send(built, 0, bucket.url), len(failing(1))) == ([], 1)
    assert (bucket.get("latest.html")[0], bucket.get("latest.duckdb")[0]) == files_of(built[1][0])


def test_one_bad_place_holds_up_no_other(built, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", "ftp://me:hunter2@127.0.0.1/site")
    with pytest.raises(AuditError, match="publish_to: a place is a folder"):  # before its password could be stored
        send(built, 0, "ftp://me:hunter2@127.0.0.1/site")
    problems = send(built, 0, [f"{bucket.url}-absent/site", "${PLACE}", str(tmp_path)])
    assert (len(problems), "no such bucket" in problems[0], (tmp_path / "latest.html").exists()) == (2, True, True)


def test_a_copy_never_writes_over_an_input_or_anothers_report(built, bucket, tmp_path):
    (tmp_path / "latest.duckdb").write_text("mine")
    [problem] = send(built, 0, str(tmp_path), path=f"{tmp_path}/*.duckdb")
    assert ("an input" in problem, [file.read_text() for file in tmp_path.iterdir()]) == (True, ["mine"])
    [problem] = send(built, 0, f"{bucket.url}/site", source=f'questions = "{bucket.url}/**/*.json"')
    assert ("an input" in problem, bucket.names()) == (True, set())
    assert "workspace's own" in send(built, 0, "ws/reports/s")[0]
    for text, said in {'{"study": "t", "version": "ab", "files": {}}': "study 't'", "[1]": "not ours"}.items():
        bucket.put("latest.json", text)
        assert (said in send(built, 0, bucket.url)[0], bucket.names()) == (True, {"latest.json"})
