"""Files as people save them give the clean file's result or, where they are ambiguous, a message."""

import gzip
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from support import at, by_question, one
from test_formats import table

import oddsaudit
from oddsaudit import AuditError
from oddsaudit.flows.studies import shipped
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.study import parse_toml
from oddsaudit.sources.registry import validate_study
from oddsaudit.sources.tables.mapping import Shape
from oddsaudit.sources.tables.reading import table_facts
from oddsaudit.transforms.times import instants, moment

CLEAN = "question,last,volume,outcome\n007,0.65,1200,yes\nNA,0.31,2.5,no\n"
EXPECTED = {"007": (0.65, 1200, 1), "NA": (0.31, 2.5, 0)}
SAVED = {
    "semicolons": "question;last;volume;outcome\n007;0,65;1.200;yes\nNA;0,31;2,5;no\n",
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "My forecasts, as of today\n\n" + CLEAN,
    "padded title": "Forecasts,,,\n,,,\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "case and spaces": " Question , LAST,Volume ,Outcome\n 007 , 0.65 ,1200, YES\nNA,0.31, 2.5,No \n",
    "percent": CLEAN.replace("0.65", "65%").replace("0.31", "31 %"),
    "money": CLEAN.replace("0.65", "$0.65").replace("0.31", "31¢").replace("1200", '"1,200"'),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "separator after each row": CLEAN.replace("yes\n", "yes,\n").replace("no\n", "no,\n"),
    "R's row names": '"question"\t"last"\t"volume"\t"outcome"\n"1"\t"007"\t.65\t1200\t1\n"2"\t"NA"\t.31\t2.5\t0\n',
    "R's spaces": '"question" "last" "volume" "outcome"\n"1" "007" .65 1200 1\n"2" "NA" .31 2.5 0\n',
    "no final newline": CLEAN.strip(),
}


def read(lab, content, name="quotes.csv", source=""):
    lab.write(name, content.encode() if isinstance(content, str) else content)
    results = lab.run(top="", path=name, source=source, options={"dry_run": True})
    assert results.rejects.is_empty()
    return by_question(results.sample, "p", "volume", "y")


@pytest.mark.parametrize("way", SAVED)
def test_saved_text(lab, way):
    assert read(lab, SAVED[way]) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(lab, encoding):
    content = SAVED["money"].encode(encoding)
    with pytest.raises(AuditError, match=r"quotes\.csv: it is not utf-8 text.*encoding ="):
        read(lab, content)
    assert read(lab, content, source=f'encoding = "{encoding}"') == EXPECTED


