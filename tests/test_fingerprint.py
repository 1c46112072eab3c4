"""No change to the code can leave a stale lake, pick or report in use."""

import shutil

import pytest
from support import PROJECT

QUOTES = "question,time,last,scheduled,outcome\na,2024-03-19T02:00Z,0.4,2024-03-20T12:00Z,1\n"


@pytest.mark.parametrize(
    ("edited", "rebuilds_the_lake"),
    [("sources/tables/parsing.py", True), ("warehouse/sql/bias.sql", True), ("report/page.py", False)],
)
def test_an_edit_to_the_code_is_a_new_version(lab, edited, rebuilds_the_lake):
    package = shutil.copytree(PROJECT / "app", lab.folder / "code/oddsaudit")
    for layer in ("configs", "flows", "report", "schemas", "sources", "transforms", "warehouse"):
        shutil.copytree(PROJECT / layer, package / layer)
    before, parts = lab.run(QUOTES).version, set(lab.workspace.glob("lake/*"))
    picks = set(lab.workspace.glob("cache/picks/s/*"))
    with (package / edited).open("a") as file:
        file.write("\n")
    after = lab.json("run", "study.toml", env={"PYTHONPATH": str(package.parent)})
    assert after["published"] and after["version"] != before
    assert (set(lab.workspace.glob("lake/*")) != parts) == rebuilds_the_lake
    assert (set(lab.workspace.glob("cache/picks/s/*")) != picks) == rebuilds_the_lake
