"""Notebooks, terminals, Windows and Prefect's settings."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import httpx
import nbclient
import nbformat
import pytest

from oddsaudit import AuditError
from oddsaudit.flows.prefect_settings import names_a_server
from oddsaudit.report.exporting import choose_target
from oddsaudit.warehouse.workspace import Workspace

QUOTES = "question,probability,outcome\na,.2,no\n"


def test_the_api_works_in_a_notebook_without_ipywidgets(lab):
    lab.write("quotes.csv", QUOTES)
    lab.study(top="")
    cells = [
        "import sys; sys.modules['ipywidgets'] = None; import oddsaudit",
        "round(oddsaudit.score('quotes.csv').bias['brier'][0], 6)",
        "round(oddsaudit.run('study.toml').bias['brier'][0], 6)",
        "oddsaudit.demo().published",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": lab.folder}}).execute()
    assert [cell.outputs[-1].data["text/plain"] for cell in notebook.cells[1:]] == ["0.04", "0.04", "True"]


@pytest.mark.parametrize("encoding", ["latin-1", "ascii"])
def test_a_narrow_encoding_shows_what_it_lacks_as_escapes(lab, encoding):
    lab.write("quotes.csv", QUOTES.replace("a,", "漢,"))
    lab.study(top='title = "漢"')
    for words in (["run", "study.toml"], ["sql", "s", "SELECT question FROM pairs"]):
        assert "\\u6f22" in lab.cli(*words, env={"PYTHONIOENCODING": encoding}, encoding=encoding).stdout


def test_escape_codes_reach_the_terminal_in_no_error_or_warning(lab):
    code = "\x1b]0;title\x07\x9b2J"
    lab.write(f"{code}/pyproject.toml", "not TOML")
    lab.write(f"{code}/study.toml", lab.study(top="").read_text())
    lab.write(f"{code}/quotes.csv", f"question,probability,outcome\na,x{code},no\n")
    lab.folder /= code
    said = lab.cli("run", "study.toml", check=False).stderr
    assert "pyproject.toml cannot be read" in said and "Error" in said and "]0;title" in said
    assert not {*"\x1b\x07\x9b"} & {*said}


@pytest.mark.parametrize("url", ["s3://bucket", "gs://a/b", "https://me:hunter2@host/a", "file:///a", "zip::s3://a"])
def test_a_url_is_no_place_to_write(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ODDSAUDIT_WORKSPACE", url)
    for place in (url, Path(url), None):
        with pytest.raises(AuditError, match="is a URL") as error:
            Workspace.at(place)
        assert "hunter2" not in str(error.value)
    with pytest.raises(AuditError, match="is a URL"):
        choose_target(Workspace.at("C:/audits"), "s", "bias", None, Path(url, "bias.csv"))


def test_the_rules_of_windows_hold_back_no_version(lab, monkeypatch, caplog):
    """Windows syncs only what is open for writing, and replaces no file that a program has open."""
    sync, replace, latest = os.fsync, Path.replace, lab.workspace / "reports/s/latest.duckdb"

    def sync_if_writable(file):
        assert fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        sync(file)

    def replace_unless_open(source, target):
        if target == latest:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(os, "fsync", sync_if_writable)
    first = lab.run(QUOTES, top="")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_open)
        second = lab.run(QUOTES.replace(",no", ",yes"))
    assert second.published and f"{latest} could not be replaced" in caplog.text
    assert latest.read_bytes() == first.database.read_bytes()
    assert latest.with_suffix(".html").read_bytes() == second.report.read_bytes()
    assert (lab.run().published, latest.read_bytes()) == (False, second.database.read_bytes())


URL = '"http://127.0.0.1:9/api"'
PROFILES = f"[profiles.quiet]\n[profiles.work]\nPREFECT_API_URL = {URL}\n"
SETTINGS = {
    "pyproject": (True, {"pyproject.toml": f"[tool.prefect]\napi.url = {URL}"}, {}),
    "prefect.toml": (True, {"prefect.toml": f"[api]\nurl = {URL}"}, {}),
    ".env": (True, {".env": f"export prefect_api_url={URL}"}, {}),
    "active profile": (True, {"home/profiles.toml": f'active = "work"\n{PROFILES}'}, {}),
    "chosen profile": (True, {"home/profiles.toml": f'active = "quiet"\n{PROFILES}'}, {"PREFECT_PROFILE": "work"}),
    "moved profiles": (
        True,
        {"p.toml": f'active = "work"\n{PROFILES}', "prefect.toml": 'profiles_path = "p.toml"'},
        {},
    ),
    "idle profile": (False, {"home/profiles.toml": f'active = "quiet"\n{PROFILES}'}, {}),
    "other APIs": (False, {".env": "API_KEY=1", "pyproject.toml": f"[tool.other.api]\nurl = {URL}"}, {}),
    "switched off": (False, {"prefect.toml": f"api.url = {URL}"}, {"PREFECT_API_URL": ""}),
}
# Each case's folder and variables, put to Prefect itself.
WITNESS = """
import ast, os, sys
from prefect.settings import Settings
for folder, variables in ast.literal_eval(sys.argv[1]):
    os.chdir(folder)
    os.environ.update(variables)
    print(bool(Settings().api.url))
    for name in variables:
        del os.environ[name]
"""


def test_a_server_is_found_where_prefect_finds_it(lab, monkeypatch):
    cases, found = [], {}
    for name, (_, files, variables) in SETTINGS.items():
        for file, text in files.items():
            lab.write(f"case {name}/{file}", text)
        folder = lab.folder / f"case {name}"
        cases.append((str(folder), variables | {"PREFECT_HOME": str(folder / "home")}))
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            for variable in cases[-1][1].items():
                patch.setenv(*variable)
            found[name] = names_a_server()
    assert found == {name: expected for name, (expected, *_) in SETTINGS.items()}
    witness = subprocess.run([sys.executable, "-c", WITNESS, repr(cases)], capture_output=True, text=True, check=True)
    assert witness.stdout.split() == [*map(str, found.values())]


def test_a_run_with_no_server_does_not_import_prefect(lab):
    lab.write("quotes.csv", QUOTES)
    lab.write(".env", "WEATHER_API_KEY=1")
    lab.write("pyproject.toml", '[project]\ndependencies = ["prefect", "fastapi"]')
    imports = lab.cli("run", lab.study(top=""), "--dry-run", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "polars" in imports and "prefect" not in imports


def test_a_server_named_in_pyproject_tracks_the_run(lab, prefect_url):
    lab.write("quotes.csv", QUOTES)
    lab.write("pyproject.toml", f'[tool.prefect.api]\nurl = "{prefect_url}"')
    lab.cli("run", lab.write("study.toml", lab.study(top="").read_text().replace('"s"', '"in-pyproject"')))
    runs = httpx.post(f"{prefect_url}/flow_runs/filter").json()
    assert [run["state_type"] for run in runs if run["name"] == "in-pyproject"] == ["COMPLETED"]