def test_a_workbook_with_a_title_dates_percent_cells_and_errors(lab):
    with xlsxwriter.Workbook(lab.folder / "q.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Read", "me"])
        sheet = book.add_worksheet("Data")
        day, clock, percent = (book.add_format({"num_format": form}) for form in ("d/m/yy", "d/m/yy hh:mm", "0%"))
        sheet.write(1, 1, "A title")
        sheet.write_row(3, 1, ["Question", "Time", "Last", "Scheduled", "Outcome"])
        for row, (question, time, p) in enumerate(
            [("007", "07T23:10", 0.65), ("007", "08T00:00", 0.9), (12, "07T00:00", 0.3)], 4
        ):
            sheet.write(row, 1, question)
            sheet.write_datetime(row, 2, datetime.fromisoformat(f"2022-11-{time}"), clock)
            sheet.write(row, 3, p, percent)
            sheet.write_datetime(row, 4, date(2022, 11, 8), day)
            sheet.write(row, 5, True)
        sheet.write_row(7, 1, ["day", None, 0.9, "2022-11-08", True])
        sheet.write_datetime(7, 2, date(2022, 11, 7), day)
        sheet.write_row(8, 1, ["x", "2022-11-07"])
        sheet.write_formula(8, 3, "=1/0", None, "#DIV/0!")
    results = lab.run(path="q.xlsx", options={"dry_run": True})
    assert by_question(results.sample, "p", "quoted_at", "line") == {
        "007": (0.65, at("2022-11-07T23:10"), 5),
        "day": (0.9, at("2022-11-07T23:59:59.999999"), 8),
        "12": (0.3, at("2022-11-07T00:00"), 7),
    }
    assert one(results.rejects)["line"] == 9
    with pytest.raises(AuditError, match="none of that column is above 1"):
        lab.run(path="q.xlsx", source="scale = 100")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,last,outcome\na,65,1\nb,1,0\nc,30,0\n", "line 2: last is 65.*scale = 100"),
        ('question,last,volume\na,1,"1,200"\n', "decimal ="),
        ("question;last;volume\na;60%;1.200\n", "decimal ="),
        ("question,time,last\na,03/04/2024,.5\n", "line 2: the day and the month of '03/04/2024'.*day_first"),
        ("question,time,last\na,13/04/2024,.5\nb,04/13/2024,.5\n", "day_first"),
        (
            "question,bid,ask\na,.4,.5\nb,.4,.5\nquestion,ask,bid\nc,.5,.4\n",
            r"line 4 .* second table.*lines = \[1, 3\]",
        ),
        ("question,last\na,.4\nb,.4\n\nname,turnout\nc,.5\n", "line 5 .* second table"),
        ("question,last\na,.4\nname,turnout,year\nc,.5,2020\n", "line 3 .* second table"),
        ('question,last,title\na,.4,"Open\nb,.5,x\nc,.6,y\n', "line 2 has a quote"),
        ('question,title,last\nz,x,.1\na,"Open,.4\nb,x,.5\nc,"Next,.6\n', "line 3 has a quote"),
        ("question,last,Last\na,.4,.5\n", "2 columns are named 'last'"),
        ("question,last\n1,.4,0\n2,.5,1\n", "rows have 3 cells.*Add the missing name"),
        ("question,time,last\na,24-01-20,.5\nb,24-02-30,.5\n", "line 2: the year of '24-01-20'.*year_first"),
        ("question,last\na,.4\nTurnout\nname,share\nc,.5\n", "line 4 .* second table"),
        ("question,last\na,.4\nTurnout,\nname,share\nc,.5\n", "line 4 .* second table"),
        ("", "it is empty"),
    ],
)
def test_an_ambiguous_file_gets_a_message(lab, content, message):
    with pytest.raises(AuditError, match=f"(?s)quotes.csv.*{message}"):
        read(lab, content)


def test_a_sign_beats_the_scale_and_volumes_settle_each_other(lab):
    content = "question;last;volume;outcome\n007;$0.65;1.200;yes\nNA;31;2,5;no\n"
    assert read(lab, content, source="scale = 100") == EXPECTED


def test_lines_choose_one_of_two_stacked_tables(lab):
    stacked = "question,last\nx,.1\n\n" + CLEAN + "\nname,last,turnout,year\ny,.2,3,4\n"
    assert read(lab, stacked, source="lines = [4, 6]") == EXPECTED
    assert read(lab, stacked, source="lines = [1, 3]") == {"x": (0.1, None, None)}


END_OF_DAY = "2022-11-13T04:59:59.999999"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((day, END_OF_DAY) for day in ["2022-11-12", "2022/11/12", "20221112", 20221112, date(2022, 11, 12)]),
        *(
            (day, END_OF_DAY)
            for day in ["12 Nov 2022", "November 12th, 2022", "Sat, 12-Nov-22", "12.11.2022", "12/11/22"]
        ),
        ("2022-11-12 13:30", "2022-11-12T18:30"),
        ("2022-07-12T13:30:15.25", "2022-07-12T17:30:15.25"),
        ("12/11/2022 12:00:00 AM", "2022-11-12T05:00"),
        ("12/11/2022 12:05 p.m.", "2022-11-12T17:05"),
        ("Sat, 12 Nov 2022 13:30:00 GMT", "2022-11-12T13:30"),
        ("2022-11-12 13:30:00+00", "2022-11-12T13:30"),
        ("2022-11-12T13:30-03:30", "2022-11-12T17:00"),
        ("2022-11-12T13:30:00+0530", "2022-11-12T08:00"),
        *((epoch, "2023-11-14T22:13:20") for epoch in [1700000000, "1700000000", "1700000000000", 1.7e9, 17 * 10**17]),
        *(
            (cell, None)
            for cell in ["2022-02-30", "2022", 44877, "2022-11-12 25:00", "12:30", "1.70E+09", "2022-11-12 13:30 EST"]
        ),
    ],
)
def test_date_spellings(cell, expected):
    found = instants(pl.Series([cell]), Parsing(timezone="America/New_York", day_first=True))["instant"][0]
    assert (found and moment(found)) == (expected and at(expected))


