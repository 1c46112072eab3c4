"""Exported tables and charts, read back by other libraries."""

import csv
import os
import struct
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import polars as pl
import pytest
from support import Lab

from oddsaudit.flows.overwrites import refuse_to_write_an_input
from oddsaudit.report.chart_files import export_charts
from oddsaudit.report.exporting import choose_target, export_table
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Manifest
from oddsaudit.warehouse.connections import connect
from oddsaudit.warehouse.workspace import Workspace

FORMULAS = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", "  =1", "{=1+1}"]
TEXTS = [*FORMULAS, "<r><t>x</t></r>", "https://example.org", "007", 'a "b",\nc', "é–漢"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("export"))
    rows = "".join(
        f"{name},q{number},2024-11-05,1d,{number / 20},{number % 2 == 0}\n"
        for name in ("../../up", "..\\..\\UP", "<b>&\x01")
        for number in range(20)
    )
    lab.results = lab.run("forecaster,question,scheduled,horizon,probability,outcome\n" + rows)
    return lab


def database(folder, query, *parameters):
    with connect(folder / "own.duckdb") as connection:
        connection.execute(f"CREATE TABLE t AS {query}", parameters)
    return folder / "own.duckdb"


@pytest.fixture
def texts(tmp_path):
    return database(tmp_path, """SELECT unnest(?) AS "=head", -1.5e0 AS number, '-3.2' AS margin""", TEXTS)


def cells(path):
    return list(openpyxl.load_workbook(path).active.iter_rows())


def test_csv_disarms_formulas_and_leaves_numbers(texts, tmp_path):
    export_table(texts, "t", tmp_path / "t.csv", "csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=head", "number", "margin"]
    assert [row[0] for row in rows] == [f"'{text}" for text in FORMULAS[:-1]] + TEXTS[len(FORMULAS) - 1 :]
    assert {tuple(row[1:]) for row in rows} == {("-1.5", "-3.2")}


def test_excel_keeps_text_as_text_and_numbers_as_numbers(texts, tmp_path):
    export_table(texts, "t", tmp_path / "t.xlsx", "xlsx")
    rows = cells(tmp_path / "t.xlsx")
    assert [(row[0].value, row[0].data_type, row[0].hyperlink) for row in rows] == [
        (text, "s", None) for text in ["=head", *TEXTS]
    ]
    assert {row[1].value for row in rows[1:]} == {-1.5}


def test_excel_holds_infinity_instants_and_dates_before_its_calendar(tmp_path):
    query = "SELECT 'inf'::DOUBLE a, TIMESTAMPTZ '2024-11-04 18:59:59.999999-05' b, DATE '1860-11-06' c, true d, NULL e"
    export_table(database(tmp_path, query), "t", tmp_path / "t.xlsx", "xlsx")
    row = cells(tmp_path / "t.xlsx")[1]
    assert [cell.value for cell in row] == [
        "inf",
        datetime.fromisoformat("2024-11-04 23:59:59"),
        "1860-11-06",
        True,
        None,
    ]
    assert "UTC" in row[1].number_format


@pytest.mark.parametrize(
    ("query", "message"),
    [("FROM range(1048576)", "1,048,576 rows"), ("SELECT repeat('x', 32768) AS rules", "'rules' has 32,768")],
)
def test_what_excel_cannot_hold_is_refused_and_the_old_file_stays(tmp_path, query, message):
    (tmp_path / "out").mkdir()
    (target := tmp_path / "out/t.xlsx").write_text("old")
    with pytest.raises(AuditError, match=f"{message}.*--format csv"):
        export_table(database(tmp_path, query), "t", target, "xlsx")
    assert (list(target.parent.iterdir()), target.read_text()) == ([target], "old")


def test_every_table_survives_parquet_and_has_all_its_rows_in_excel(study, tmp_path):
    for name in ("ledger", "pairs", "bias", "calibration", "rejects", "history"):
        expected = study.results[name]
        for kind in ("parquet", "xlsx"):
            assert export_table(study.results.database, name, tmp_path / f"it's.{kind}", kind) == len(expected)
        assert pl.read_parquet(tmp_path / "it's.parquet").rows() == expected.rows()
        assert len(cells(tmp_path / "it's.xlsx")) == len(expected) + 1


def test_an_unknown_table_is_refused_with_the_nearest(study, tmp_path):
    with pytest.raises(AuditError, match="Did you mean 'ledger'"):
        export_table(study.results.database, "leger", tmp_path / "t.csv", "csv")


