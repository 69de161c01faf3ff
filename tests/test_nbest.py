import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sample_files import write_audio

import wl
from wl.asr import survey
from wl.asr.first_pass import FirstPass
from wl.data import recognitions
from wl.data.audio import file_digest
from wl.data.dataset import Dataset
from wl.data.jsonl import write_rows
from wl.data.tensors import read_tensors
from wl.storage import chunks
from wl.storage.files import claimed

SHORT_CLIP = wl.read_rows(wl.__path__[0] + "/demo_corpus/dev.jsonl")[0]


@pytest.fixture
def corpus(noise_manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 4)
    return shutil.copytree(noise_manifest.parent, tmp_path / "corpus") / noise_manifest.name


@pytest.fixture
def heard(monkeypatch):
    """The clips that the first pass has been given."""
    clips, recognise = [], FirstPass.recognise
    monkeypatch.setattr(
        FirstPass, "recognise", lambda self, new, *rest: clips.extend(new) or recognise(self, new, *rest)
    )
    return clips


def assert_same_dataset(followed, fresh):
    ours, theirs = Dataset.open(followed), Dataset.open(fresh)
    for one, other in zip(ours.utterances, theirs.utterances, strict=True):
        assert replace(one.row, hypotheses=(), encoder_hypotheses=()) == replace(
            other.row, hypotheses=(), encoder_hypotheses=()
        )
        for lists in ("hypotheses", "encoder_hypotheses"):
            assert [each.text for each in getattr(one.row, lists)] == [each.text for each in getattr(other.row, lists)]
        torch.testing.assert_close(one.load_features(), other.load_features(), atol=0.02, rtol=0)
    assert sum(len(read_tensors(shard)) for shard in followed.glob("chunks/*.safetensors")) == len(ours.rows)


def test_a_dataset_holds_rows_in_order_and_16_bit_speech_frames_and_can_be_moved(tiny_dataset, tmp_path):
    dataset = Dataset.open(shutil.copytree(tiny_dataset, tmp_path / "moved"))
    assert [row.id for row in dataset.rows] == [f"00{number}" for number in range(10)]
    features = dataset.utterances[0].load_features()
    assert (features.shape, features.dtype) == ((19, 32), torch.float16)


def test_features_follow_the_id_when_rows_are_filtered_and_reordered(tiny_dataset, tmp_path):
    folder = shutil.copytree(tiny_dataset, tmp_path / "data")
    (folder / "some.jsonl").write_text("\n".join((folder / "nbest.jsonl").read_text().splitlines()[7:2:-2]))
    whole = {each.row.id: each.load_features() for each in Dataset.open(folder).utterances}
    some = Dataset.open(folder / "some.jsonl").utterances
    assert [each.row.id for each in some] == ["007", "005", "003"]
    assert all(torch.equal(each.load_features(), whole[each.row.id]) for each in some)


@pytest.mark.parametrize("damage", ["missing", "corrupt", "long"])
def test_a_bad_clip_is_named_the_rest_are_kept_and_a_rerun_adds_it(corpus, tiny_nbest, tmp_path, damage, heard):
    bad, out = corpus.parent / "5.wav", tmp_path / "out"
    sound = bad.read_bytes()
    bad.unlink()
    if damage == "corrupt":
        bad.write_bytes(b"not audio")
    elif damage == "long":
        write_audio(bad, np.zeros(34 * 16000, np.float32))
    with pytest.raises(wl.WlError, match=r"005.*34\.00 s.*9 saved" if damage == "long" else r"005.*9 saved"):
        wl.nbest(corpus, out, **tiny_nbest)
    assert len(Dataset.open(out).rows) == 9

    bad.write_bytes(sound)
    heard.clear()
    assert len(Dataset.open(wl.nbest(corpus, out, **tiny_nbest)).rows) == 10
    assert len(heard) == 1