def test_one_unambiguous_date_settles_its_own_file_only(lab):
    lab.write("q1.csv", "question,scheduled,last\na,03/04/2024,.5\nb,25/04/2024,.5\n")
    lab.write("q2.csv", "question,scheduled,last\nc,03/04/2024,.5\nd,04/25/2024,.5\n")
    months = lab.run(top="", path="q*.csv").ledger.with_columns(pl.col("scheduled").dt.month())
    assert by_question(months, "scheduled") == {"a": 4, "b": 4, "c": 3, "d": 4}


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["24-01-20"], {"year_first": True}, date(2024, 1, 20)),
        (["24-Jan-20"], {"year_first": True}, date(2024, 1, 20)),
        (["24-01-20"], {"year_first": False}, date(2020, 1, 24)),
        (["24-01-20"], {"day_first": True}, date(2020, 1, 24)),
        (["11/05/24", "11/13/24"], {}, date(2024, 11, 5)),
        (["24/01/01", "24/12/99"], {}, date(2001, 1, 24)),
    ],
)
def test_a_year_of_two_digits(cells, keys, expected):
    assert moment(instants(pl.Series(cells), Parsing(**keys))["instant"][0]).date() == expected


@pytest.mark.parametrize("sql", [None, "SELECT * FROM file"])
def test_a_late_date_settles_every_batch_of_its_file(tmp_path, monkeypatch, sql):
    for module in ("formats.columnar", "query", "reading"):
        monkeypatch.setattr(f"oddsaudit.sources.tables.{module}.BATCH_ROWS", 2)
    times = ["03/04/2024"] * 4 + ["25/04/2024"] * 2
    pl.DataFrame({"question": list("abcdef"), "time": times, "last": 0.5}).write_ipc(tmp_path / "t.arrow")
    batches = table_facts([tmp_path / "t.arrow"], ["t.arrow"], Shape(Parsing(sql=sql)), tmp_path)
    assert [moment(time).month for facts in batches if len(facts.quotes) for time in facts.quotes["time"]] == [4] * 6


@pytest.mark.parametrize(
    ("rows", "missing"),
    [
        ('b,"Two\nlines",.3\nc,Third,NA', ["NA"]),
        ('b,"Two\nlines",.3\nc,Third,NA', []),
        ("b,x,.3\n\nc,Third,NA", ["NA"]),
    ],
)
def test_a_row_of_words_is_no_second_header(tmp_path, rows, missing):
    read = table(tmp_path / "t.csv", f"question,title,last\na,First,.4\n{rows}\nd,Fourth,.7\n", missing=missing)
    assert read["question"].to_list() == list("abcd")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_questions_table_in_another_encoding_than_its_source(lab, encoding):
    lab.write("won.csv", b"question,category\n007,ab\nNA,c\n")
    source = f'encoding = "{encoding}"\nquestions = '
    with pytest.raises(AuditError, match=f"won.csv: it is not {encoding} text.*takes its source's encoding"):
        read(lab, CLEAN.encode(encoding), source=source + '"won.csv"')
    assert read(lab, CLEAN.encode(encoding), source=source + '{ path = "won.csv", encoding = "utf-8" }') == EXPECTED


