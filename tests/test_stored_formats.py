"""What a released version stored must open, whole, in every later one. tests/stored is never regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import wl
from wl.correction.components import load_components
from wl.correction.run import Run
from wl.data.dataset import Dataset
from wl.data.tensors import read_tensors
from wl.training import planning

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(STORED.glob("format-*")), ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))  # they name their models by relative path


def test_a_stored_dataset_opens_whole(stored):
    dataset = Dataset.open("dataset")
    assert [(row.id, len(row.hypotheses)) for row in dataset.rows] == [("000", 2), ("001", 2), ("002", 2)]
    assert [tuple(each.load_features().shape) for each in dataset.utterances] == [(19, 8), (22, 8), (25, 8)]


def test_a_stored_runs_models_score_as_they_did(stored):
    """The models are random, so their scores say more than the texts that a search finds in them."""
    run, expected = Run.open("run"), json.loads(Path("scores.json").read_text())
    texts, utterances = expected.pop("texts"), Dataset.open("dataset").utterances
    whisper, *_, llm, _ = load_components(run.plan, run.folder, expected)
    scores = {
        "decoder": whisper.whisper.score(utterances, texts),
        "llm": llm.llm.score(utterances, texts),
        "plain_llm": llm.llm.score_plainly(texts),
    }
    if "ctc" in expected:
        scores["ctc"] = whisper.whisper.score_letters(utterances, texts)
    torch.testing.assert_close(scores, expected, atol=1e-3, rtol=0)


def test_a_stored_run_corrects_with_every_part(stored):
    rows, expected = wl.read_rows(wl.correct("dataset", "run", "now.jsonl")), wl.read_rows("corrected.jsonl")
    assert [(row.id, row.parts["llm"]) for row in rows] == [(row.id, row.parts["llm"]) for row in expected]
    assert all(row.corrected and row.parts["decoder"] for row in rows)


def test_a_stored_run_is_continued_with_the_parts_that_it_has(stored, monkeypatch):
    monkeypatch.setattr(planning, "portable_name", str)
    rows = Path("dataset/nbest.jsonl").read_text().replace("boston", "miami")
    Path("dataset/new.jsonl").write_text(rows)
    run = wl.train("dataset/new.jsonl", "next", dev="dataset", from_run="run", overrides={"train.max_steps": 1})
    for name in ("decoder.safetensors", "llm.safetensors"):
        assert read_tensors(run.folder / name).keys() == read_tensors(Path("run", name)).keys()


def test_the_command_that_made_a_stored_run_finds_it_finished(stored, monkeypatch):
    monkeypatch.setattr(planning, "portable_name", str)
    assert wl.train("dataset", "run", dev="dataset", preset="run/config.yaml") == Run.open("run")
