import json
import shutil

import numpy as np
import pytest
import torch
from sample_files import write_audio

import wl
from wl.asr.first_pass import FirstPass
from wl.data.dataset import Dataset
from wl.storage import chunks
from wl.storage.files import claimed


@pytest.fixture
def corpus(noise_manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 4)
    return shutil.copytree(noise_manifest.parent, tmp_path / "corpus") / noise_manifest.name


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
def test_a_bad_clip_is_named_the_rest_are_kept_and_a_rerun_adds_it(corpus, tiny_nbest, tmp_path, damage, monkeypatch):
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
    heard, recognise = [], FirstPass.recognise
    monkeypatch.setattr(FirstPass, "recognise", lambda self, clips, *_: heard.extend(clips) or recognise(self, clips))
    assert len(Dataset.open(wl.nbest(corpus, out, **tiny_nbest)).rows) == 10
    assert len(heard) == 4, "only that clip's chunk is redone"


def test_other_settings_or_input_never_mix_with_old_output(corpus, tiny_nbest, tmp_path):
    out = wl.nbest(corpus, tmp_path / "out", **tiny_nbest)
    before = (out / "nbest.jsonl").read_bytes()
    with pytest.raises(wl.WlError, match=r"settings\.n was 3, is now 2"):
        wl.nbest(corpus, out, **tiny_nbest | {"n": 2})
    shutil.copy(corpus.parent / "1.wav", corpus.parent / "2.wav")
    with pytest.raises(wl.WlError, match=r"id 002\) has changed"):
        wl.nbest(corpus, out, **tiny_nbest)
    corpus.write_text(corpus.read_text().replace("boston", "paris"))
    with pytest.raises(wl.WlError, match="input was"):
        wl.nbest(corpus, out, **tiny_nbest)
    with pytest.raises(wl.WlError, match="holds other files"):
        wl.nbest(corpus, corpus.parent, **tiny_nbest)
    assert (out / "nbest.jsonl").read_bytes() == before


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