def test_other_settings_or_input_never_mix_with_old_output(corpus, tiny_nbest, tmp_path):
    out = wl.nbest(corpus, tmp_path / "out", **tiny_nbest)
    before = (out / "nbest.jsonl").read_bytes()
    with pytest.raises(wl.WlError, match=r"settings\.n was 3, is now 2"):
        wl.nbest(corpus, out, **tiny_nbest | {"n": 2})
    write_rows(corpus, [wl.Row("stranger", corpus.parent / "1.wav", end=0.2)])
    with pytest.raises(wl.WlError, match="no clip in common"):
        wl.nbest(corpus, out, **tiny_nbest)
    with pytest.raises(wl.WlError, match="holds other files"):
        wl.nbest(corpus, corpus.parent, **tiny_nbest)
    assert (out / "nbest.jsonl").read_bytes() == before


def test_a_dataset_follows_its_manifest_and_hears_only_new_audio(corpus, tiny_nbest, tmp_path, heard):
    out = wl.nbest(corpus, tmp_path / "out", **tiny_nbest)
    moved = corpus.parent.rename(tmp_path / "moved") / corpus.name
    rows = wl.read_rows(moved)
    write_audio(rows[2].audio, np.random.default_rng(1).uniform(-0.3, 0.3, 9000).astype(np.float32))
    edited = [
        wl.Row("added", rows[9].audio, start=0.3, text="new"),
        replace(rows[0], text="a typo mended", extra={"room": 7}),
        replace(rows[1], id="renamed", audio=rows[1].audio.rename(moved.with_name("other name.wav"))),
        rows[2],
        replace(rows[4], extra={"language": "de"}),
        replace(rows[5], id=rows[6].id),
        replace(rows[6], id=rows[5].id),
        *rows[:6:-1],
    ]
    write_rows(moved, edited)
    heard.clear()
    wl.nbest(moved, out, **tiny_nbest)
    assert len(heard) == 3, "the added row, the replaced file and the other language"
    assert_same_dataset(out, wl.nbest(moved, tmp_path / "fresh", **tiny_nbest))


def test_an_update_that_is_stopped_at_any_write_ends_the_same(corpus, tiny_nbest, tmp_path, monkeypatch):
    begun, rows = wl.nbest(corpus, tmp_path / "begun", **tiny_nbest), wl.read_rows(corpus)
    write_rows(corpus, [replace(rows[0], audio=rows[1].audio), replace(rows[1], end=0.2), *rows[2:5], *rows[6:]])
    fresh, rename = wl.nbest(corpus, tmp_path / "fresh", **tiny_nbest), Path.replace
    for writes in (1, 2, 5, 7):
        out, left = shutil.copytree(begun, tmp_path / str(writes)), iter(range(writes))
        with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
            patch.setattr(Path, "replace", lambda *paths, left=left: rename(*paths) if next(left, -1) >= 0 else _fail())
            wl.nbest(corpus, out, **tiny_nbest)
        assert_same_dataset(wl.nbest(corpus, out, **tiny_nbest), fresh)


def _fail():
    raise OSError("the disk is full")


def test_files_of_one_size_with_silence_in_the_middle_are_told_apart(tiny_nbest, tmp_path, heard):
    (folder := tmp_path / "audio").mkdir()
    for seed in range(2):
        sound = np.random.default_rng(seed).uniform(-0.3, 0.3, 8000).astype(np.float32)
        write_audio(folder / f"{seed}.wav", np.pad(sound, (0, 80_000)))
        wl.nbest(folder, tmp_path / "out", **tiny_nbest)
    assert len(heard) == 2


@pytest.fixture
def long_wav(tmp_path):
    """Of 9 MB, with a manifest of one clip from it."""
    write_audio(tmp_path / "long.wav", np.random.default_rng(0).uniform(-0.3, 0.3, 4_500_000).astype(np.float32))
    write_rows(tmp_path / "clips.jsonl", [wl.Row("a", tmp_path / "long.wav", 2.0, 3.0), SHORT_CLIP])
    return tmp_path / "long.wav"


