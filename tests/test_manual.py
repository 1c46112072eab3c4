"""The README and docs/: their commands and programs run, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys

import httpx
import nbformat
import polars as pl
import pytest
from nbclient import NotebookClient
from support import PROJECT, Lab
from typer.testing import CliRunner

import oddsaudit
from oddsaudit.cli import app
from oddsaudit.flows.studies import load_study

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


COMMANDS = [line for block in blocks("sh") for line in block.splitlines() if not line.startswith("make ")]
COMMANDS += [block.partition("&& ")[2].strip() for block in blocks("cron")]
PRICES = (
    "ticker,date,price,deadline,result\nGA-SEN,2024-11-04,0.4,2024-11-05,{}\nAZ-SEN,2024-11-04,0.7,2024-11-05,yes\n"
)


@pytest.fixture(scope="module")
def desk(shared, tmp_path_factory):
    """A reader's folder, with the files that the pages name. The public files are already in its archive."""
    lab = Lab(tmp_path_factory.mktemp("desk"))
    workspace = lab.folder / "oddsaudit-workspace"
    lab.write("forecasts.csv", "race,party,p,won\nGA,D,0.4,1\nGA,R,0.6,0\nAZ,D,0.7,1\n")
    [study] = blocks("toml", [PROJECT / "docs/studies.md"])
    lab.write("races.toml", study)
    second = study[study.index("[[sources]]") : study.index("[[exclusions]]")].replace('"market"', '"other"')
    lab.write("two-venues.toml", study + second)
    for outcome in ("", "no"):
        lab.write("prices.csv", PRICES.format(outcome))
        oddsaudit.run(lab.folder / "races.toml", workspace=workspace)
    oddsaudit.demo(workspace=workspace)
    for name in ("midterms-2022", "us-elections"):
        oddsaudit.run(name, workspace=workspace, mirror=shared / "data", offline=True, dry_run=True)
    return lab


def test_every_command_runs(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    # These two need servers, and are run in full by their own tests. Here they go as far as calling them.
    called = []
    monkeypatch.setattr("oddsaudit.flows.scheduling.serve_study", lambda *words: called.append(load_study(words[0])))
    monkeypatch.setattr(
        "oddsaudit.flows.cluster.connect_to_cluster", lambda address, _: sys.exit(called.append(address))
    )
    monkeypatch.setattr("oddsaudit.sources.web.download_file", None)  # nothing may be fetched
    for command in COMMANDS:
        program, *words = shlex.split(command, comments=True)
        result = CliRunner().invoke(app, words)
        assert (program, result.exit_code) == ("oddsaudit", 0), f"{command}: {result.exception!r} {result.output}"
    assert len(called) == 2


def test_the_python_examples_run(desk, monkeypatch, capsys):
    monkeypatch.chdir(desk.folder)
    for program in blocks("python"):
        exec(program, {})
    assert "report.html" in capsys.readouterr().out


def test_the_notebook_runs_in_a_kernel_and_writes_a_papers_files(desk):
    notebook = nbformat.read(PROJECT / "docs/paper.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": desk.folder}}).execute()
    shown = [output["data"] for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]
    assert "overconfident" in shown[0]["text/html"] and "<svg" in shown[0]["text/html"]
    assert sum("image/svg+xml" in output for output in shown) == 2
    tables = {path.stem: pl.read_csv(path) for path in desk.folder.glob("paper/*.csv")}
    assert len(tables) == 8 and all(map(len, tables.values()))
    # The demo plants overconfidence, which prices longshots too low.
    assert tables["table-5-returns"].sort("mean_p")["return_lo_pct"][0] > 0
    assert len([*desk.folder.glob("paper/*.svg")]) == 3


def test_the_work_pool_example_runs_a_study(desk, prefect_url, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    httpx.post(f"{prefect_url}/work_pools/", json={"name": "audits", "type": "process"}).raise_for_status()
    [recipe] = blocks("yaml")
    desk.write("prefect.yaml", recipe.replace("/srv/audits", str(desk.folder)))
    subprocess.run([sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"], cwd=desk.folder, check=True)
    deployment = httpx.get(f"{prefect_url}/deployments/name/oddsaudit-nightly/races").json()
    run = httpx.post(f"{prefect_url}/deployments/{deployment['id']}/create_flow_run", json={}).json()
    worker = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "audits", "--run-once"]
    subprocess.run(worker, cwd=desk.folder, check=True, timeout=200, stdin=subprocess.DEVNULL)
    assert httpx.get(f"{prefect_url}/flow_runs/{run['id']}").json()["state_type"] == "COMPLETED"
    assert (desk.folder / "workspace/reports/races/latest.html").exists()


def test_the_make_targets_exist():
    for line in (line for block in blocks("sh") for line in block.splitlines() if line.startswith("make ")):
        assert ".venv/bin/" in subprocess.check_output([*line.split()[:2], "--dry-run"], cwd=PROJECT, text=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
