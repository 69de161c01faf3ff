"""`wl evaluate` and the files it writes."""

import csv
import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from wl.cli import app
from wl.data.readers import iter_rows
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


def test_rows_with_no_references_get_a_page_and_no_figures():
    Path("new.jsonl").write_text("".join(json.dumps(row | {"text": None}) + "\n" for row in ROWS))
    assert evaluate("new.jsonl", "--html", "page.html") == ""
    assert '"report":null' in Path("page.html").read_text()
    with pytest.raises(WlError, match="only --html"):
        evaluate("new.jsonl", "--html", "page.html", "--json")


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
    files = {path.stem: path.read_text(encoding="utf-8") for path in Path("trn").glob("*.trn")}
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
        ("absent.jsonl --html new.html", "absent.jsonl: no such file"),
        ("--html rows.jsonl a|b.jsonl", "not a report page"),
        ("a|b.jsonl --utterances rows.jsonl", "not a table of utterances"),
        ("rows.jsonl --html out --utterances out", "another output"),
        ("rows.jsonl --html rows.jsonl/page.html", "not a folder"),
    ],
)
def test_mistaken_commands_are_refused_and_lose_nothing(arguments, message):
    before = Path("rows.jsonl").read_bytes()
    with pytest.raises(WlError, match=message):
        evaluate(*arguments.split())
    assert Path("rows.jsonl").read_bytes() == before


def test_a_rerun_replaces_its_own_output():
    outputs = "--html", "page.html", "--utterances", "each.csv", "--trn", "trn"
    Path("page.html").touch()  # as mktemp leaves it
    evaluate("a|b.jsonl", *outputs)
    evaluate("rows.jsonl", *outputs)
    for name in ("page.html", "each.csv", "trn/reference.trn"):
        assert "café" in Path(name).read_text(encoding="utf-8")
    with pytest.raises(WlError, match="not a report page"):
        evaluate("rows.jsonl", "--html", "each.csv")
    with pytest.raises(WlError, match="is the input"):
        evaluate("each.csv", "--utterances", "each.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("page.html", "<!doctype html>\n<title>Mine</title>"),
        ("each.csv", "\ufeffid,speaker,reference,words,corrected,corrected_errors,my notes\r\n"),
        ("trn/reference.trn", "to boston (s1-u1)\n"),
    ],
)
def test_a_users_file_that_looks_like_output_is_kept_and_nothing_is_written(name, content):
    evaluate("rows.jsonl", "--trn", "trn")
    Path(name).write_bytes(content.encode())
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(WlError, match=f"{name} exists"):
        evaluate("a|b.jsonl", "--html", "page.html", "--utterances", "each.csv", "--trn", "trn")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.fixture
def export(monkeypatch):
    """`wl nbest --export`, with a recogniser that copies its input."""

    def recognise(source, out, **_):
        out.mkdir(exist_ok=True)
        (out / "nbest.jsonl").write_bytes(Path(source).read_bytes())

    monkeypatch.setattr("wl.asr.generation.nbest", recognise)
    monkeypatch.setattr("wl.data.readers.iter_rows", lambda out: iter_rows(out / "nbest.jsonl"))
    return lambda source, *rest: CliRunner().invoke(
        app, ["nbest", source, "-o", "set", "--export", *rest], catch_exceptions=False
    )


@pytest.mark.parametrize("name", ["rows.jsonl", "a|b.jsonl", "published.json", "set", "."])
def test_an_export_over_a_users_file_is_refused_before_any_work(export, name):
    Path("published.json").write_text(json.dumps([{"input": ["a"], "output": "a"}]))
    with pytest.raises(WlError, match="choose another name"):
        export("rows.jsonl", name)
    assert not Path("set").exists()


def test_an_export_replaces_only_an_earlier_export(export):
    with pytest.raises(WlError, match="not an n-best export"):
        export("a|b.jsonl", "set/nbest.jsonl")
    export("a|b.jsonl", "lists.json")
    export("rows.jsonl", "lists.json")
    assert len(json.loads(Path("lists.json").read_bytes())) == 2
    with pytest.raises(WlError, match="is the input"):
        export("rows.jsonl", "lists.json", "--lists", "lists.json")


def test_the_command_says_what_the_page_leaves_out():
    Path("moved.jsonl").write_text(json.dumps(ROWS[0] | {"audio": "gone.wav"}))
    result = CliRunner().invoke(app, ["evaluate", "moved.jsonl", "--html", "page.html"])
    assert "page.html: Clips whose audio file was not found: 1." in result.output


def test_the_page_is_written_though_nobody_reads_the_table():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "wl", "evaluate", "rows.jsonl", "--html", "page.html"]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (Path("page.html").exists(), ended.stderr) == (True, b"")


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
