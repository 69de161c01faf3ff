"""`wl correct` into a table, and what it may replace."""

import csv
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import wl
from wl.data.table_output import write_table

STORED = Path(__file__).parent / "stored/format-2"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def test_a_table_scores_as_json_lines_do_and_is_known_as_wls_own(stored):
    expected = wl.evaluate(wl.correct("dataset", "run", "out.jsonl"))
    assert wl.evaluate(wl.correct("dataset", "run", "out.CSV")) == expected
    assert Path("out.CSV").read_text("utf-8").startswith("\ufeffid,audio,text,first_pass,corrected,source,")
    wl.correct("dataset", "run", "out.CSV", overwrite=True)


@pytest.mark.parametrize("name", ["dataset/nbest.jsonl", "notes.csv", "corrected.jsonl", "notes.csv/out.csv"])
def test_overwrite_replaces_no_input_and_no_file_of_the_users(stored, name):
    Path("notes.csv").write_text("id,hyp,corrected\n1,a,b\n")
    with pytest.raises(wl.WlError, match=r"choose another name|not a folder"):
        wl.correct("corrected.jsonl", "no run is loaded", name, overwrite=True)


@pytest.mark.parametrize(("name", "separator"), [("rows.csv", ","), ("rows.tsv", "\t")])
def test_no_cell_is_a_formula_and_every_text_comes_back(tmp_path, name, separator):
    generator = random.Random(0)

    def text():
        return "".join(generator.choices("=+-@'\",;\t aé[", k=4)).strip() or "="

    rows = [
        wl.Row(f"{text()}{at}", text=text(), hypotheses=(wl.Hypothesis(text(), -1.5),), corrected=text(), source="llm")
        for at in range(300)
    ]
    rows[-1] = replace(rows[-1], confidence=0.5, parts={"llm": "=1"}, extra={"=key": "@home"})
    write_table(tmp_path / name, lambda: rows)
    with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for line in csv.reader(file, delimiter=separator) for cell in line]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    again = wl.read_rows(tmp_path / name)
    assert [replace(row, extra={}) for row in again] == [replace(row, extra={}) for row in rows]
    assert again[-1].extra["=key"] == "@home"
