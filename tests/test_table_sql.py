"""A study's `sql` keeps ids as typed, and gives the same rows on every run."""

import pytest
from test_formats import table

from oddsaudit import AuditError
from oddsaudit.sources.tables.mapping import LINE

FLAGS = "id,flag,price,size\n1.1,ok,0.50,9.50\n1.10,ok,0.9,10.5\n1.2,ok,0.5,9.5\n"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id AS question FROM file WHERE flag IS DISTINCT FROM 'test'",
        "SELECT DISTINCT id AS question FROM file",
        "SELECT id AS question, avg(price) FROM file GROUP BY ALL",
        "SELECT id AS question FROM file WHERE id IN ('1.1', '1.10', '1.2') ORDER BY 1;",
        "WITH t(a, b) AS (SELECT id, price FROM file) SELECT a AS question, b / 2 FROM t -- a note",
        "SELECT 'x' AS question WHERE false UNION SELECT id FROM file",
        "SELECT flag || id AS question, price * 1 FROM file",
        "SELECT concat(id, flag) AS question FROM (FROM file)",
        "SELECT id AS question FROM (PIVOT file ON flag USING max(price))",
    ],
)
def test_ids_never_merge(tmp_path, sql):
    assert sorted(table(tmp_path / "t.csv", FLAGS, sql=sql)["question"].str.replace("ok", "")) == ["1.1", "1.10", "1.2"]


def test_an_id_keeps_its_spelling_with_no_twin_in_the_file(tmp_path):
    sql = "SELECT DISTINCT id AS question FROM file"
    assert table(tmp_path / "t.csv", "id,x\n1.10,a\n", sql=sql)["question"].to_list() == ["1.10"]


def test_an_id_that_is_also_computed_with_stops(tmp_path):
    with pytest.raises(AuditError, match="id::DOUBLE"):
        table(tmp_path / "t.csv", FLAGS, sql="SELECT 'q' || id AS question FROM file WHERE id > 1")
    sql = "SELECT 'q' || id AS question FROM file WHERE id::DOUBLE < 1.15"
    assert table(tmp_path / "t.csv", sql=sql)["question"].to_list() == ["q1.1", "q1.10"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT flag AS question, max(size) AS last FROM file GROUP BY ALL",
        "SELECT id AS question, size AS last FROM file ORDER BY 2 DESC LIMIT 1",
        "SELECT size AS last, id AS question FROM file ORDER BY ALL DESC LIMIT 1",
        "SELECT max(COLUMNS('size')) AS last FROM file",
        "SELECT COLUMNS('size') AS last FROM file ORDER BY last DESC LIMIT 1",
    ],
)
def test_numbers_in_two_spellings_are_still_ordered_as_numbers(tmp_path, sql):
    assert table(tmp_path / "t.csv", FLAGS, sql=sql)["last"].to_list() == [10.5]


def test_words_in_a_plain_query_do_not_cost_it_its_lines(tmp_path):
    sql = "SELECT * FROM file WHERE flag IS DISTINCT FROM 'order by 1' AND size > 10"
    assert table(tmp_path / "t.csv", FLAGS, sql=sql).select("id", LINE).rows() == [("1.10", 3)]


@pytest.mark.parametrize(
    "sql",
    [
        *(
            f"SELECT {call} FROM file"
            for call in ["now()", "NOW /* é */ ()", "current_date", "localtimestamp", "today()", "random()", "uuid()"]
        ),
        "SELECT 'é', ago(INTERVAL 1 DAY) FROM file",
        "SELECT age(make_timestamp(2020, 1, 1, 0, 0, 0)), 1 FROM file",
        "FROM file USING SAMPLE 2",
        "FROM file TABLESAMPLE 50%",
        "PIVOT (FROM file WHERE random() < 2) ON flag USING max(price)",
    ],
)
def test_the_clock_and_chance_are_refused(tmp_path, sql):
    with pytest.raises(AuditError, match="other rows on another run"):
        table(tmp_path / "t.csv", FLAGS, sql=sql)


def test_words_that_only_look_like_the_clock_are_let_be(tmp_path):
    sql = """SELECT now, "current_date", 'random()' AS sample, year(day), year(age(day, day)), day + 1, hash(now) % 10,
             if(now = 1, 1, error('no')), nullif(now, 2), date_add(day, INTERVAL 1 DAY)::DATE FROM file -- now()"""
    row = table(tmp_path / "t.csv", "now,current_date,day\n1,x,2024-01-01\n", sql=sql)
    assert row.row(0)[:5] == (1, "x", "random()", 2024, 0)