def test_charts_stand_alone_and_stay_in_their_folder(study, tmp_path):
    results, folder = study.results, tmp_path / "a/b/charts"
    files = export_charts(results.database, results.study, results.version, folder, "svg")
    assert sorted(files) == sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert {path.parent for path in files} == {folder}
    said = {path.name: " ".join(ElementTree.parse(path).getroot().itertext()) for path in files}
    assert len([name for name in said if name.startswith("reliability")]) == 3
    for words in ("<b>&", "The chance given", "How often it happened", "right prices would land", ".oa .band"):
        assert words in said["reliability-b.svg"]
    assert "priced too high →" in said["bias.svg"]
    assert "A square below" not in said["reliability-b.svg"]  # the caption


@pytest.mark.parametrize(
    ("what", "asked", "output", "expected"),
    [
        ("bias", None, None, ("s-bias.csv", "csv")),
        ("bias", "Excel", None, ("s-bias.xlsx", "xlsx")),
        ("bias", None, "x.PARQUET", ("x.PARQUET", "parquet")),
        ("bias", "csv", "x.txt", ("x.txt", "csv")),
        ("../bias", None, ".", ("s-bias.csv", "csv")),
        ("charts", None, None, ("s-charts", "svg")),
        ("bias", "png", None, "can be written as csv"),
        ("bias", "csv", "x.xlsx", "suffix"),
        ("bias", None, "x.pdf", "suffix"),
        ("bias", None, "pipe", "not an ordinary file"),
        ("charts", None, "x.png", "Give a folder"),
        ("bias", "csv", "ws/reports/s/latest.html", "workspace's own files"),
        ("bias", "csv", "ws/nights/s/x.csv", "workspace's own files"),
    ],
)
def test_the_target_follows_from_what_was_asked(tmp_path, monkeypatch, what, asked, output, expected):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    arguments = (Workspace.at("ws"), "s", what, asked, output and Path(output))
    if isinstance(expected, str):
        with pytest.raises(AuditError, match=expected):
            choose_target(*arguments)
    else:
        assert choose_target(*arguments) == (tmp_path / expected[0], expected[1])


def test_the_command_writes_a_table_and_pngs(study):
    told = study.json("export", "study.toml", "bias")
    table = pl.read_csv(study.folder / "s-bias.csv").filter(weighting="equal")
    assert (told["version"], told["output"]) == (study.results.version, str(study.folder / "s-bias.csv"))
    assert table["bias_pp"].to_list() == pytest.approx([47.5 - 50] * 3)

    told = study.json("export", "s", "charts", "--format", "png", "--version", study.results.version[:6])
    picture = (study.folder / "s-charts/bias.png").read_bytes()
    assert str(study.folder / "s-charts/bias.png") in told["files"]
    assert (picture[1:4], struct.unpack(">I", picture[16:20])) == (b"PNG", (1920,))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """A study in a folder of its own, which reads files in every way that one can."""
    lab = Lab(tmp_path_factory.mktemp("reader"))
    lab.write("data/a.csv", "question,probability\na,.2\n")
    lab.write("audit/[1].csv", "question,probability\nb,.2\n")
    lab.write("audit/more/2024/c.csv", "question,probability\nc,.2\n")
    lab.write("audit/results.csv", "question,outcome\na,no\nb,no\nc,no\n")
    (lab.folder / "link").symlink_to("data")
    path = ["../data/*.csv", "[1].csv", "more/**"]
    text = lab.study(top='matches = "matches.csv"', source='questions = "results.csv"', path=path).read_text()
    lab.study_path = lab.write("audit/study.toml", text)
    lab.manifest = Manifest.model_validate_json(lab.run().report.with_name("manifest.json").read_bytes())
    return lab


@pytest.mark.parametrize("by_name", [False, True])
def test_no_export_goes_where_the_study_reads(reader, by_name):
    study = "s" if by_name else str(reader.study_path)
    inputs = ["data/a.csv", "link/a.csv", "audit/../data/a.csv", "audit/[1].csv", "audit/results.csv"]
    unwritten = ["data/new.csv", "link/new.csv", "audit/more/x/y/chart.svg", "audit/matches.csv"]
    for name in [*inputs, *unwritten, "audit/study.toml"]:
        with pytest.raises(AuditError, match=r"reads\. Give another --output"):
            refuse_to_write_an_input(reader.folder / name, study, reader.manifest)
    for name in ["data/bias.xlsx", "data/out/bias.csv", "data/.bias.csv", "audit/bias.csv", "results.csv"]:
        refuse_to_write_an_input(reader.folder / name, study, reader.manifest)


def test_the_command_leaves_an_input_as_it_was(reader):
    done = reader.cli("export", "audit/study.toml", "bias", "-o", "data/a.csv", check=False)
    assert (done.returncode, (reader.folder / "data/a.csv").read_text()) == (1, "question,probability\na,.2\n")
