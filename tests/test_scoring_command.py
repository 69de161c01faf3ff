"""`wl evaluate` and the files it writes."""

import csv
import io
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from wl.cli import app
from wl.schema.errors import WlError

ROWS = [
    {"id": "u (1)", "speaker": "s-1", "text": "To Boston.", "hypotheses": ["two boston"], "corrected": "to boston"},
    {"id": "=1+1", "text": "+ café", "hypotheses": ["", "+ cafe"], "corrected": "+ cafe", "confidence": 0.25},
]


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, part in (("rows.jsonl", ROWS), ("a|b.jsonl", ROWS[:1])):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in part))


def evaluate(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_table_labels_every_reduction():
    table = evaluate("rows.jsonl")
    assert "first pass 75.00 - 100.00 46.67 1 2 0 0.0" in " ".join(table.split())
    assert "WERR against the first pass: 66.7 %" in table
    assert "WERR against the n-best oracle: 50.0 %" in table
    assert "WERR against the best untrained system (first pass): 66.7 %" in table
    assert "Calibration error: 25.0 % over 1 utterance (mean confidence 25.0 %, exactly right 0.0 %)" in table


def test_json_from_a_hyporadise_file():
    Path("lists.json").write_text(json.dumps([{"input": ["a x y d", "a b y d"], "output": "a b c d"}]))
    report = json.loads(evaluate("lists.json", "--normalizer", "none", "--json"))
    assert (report["normalizer"], report["utterances"], report["words"]) == ("none", 1, 4)
    figures = {system: (score["wer"], score["errors"]) for system, score in report["systems"].items()}
    assert figures == {"first_pass": (50, 2), "oracle": (25, 1)}


def test_several_sets_in_every_format():
    sets = "rows.jsonl", "a|b.jsonl"
    assert json.loads(evaluate(*sets, "--json"))["mean"]["werr"] == {
        "vs_first_pass": 80,
        "vs_oracle": 75,
        "vs_best_untrained": 80,
    }
    assert "mean 62.50 12.50 50.00 80.00 75.00 80.00" in " ".join(evaluate(*sets).split())
    assert "| a\\|b.jsonl | 1 | 50.00 |" in evaluate(*sets, "--markdown")
    lines = {(line["set"], line["system"]): line for line in csv.DictReader(io.StringIO(evaluate(*sets, "--csv")))}
    assert lines["rows.jsonl", "corrected"]["helped"] == "2"
    assert lines["mean", "corrected"]["werr_vs_oracle"] == "75.0"
    assert lines["mean", "corrected"]["werr_vs_best_untrained"] == "80.0"
    assert [lines["rows.jsonl", "corrected"][key] for key in ("best_untrained", "calibration_error")] == [
        "first_pass",
        "25.0",
    ]


def test_a_reference_of_ten_thousand_words_is_scored():
    words = [f"transcript{n}" for n in range(10_000)]
    Path("talk.jsonl").write_text(json.dumps({"text": " ".join(words), "hypotheses": [" ".join(words[100:])]}))
    assert json.loads(evaluate("talk.jsonl", "--json"))["systems"]["first_pass"]["wer"] == 1


def test_utterances_stay_text_in_a_spreadsheet():
    evaluate("rows.jsonl", "--utterances", "each.csv")
    _, line = csv.DictReader(io.StringIO(Path("each.csv").read_text(encoding="utf-8-sig")))
    assert (line["id"], line["reference"], line["first_pass_errors"]) == ("'=1+1", "'+ café", "2")


def test_trn_files_hold_normalised_text_under_labels_that_sclite_can_parse():
    evaluate("rows.jsonl", "--trn", "trn")
    files = {path.stem: path.read_text(encoding="utf-8") for path in Path("trn").iterdir()}
    assert set(files) == {"reference", "first_pass", "corrected", "oracle"}
    assert files["reference"] == "to boston (s%2D1-u%20%281%29)\n+ café (unknown-%3D1%2B1)\n"
    assert files["first_pass"] == "two boston (s%2D1-u%20%281%29)\n (unknown-%3D1%2B1)\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rows.jsonl --html rows.jsonl", "is the input"),
        ("rows.jsonl --json --csv", "choose one"),
        ("rows.jsonl rows.jsonl", "given twice"),
        ("rows.jsonl a|b.jsonl --trn out", "one test set"),
        ("absent.jsonl --html rows.jsonl", "absent.jsonl: no such file"),
    ],
)
def test_mistaken_commands_are_refused_and_lose_nothing(arguments, message):
    before = Path("rows.jsonl").read_bytes()
    with pytest.raises(WlError, match=message):
        evaluate(*arguments.split())
    assert Path("rows.jsonl").read_bytes() == before


@pytest.mark.parametrize("normalizer", ["basic", pytest.param("whisper", marks=pytest.mark.pretrained)])
def test_evaluating_never_imports_torch(normalizer):
    program = "import sys; from wl.cli import app; app(standalone_mode=False); sys.exit('torch' in sys.modules)"
    arguments = "evaluate", "rows.jsonl", "--normalizer", normalizer, "--html", "page.html"
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert Path("page.html").exists()


def test_every_figure_agrees_with_jiwer():
    benchmark = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "scoring.py"))
    path = Path("many.jsonl")
    benchmark["write_rows"](path, rows=1100, hypotheses=4)
    assert benchmark["with_wl"](path) == benchmark["with_jiwer"](path)
