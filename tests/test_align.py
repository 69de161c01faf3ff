"""`wl align`, and long recordings in `wl nbest`. Each sentence is a tone, which a stand-in for Whisper reads."""

import csv
import json
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from sample_files import write_audio
from typer.testing import CliRunner

import wl
from wl.alignment import listening
from wl.asr.first_pass import FirstPass
from wl.asr.voice_activity import VoiceActivity
from wl.cli import app
from wl.data.audio import load_clip
from wl.data.dataset import Dataset

SPOKEN = [
    "Good morning, and welcome.",
    "We begin in 1455 with a Bible.",
    "Please switch off your telephones.",
    "Its letters imitate handwriting.",
    "Roman type came later, from Venice.",
    "Nobody has bettered it since.",
]
UNSPOKEN = "Copyright belongs to the university library."
WRITTEN = [*SPOKEN[:2], *SPOKEN[3:5], UNSPOKEN, SPOKEN[5]]
KEPT = SPOKEN[:2] + SPOKEN[3:]
SECONDS = 6  # for each sentence, of which the last is silent


def tones():
    time = np.arange(SECONDS * 16000) / 16000
    return np.concatenate([0.3 * np.sin(2 * np.pi * 200 * (n + 1) * time) * (time < 5) for n in range(6)]).astype("f")


@pytest.fixture
def heard(monkeypatch, tiny_whisper):
    """The clips that have been recognised."""
    clips, recognise = [], FirstPass.recognise

    def rate(self, blocks):
        samples = np.concatenate(list(blocks))
        frames = np.pad(samples, (0, -len(samples) % 512)).reshape(-1, 512)
        yield samples, (np.abs(frames).max(axis=1) > 0.1).astype("f")

    def read_tones(self, new, *_):
        clips.extend(new)
        texts = [SPOKEN[round(np.abs(np.fft.rfft(clip)).argmax() * 16000 / len(clip) / 200) - 1] for clip in new]
        results = recognise(self, [clip[:3200] for clip in new], "en")
        return [replace(each, hypotheses=(wl.Hypothesis(text),)) for each, text in zip(results, texts, strict=True)]

    monkeypatch.setenv("WL_WHISPER", tiny_whisper)
    monkeypatch.setattr(VoiceActivity, "rate", rate)
    monkeypatch.setattr(FirstPass, "recognise", read_tones)
    return clips


@pytest.fixture
def talks(tmp_path, heard):
    (folder := tmp_path / "talks").mkdir()
    write_audio(folder / "talk.wav", tones())
    cues = (f"{n}\n00:00:{n:02},000 --> 00:00:{n + 1:02},000\nANN: {text}\n\n" for n, text in enumerate(WRITTEN, 1))
    (folder / "talk.SRT").write_text("".join(cues))
    return folder


def assert_true_clips(rows, texts=KEPT):
    assert [row.text for row in rows] == texts
    assert [round(row.start / SECONDS) for row in rows] == [SPOKEN.index(text) for text in texts]
    assert all(5 <= row.end - row.start < SECONDS for row in rows)


