"""Choosing the rows to transcribe next, and continuing a run on them."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from tiny_models import SENTENCES

import wl
from wl.data.jsonl import write_rows
from wl.data.tensors import read_tensors
from wl.scoring.doubt import worth_transcribing
from wl.training.tasks import WhisperTask

BY_HEART = {"train": {"epochs": 60, "learning_rate": 0.01, "patience": 60, "precision": "fp32"}}


def misheard(name, said, heard, sentences=SENTENCES):
    return [
        wl.Row(f"{name}{number}", text=text, hypotheses=(wl.Hypothesis(text.replace(said, heard)),))
        for number, text in enumerate(sentences)
    ]


OLD = misheard("old", "from", "for")
NEW = misheard(
    "new", "paris", "pairs", [f"{city} to paris" for city in ("rome", "oslo", "bern", "kyiv", "riga", "baku")]
)


def saved(path, rows):
    write_rows(path, rows)
    return path


def share_right(run, rows):
    outputs = wl.load(run).correct_lists([[row.first_pass] for row in rows])
    return sum(output == row.text for output, row in zip(outputs, rows, strict=True)) / len(rows)


@pytest.fixture(scope="module")
def earlier(tiny_llm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    lists = saved(folder / "old.jsonl", OLD)
    return wl.train(lists, folder / "run", dev=lists, overrides={"llm.name": tiny_llm} | BY_HEART).folder


def test_a_continued_run_learns_the_new_rows_and_keeps_the_old(earlier, tmp_path):
    before, new = {path: path.read_bytes() for path in earlier.glob("*.*")}, saved(tmp_path / "new.jsonl", NEW)
    run = wl.train(new, tmp_path / "run", dev=new, overrides=BY_HEART, from_run=earlier)
    assert (share_right(earlier, OLD), share_right(earlier, NEW)) == (1, 0)
    assert (share_right(run.folder, OLD), share_right(run.folder, NEW)) == (1, 1)
    assert run.outcome.dev_wer["earlier_run"] > run.outcome.dev_wer["corrected"] == 0
    assert run.seen(OLD + NEW) == OLD + NEW
    assert run.training_data == [new, earlier.parent / "old.jsonl"]
    assert before == {path: path.read_bytes() for path in before}
    assert wl.train(new, run.folder, dev=new, overrides=BY_HEART, from_run=earlier) == run


def test_a_grown_manifest_gives_both_the_new_rows_and_those_to_replay(earlier, tmp_path, capsys):
    moved = shutil.copytree(earlier, tmp_path / "elsewhere/run")
    wl.train(saved(tmp_path / "all.jsonl", OLD + NEW), tmp_path / "run", overrides={"train.epochs": 1}, from_run=moved)
    notices = capsys.readouterr().err
    assert f"of {len(NEW)} rows as dev" in notices
    assert f"Replaying {len(OLD)} of" in notices


def test_with_the_old_rows_gone_the_weights_stay_halfway(earlier, tmp_path, monkeypatch):
    moved, new = shutil.copytree(earlier, tmp_path / "elsewhere/run"), saved(tmp_path / "new.jsonl", NEW)
    options = {"dev": new, "overrides": {"train.epochs": 2}, "from_run": moved}
    averaged = wl.train(new, tmp_path / "averaged", **options).folder
    monkeypatch.setattr("wl.training.recipe.average_with", lambda *_: None)
    tuned = wl.train(new, tmp_path / "tuned", **options).folder
    start, middle, end = (read_tensors(run / "llm.safetensors") for run in (earlier, averaged, tuned))
    torch.testing.assert_close(middle, {name: (start[name] + end[name]) / 2 for name in start})
    assert not any(torch.equal(start[name], end[name]) for name in start if "lora" in name)


def test_clips_are_heard_as_the_earlier_runs_were_and_its_idle_model_is_not_trained(
    tiny_run, tiny_dataset, noise_manifest, tmp_path, monkeypatch
):
    earlier = shutil.copytree(tiny_run, tiny_run.with_name(f"{tiny_run.name}-whisper-only"))
    outcome = json.loads((earlier / "outcome.json").read_text())
    (earlier / "outcome.json").write_text(json.dumps(outcome | {"selection": {"weights": {"list": 0, "decoder": 1}}}))
    clips = saved(tmp_path / "new.jsonl", [replace(row, id=f"new{row.id}") for row in wl.read_rows(noise_manifest)[:4]])
    learned, load = set(), WhisperTask.load
    monkeypatch.setattr(WhisperTask, "load", lambda self, n: learned.add(self.utterances[n].row.id) or load(self, n))
    run = wl.train(clips, tmp_path / "run", overrides={"decoder.epochs": 1}, from_run=earlier)
    assert learned == {row.id for row in wl.read_rows(clips) + wl.read_rows(tiny_dataset)}
    assert wl.read_rows(tmp_path / "run-data/train-1")[0].hypotheses[0].text == wl.read_rows(tiny_dataset)[0].first_pass
    assert run.outcome.selection.weights == {"list": 0, "decoder": 1}
    torch.testing.assert_close(*(read_tensors(each / "llm.safetensors") for each in (earlier, run.folder)))


def test_what_cannot_be_continued_is_refused(earlier, tiny_run, tmp_path):
    new = saved(tmp_path / "new.jsonl", NEW)
    for data, out, options, complaint in [
        (earlier.parent / "old.jsonl", tmp_path / "run", {}, "nothing new"),
        (new, earlier, {}, "a folder of its own"),
        (new, tmp_path / "run", {"preset": "wl-m"}, "takes no preset"),
        (new, tmp_path / "run", {"from_run": tiny_run}, "give the manifest of its clips"),
    ]:
        with pytest.raises(wl.WlError, match=complaint):
            wl.train(data, out, **{"from_run": earlier} | options)
    assert not (tmp_path / "run").exists()


def test_doubt_counts_for_each_word_and_repeats_come_last():
    rows = [
        wl.Row("sure", corrected="to boston", confidence=0.99),
        wl.Row("long", corrected="show me all the fares " * 5, confidence=0.1),
        wl.Row("short", corrected="to austin", confidence=0.2),
        wl.Row("again", corrected="To Austin.", confidence=0.3),
    ]
    assert [row.id for row in worth_transcribing(rows)] == ["short", "long", "sure", "again"]


@pytest.mark.parametrize("name", ["next.jsonl", "next.csv"])
def test_the_rows_to_transcribe_are_a_manifest_that_is_never_replaced_once_edited(
    tiny_run, noise_manifest, tmp_path, name
):
    rows = wl.read_rows(noise_manifest)
    clips, drafts = (
        saved(tmp_path / "clips.jsonl", rows[:1] + [replace(r, text=None) for r in rows[1:]]),
        tmp_path / name,
    )
    for _ in range(2):
        out = wl.correct(clips, tiny_run, tmp_path / "out.jsonl", to_transcribe=drafts, how_many=3)
    expected = worth_transcribing(wl.read_rows(out)[1:])[:3]
    assert [(r.id, r.audio, r.text, r.hypotheses) for r in wl.read_rows(drafts)] == [
        (r.id, r.audio, r.corrected, ()) for r in expected
    ]
    drafts.write_bytes(edited := drafts.read_bytes() + b"\n")
    with pytest.raises(wl.WlError, match="as wl wrote it"):
        wl.correct(clips, tiny_run, out, to_transcribe=drafts, overwrite=True)
    assert drafts.read_bytes() == edited
