"""Learning from audio that has no transcripts."""

import json
import math
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sample_files import write_audio

import wl
from wl.data.audio import load_clip
from wl.data.jsonl import write_rows
from wl.training import teacher
from wl.training.teacher import Teacher

NO_LLM = {"llm.enabled": False}


@pytest.fixture
def audio_only(noise_manifest, tiny_nbest, tmp_path):
    rows = [replace(row, id=f"u{row.id}", text=None) for row in wl.read_rows(noise_manifest)]
    write_rows(tmp_path / "audio.jsonl", rows)
    return wl.nbest(tmp_path / "audio.jsonl", tmp_path / "audio", **tiny_nbest)


def test_audio_alone_gives_a_run_and_no_wer(audio_only, tiny_whisper, tiny_recipe, tmp_path, capfd):
    options = {"unlabelled": audio_only, "teacher": tiny_whisper, "overrides": tiny_recipe | NO_LLM}
    run = wl.train(None, tmp_path / "run", **options)
    assert not run.outcome.dev_wer
    assert run.outcome.disagreement["first_pass"] < run.outcome.disagreement["encoder"]  # the teacher made that list
    logs = "".join(path.read_text() for path in run.folder.glob("logs/**/*.csv"))
    shown = capfd.readouterr().err + run.outcome.summary + (run.folder / "README.md").read_text() + logs
    assert "disagreement with the teacher" in shown
    assert not re.search(r"dev.wer", shown, re.IGNORECASE)
    assert (run.training_data, run.identities) == ([], frozenset())
    assert wl.train(None, run.folder, **options) == run


def test_labelled_rows_tune_the_teacher_and_are_all_learned(
    audio_only, tiny_dataset, tiny_whisper, tiny_recipe, tmp_path
):
    overrides = tiny_recipe | NO_LLM | {"train.max_steps": 2}
    run = wl.train(tiny_dataset, tmp_path / "run", unlabelled=audio_only, teacher=tiny_whisper, overrides=overrides)
    tuned = wl.load(tmp_path / "run-data/teacher/run").run
    assert tuned.plan.config.audio.encoder == str(tiny_whisper)
    assert run.learned == tuned.learned == {row.identity for row in wl.read_rows(tiny_dataset)}
    assert run.training_data == [tiny_dataset]


def test_the_surest_transcripts_are_kept_and_blanks_are_not(audio_only, tiny_run, tmp_path, monkeypatch):
    rows = [
        replace(row, corrected=f"word {number}" if number else "", confidence=math.exp(-number))
        for number, row in enumerate(wl.read_rows(audio_only))
    ]
    monkeypatch.setattr(Teacher, "_by_run", lambda *_: rows)
    config = wl.load(tiny_run).run.plan.config
    [taught] = Teacher.open(str(tiny_run), audio_only, tmp_path).teach([], config, wl.train, hold_out=False)
    assert [(row.id, row.text) for row in taught.rows] == [(row.id, row.corrected) for row in rows[1:9]]


def test_a_given_dev_set_has_a_true_wer(audio_only, tiny_dataset, tiny_run, tiny_recipe, tmp_path):
    options = {"unlabelled": audio_only, "teacher": tiny_run, "overrides": tiny_recipe | NO_LLM}
    outcome = wl.train(None, tmp_path / "run", dev=tiny_dataset, **options).outcome
    assert outcome.dev_wer["first_pass"] == wl.load(tiny_run).run.outcome.dev_wer["first_pass"]
    assert not outcome.disagreement


def test_references_are_dropped_and_long_recordings_are_cut(tmp_path):
    speech = [load_clip(row) for row in wl.read_rows(Path(wl.__file__).parent / "demo_corpus/dev.jsonl")[:16]]
    write_audio(tmp_path / "talk.wav", np.concatenate([np.pad(clip, (0, 16_000)) for clip in speech]))
    (tmp_path / "talk.txt").write_text("a transcript that must not be used")
    (tmp_path / "talks.jsonl").write_text(json.dumps({"id": "talk", "audio": "talk.wav", "text": "nor this"}))
    clips = wl.read_rows(teacher.unlabelled_clips(tmp_path / "talks.jsonl", tmp_path / "work"))
    assert len({clip.id for clip in clips}) == len(clips) > 1
    assert all(clip.text is None and 0 < clip.end - clip.start <= 30 for clip in clips)


@pytest.mark.parametrize(
    ("student", "expected"), [("base", "small"), ("small", "large-v3-turbo"), ("large-v3-turbo", "large-v3")]
)
def test_the_default_teacher_is_the_next_larger_whisper(student, expected, monkeypatch):
    sizes = {"base": (512, 6), "small": (768, 12), "large-v3-turbo": (1280, 4), "large-v3": (1280, 32)}
    configs = {f"openai/whisper-{name}": SimpleNamespace(d_model=d, decoder_layers=n) for name, (d, n) in sizes.items()}
    monkeypatch.setattr(teacher, "whisper_config", configs.get)
    assert teacher.larger_whisper(f"openai/whisper-{student}") == f"openai/whisper-{expected}"
    for unbeaten in ("openai/whisper-large-v3", "someone/whisper-base-czech"):
        with pytest.raises(wl.WlError, match="--teacher"):
            teacher.larger_whisper(unbeaten)


def test_a_teacher_is_never_left_behind_the_run_that_is_continued(
    audio_only, tiny_dataset, tiny_whisper, tiny_recipe, tmp_path
):
    data = shutil.copytree(tiny_dataset, tmp_path / "labelled")
    earlier = wl.train(data, tmp_path / "earlier", dev=data, overrides=tiny_recipe | NO_LLM)
    shutil.rmtree(data)
    with pytest.raises(wl.WlError, match="labelled is missing, and the teacher is tuned"):
        wl.train(None, tmp_path / "run", from_run=earlier.folder, unlabelled=audio_only, teacher=tiny_whisper)
    run = wl.train(None, tmp_path / "run", from_run=earlier.folder, unlabelled=audio_only, teacher=earlier.folder)
    assert run.outcome.disagreement and run.learned == earlier.learned