def test_merged_cells_stand_for_every_cell_that_they_cover(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("C2:F2", "A title")
        sheet.write_row("C3", ["event", "question", "bid", "ask"])
        sheet.write_column("D4", ["a", "b", "c"])
        sheet.merge_range("C4:C5", "GA")
        sheet.merge_range("E4:F4", 0.5)
        sheet.merge_range("C7:F7", "A footnote")
    assert table(tmp_path / "t.xlsx")[:, 1:].rows() == [
        ("GA", "a", "0.5", "0.5"),
        ("GA", "b", None, None),
        (None, "c", None, None),
        ("A footnote", None, None, None),
    ]


def test_merged_cells_in_the_old_format(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, column, text in [(1, 1, "question"), (1, 2, "event"), (2, 1, "a"), (3, 1, "b"), (4, 1, "c")]:
        sheet.write(row, column, text)
    sheet.write_merge(2, 3, 2, 2, "GA")
    book.save(tmp_path / "t.xls")
    assert table(tmp_path / "t.xls")[:, 1:].rows() == [("a", "GA"), ("b", "GA"), ("c", None)]


@pytest.mark.parametrize("stray", ["Notes", "Data"])
def test_a_stray_cell_in_the_far_corner(tmp_path, stray):
    book = openpyxl.Workbook()
    book.create_sheet("Notes").append(["question", "asked by"])
    data = book.create_sheet("Data")
    data.append(["question", "last"])
    data.append(["a", 0.5])
    data["XFD1048575"].number_format = "0%"
    book[stray]["XFD1048576"] = "x"
    book.save(tmp_path / "t.xlsx")
    if stray == "Notes":
        assert table(tmp_path / "t.xlsx")[:, 1:].rows() == [("a", "0.5")]
    else:
        with pytest.raises(AuditError, match="sheet 'Data' reaches row 1,048,576 and column XFD"):
            table(tmp_path / "t.xlsx")


def test_the_repeated_and_the_missing_hour(lab):
    quotes = "question,time,last\nfine,2022-11-06 00:30,.5\ntwice,2022-11-06 01:30,.5\nnever,2022-03-13 02:30,.5\n"
    source = 'timezone = "America/New_York"\nset.scheduled = 2022-11-08\n'
    rejects = lab.run(quotes, source=source, options={"dry_run": True}).rejects
    assert rejects["line"].to_list() == [3, 4]
    assert rejects["reason"].str.contains("daylight saving.*repeated_hour").all()
    picks = lab.picks(source=source + 'repeated_hour = "latest"')
    assert one(picks, question="twice")["quoted_at"] == at("2022-11-06T06:30")


def test_a_failure_deep_in_sql_names_the_file(lab):
    with pytest.raises(AuditError, match=r"quotes\.csv: the study's `sql` failed.*`missing`"):
        read(lab, "question,p\na,0.5\nb,NA\n", source='sql = "SELECT question, p::DOUBLE AS last FROM file"')


FULL = "question,time,last,volume,scheduled,outcome,title\n" + "".join(
    f'q{n},2024-03-1{n}T10:00Z,0.{n}5,{n},2024-03-20,yes,"A, ""b"""\n' for n in range(1, 6)
)
FRAME = pl.read_csv(FULL.encode(), infer_schema=False)
edits = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 6),
        st.binary(max_size=3) | st.sampled_from([b'"', b"\n", b",", b"{", b"^", b"-"]),
    ),
    max_size=4,
)


def damaged(content, changes):
    for where, cut, added in changes:
        place = int(where * len(content))
        content = content[:place] + added + content[place + cut :]
    return content


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.jsonl", "t.json", "t.parquet", "t.feather", "t.xlsx"])
def test_a_damaged_table_is_parsed_or_refused_and_never_crashes(name, tmp_path):
    path = tmp_path / name
    writers = {
        ".csv": FRAME.write_csv,
        ".jsonl": FRAME.write_ndjson,
        ".json": FRAME.write_json,
        ".feather": FRAME.write_ipc,
        ".parquet": FRAME.write_parquet,
        ".xlsx": FRAME.write_excel,
    }
    writers.get(path.suffix, lambda path: path.write_bytes(gzip.compress(FULL.encode(), mtime=0)))(path)
    whole = path.read_bytes()

    @settings(max_examples=60)
    @given(edits)
    def survives(changes):
        path.write_bytes(damaged(whole, changes))
        try:
            batches = list(table_facts([path], [name], Shape(Parsing()), tmp_path))
        except AuditError as error:
            assert name in str(error)
        else:
            read, rejected = (sum(getattr(facts.counts, count) for facts in batches) for count in ("read", "rejected"))
            assert read == rejected + sum(len(facts.quotes) for facts in batches)

    survives()


@settings(max_examples=150)
@given(edits)
def test_a_damaged_study_is_parsed_or_refused_and_never_crashes(changes):
    text = damaged(shipped("studies")["midterms-2022"].read_bytes(), changes).decode(errors="replace")
    try:
        assert validate_study(parse_toml(text, "s.toml"), "s.toml").sources
    except AuditError as error:
        assert str(error).startswith("s.toml")


def test_a_second_table_headed_by_an_outcome_word_is_refused(lab):
    with pytest.raises(AuditError, match="second table"):
        oddsaudit.score(lab.write("two.csv", "p,y\n0.2,0\n0.7,1\n\ny,p\n1,0.9\n"), "p", "y")