def test_a_small_edit_to_a_long_recording_is_noticed(long_wav, tiny_nbest, tmp_path, heard):
    wl.nbest(tmp_path / "clips.jsonl", tmp_path / "out", **tiny_nbest)
    with long_wav.open("r+b") as file:
        file.seek(80_000)
        file.write(bytes(8_000))  # a quarter of a second is silenced
    wl.nbest(tmp_path / "clips.jsonl", tmp_path / "out", **tiny_nbest)
    assert len(heard) == 3


def test_a_dataset_that_noted_only_samples_of_a_file_keeps_its_lists(long_wav, tiny_nbest, tmp_path, heard):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recognitions, "file_digest", lambda path: file_digest(path).partition("-")[0])
        wl.nbest(tmp_path / "clips.jsonl", tmp_path / "out", **tiny_nbest)
    for name in ("a", "renamed"):
        write_rows(tmp_path / "clips.jsonl", [wl.Row(name, long_wav, 2.0, 3.0)])
        assert [row.id for row in wl.read_rows(wl.nbest(tmp_path / "clips.jsonl", tmp_path / "out", **tiny_nbest))] == [
            name
        ]
    assert len(heard) == 2


def test_audio_out_of_reach_costs_no_rows(corpus, tiny_nbest, tmp_path, capsys):
    out = wl.nbest(corpus, tmp_path / "out", **tiny_nbest)
    (corpus.parent / "1.wav").unlink()
    write_rows(corpus, wl.read_rows(corpus)[1:])
    assert len(Dataset.open(wl.nbest(corpus, out, **tiny_nbest)).rows) == 9
    assert "cannot be read now" in capsys.readouterr().err


def test_a_removed_reference_comes_back_when_the_reference_changes(corpus, tiny_dataset, tiny_nbest, tmp_path):
    row, other = wl.read_rows(tiny_dataset)[:2]
    for text in (row.first_pass, "something else"):
        write_rows(corpus, [replace(row, text=text), other])
        listed, _ = wl.read_rows(wl.nbest(corpus, tmp_path / "out", remove_reference=True, **tiny_nbest))
        assert (listed.first_pass == row.first_pass) == (text != row.first_pass)


def test_a_dataset_from_before_receipts_follows_its_manifest_too(tmp_path, monkeypatch, heard):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/format-2", tmp_path / "stored"))
    monkeypatch.setattr(survey, "portable_name", str)
    before = Dataset.open("dataset")
    features = before.utterances[2].load_features()
    write_rows(Path("clips.jsonl"), [replace(before.rows[2], text="mended"), before.rows[0]])
    after = Dataset.open(wl.nbest("clips.jsonl", "dataset", **before.settings))
    assert not heard
    assert after.rows == [replace(before.rows[2], text="mended"), before.rows[0]]
    assert torch.equal(after.utterances[0].load_features(), features)


def test_two_jobs_cannot_write_to_one_folder(corpus, tiny_nbest, tmp_path):
    with claimed(tmp_path / "out", "dataset.json", {}), pytest.raises(wl.WlError, match="another job"):
        wl.nbest(corpus, tmp_path / "out", **tiny_nbest)


def test_another_recognisers_lists_are_joined_by_id_and_lose_the_reference_on_request(corpus, tiny_nbest, tmp_path):
    rows = wl.read_rows(corpus)
    lines = [json.dumps({"id": row.id, "hypotheses": [row.text.upper() + ".", f"said {row.id}"]}) for row in rows[::-1]]
    (tmp_path / "lists.jsonl").write_text("\n".join(lines))
    out = wl.nbest(corpus, tmp_path / "out", lists=tmp_path / "lists.jsonl", remove_reference=True, **tiny_nbest)
    for row in wl.read_rows(out):
        assert (row.hypotheses, row.reference_removed) == ((wl.Hypothesis(f"said {row.id}"),), True)