def test_the_command_writes_clips_and_says_what_it_left_out_and_where(talks, tmp_path):
    arguments = ["align", *map(str, talks.iterdir()), "-o", str(tmp_path / "clips.jsonl"), "--language", "German"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    rows = wl.read_rows(tmp_path / "clips.jsonl")
    assert_true_clips(rows)
    assert {(row.speaker, row.language) for row in rows} == {("talk/ANN", "de")}
    assert "26 of 32 words" in result.stderr
    assert "0:00:11 (not in the transcript), 0:00:29 (not spoken)" in result.stderr
    table = csv.DictReader((tmp_path / "clips.left-out.csv").read_text("utf-8-sig").splitlines())
    assert [(row["heard"], row["transcript"], row["subtitle_start"]) for row in table] == [
        (SPOKEN[2], "", ""),
        ("", UNSPOKEN, "5.0"),
    ]


def test_a_stopped_job_continues_and_an_edited_transcript_needs_no_listening(talks, tmp_path, heard, monkeypatch):
    out, recognise = tmp_path / "clips.jsonl", FirstPass.recognise
    monkeypatch.setattr(listening, "PIECES_AT_ONCE", 2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(FirstPass, "recognise", lambda *given: recognise(*given) if len(heard) < 4 else 1 / 0)
        wl.align(talks, out)
    assert not out.exists()
    assert_true_clips(wl.read_rows(wl.align(talks, out)))
    (talks / "talk.txt").write_text("\n".join(SPOKEN))
    assert_true_clips(wl.read_rows(wl.align(talks.rename(tmp_path / "moved"), out)), SPOKEN)
    assert len(heard) == len(SPOKEN)


def test_files_that_are_the_users_own_are_never_replaced(talks, tmp_path):
    out = wl.align(talks, tmp_path / "clips.jsonl")
    out.write_text(edited := out.read_text().replace("Venice", "Rome"))
    (tmp_path / "mine.jsonl").write_text(edited)
    (tmp_path / "other.left-out.csv").write_text("notes")
    for name in (out, tmp_path / "mine.jsonl", tmp_path / "other.jsonl"):
        with pytest.raises(wl.WlError, match="as wl wrote it"):
            wl.align(talks, name)
    assert out.read_text() == edited


def test_a_bad_recording_costs_only_itself(talks, tmp_path, capsys):
    for name in ("bare", "foreign"):
        write_audio(talks / f"{name}.wav", tones())
    (talks / "foreign.txt").write_text("Zcela jiný přepis, který sem vůbec nepatří.")
    (talks / "broken.wav").write_text("not audio")
    (talks / "broken.txt").write_text("Some words.")
    with pytest.raises(wl.WlError, match=r"has no bare\.txt.*5 clips"):
        wl.align(talks, tmp_path / "clips.jsonl")
    assert_true_clips(wl.read_rows(tmp_path / "clips.jsonl"))
    notices = capsys.readouterr().err
    assert "broken.wav: damaged" in notices
    assert "foreign.wav, 36.00 s long, has no speech that matches" in notices


def test_nbest_aligns_a_long_recording_and_follows_its_transcript(talks, tiny_nbest, tmp_path, heard):
    out = wl.nbest(talks, tmp_path / "data", **tiny_nbest)
    assert_true_clips(Dataset.open(out).rows)
    assert UNSPOKEN in (out / "left-out.csv").read_text()
    heard.clear()
    (talks / "talk.txt").write_text("\n".join(SPOKEN))
    assert_true_clips(Dataset.open(wl.nbest(talks, out, **tiny_nbest)).rows, SPOKEN)
    assert len(heard) == 1


def test_a_long_row_keeps_its_place_its_channel_and_its_columns(talks, tiny_nbest, tmp_path):
    write_audio(talks / "call.wav", np.stack([tones()[::-1], tones()]), layout="stereo")
    long = {"audio": "call.wav", "start": 5.5, "channel": 1, "room": 7, "text": " ".join(SPOKEN[1:])}
    short = {"id": "short", "audio": "talk.wav", "end": 5, "text": "as it is"}
    (talks / "rows.jsonl").write_text(f"{json.dumps(long)}\n{json.dumps(short)}")
    *clips, last = wl.read_rows(wl.nbest(talks / "rows.jsonl", tmp_path / "data", **tiny_nbest))
    assert_true_clips(clips, SPOKEN[1:])
    assert all(clip.first_pass == clip.text and clip.extra == {"channel": 1, "room": 7} for clip in clips)
    assert (last.id, last.text) == ("short", "as it is")


@pytest.mark.pretrained
def test_whisper_aligns_speech(tmp_path):
    *rows, unspoken = wl.read_rows(Path(str(files("wl"))) / "demo_corpus/test.jsonl")[:7]
    write_audio(tmp_path / "a.wav", np.concatenate([np.pad(load_clip(row), (0, 4800)) for row in rows]))
    lines = [row.text for row in (*rows[:2], *rows[3:5], unspoken, rows[5])]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    clips = wl.read_rows(wl.align(tmp_path, tmp_path / "clips.jsonl", asr="openai/whisper-tiny", language="en"))
    assert " ".join(clip.text for clip in clips) == " ".join(row.text for row in rows[:2] + rows[3:])
