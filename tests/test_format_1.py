"""A workspace written by the first release. Every later release must open it, so the archive is never regenerated."""

import tarfile

from pytest import approx
from support import PROJECT


def test_a_workspace_of_format_1_opens_whole(lab):
    with tarfile.open(PROJECT / "tests/format-1.tar.xz") as archive:
        archive.extractall(lab.folder, filter="data")
    listed = lab.json("versions", "kept")["versions"]
    assert [entry["headline"][0]["brier"] for entry in listed] == approx([0.64, (0.64 + 0.16) / 2])
    assert [(row["question"], row["cause"]) for row in lab.json("diff", "kept")["questions"]] == [
        ("b", "newly resolved")
    ]
    assert lab.json("verify", "kept", listed[0]["version"])["identical"]
    assert lab.json("sql", "kept", "SELECT last FROM quotes ORDER BY line") == [{"last": 0.2}, {"last": 0.4}]

    lab.write("quotes.csv", (lab.folder / "quotes.csv").read_text().replace(",no", ",yes"))
    results = lab.run()
    assert results.history["brier"].to_list() == approx([0.64, 0.4, 0.5])
    assert "outcome reversed" in results.report.read_text().lower()
