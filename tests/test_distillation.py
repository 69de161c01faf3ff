import json
import shutil
from importlib.resources import files
from pathlib import Path

import pytest
import torch
import transformers

import wl
from wl.asr import first_pass
from wl.asr.checkpoint import Whisper
from wl.asr.settings import NbestSettings
from wl.data.audio import load_audio
from wl.data.jsonl import write_rows
from wl.scoring.errors import corpus_wer
from wl.training.student import spaced_layers

CPU = torch.device("cpu")
QUICK = {"decoder.epochs": 1, "decoder.batch_size": 4, "train.precision": "fp32"}


def test_layers_are_maximally_spaced():
    assert [spaced_layers(6, kept) for kept in (1, 2, 4, 6)] == [[0], [0, 5], [0, 2, 3, 5], [0, 1, 2, 3, 4, 5]]
    with pytest.raises(wl.WlError, match="1 to 6"):
        spaced_layers(6, 7)


@pytest.fixture(scope="module")
def student(tiny_encoder, tiny_dataset, tmp_path_factory):
    """Half of its rows have no reference."""
    folder = tmp_path_factory.mktemp("distilled")
    data = shutil.copytree(tiny_dataset, folder / "data")
    records = [json.loads(line) for line in (data / "nbest.jsonl").read_text().splitlines()]
    for record in records[1::2]:
        del record["text"]
        record["encoder_hypotheses"] = ["flights"]
    records[0]["text"] = "john's trip"
    (data / "nbest.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    wl.distill(tiny_encoder, data, folder / "student", layers=1, vocabulary=5, overrides=QUICK)
    return folder / "student"


def test_a_compacted_student_is_smaller_trained_and_can_spell_anything(student, tiny_encoder):
    small, teacher = (Whisper.load(str(name), CPU, torch.float32) for name in (student, tiny_encoder))
    (layer,) = small.model.model.decoder.layers
    assert not torch.equal(layer.fc1.weight, teacher.model.model.decoder.layers[0].fc1.weight)
    assert small.vocabulary_size < teacher.vocabulary_size
    assert small.text(small.tokens("john's 你好 Ωmega")[:-1]) == "john's 你好 Ωmega"
    rows = [each.model.proj_out.weight[each.prompt("de") + each.tokens("flights")] for each in (small, teacher)]
    assert torch.equal(*rows)


def test_one_encoder_pass_serves_a_student_and_its_teacher(student, tiny_encoder, noise_manifest, monkeypatch):
    passes, encode = [], first_pass.encode_each
    monkeypatch.setattr(first_pass, "encode_each", lambda *arguments: passes.append(1) or encode(*arguments))
    recogniser = first_pass.FirstPass(NbestSettings(asr=str(student), encoder=tiny_encoder, n=2))
    assert recogniser.recognise([load_audio(noise_manifest.parent / "0.wav")])[0].features is not None
    assert len(passes) == 1


def test_a_student_keeps_its_language_and_may_write_what_it_was_taught(student, tiny_encoder):
    small, teacher = (Whisper.load(str(name), CPU, torch.float32) for name in (student, tiny_encoder))
    assert (small.spoken, teacher.spoken) == (["en"], ["en", "de"])
    assert teacher.allow(teacher.tokens("john's")) != small.allow(small.tokens("john's")) == []


@pytest.mark.parametrize("key", ["train.epochs", "llm.lora_rank", "decoder.lora_rank"])
def test_a_setting_that_would_be_ignored_is_refused(tiny_encoder, tiny_dataset, tmp_path, key):
    with pytest.raises(wl.WlError, match=f"no use for {key}"):
        wl.distill(tiny_encoder, tiny_dataset, tmp_path / "student", overrides={key: 3})


def test_a_damaged_student_is_refused(student, tmp_path):
    path = shutil.copytree(student, tmp_path / "student") / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(wl.WlError, match=r"model\.safetensors does not match its SHA-256"):
        Whisper.load(str(path.parent), CPU, torch.float32)


def test_features_must_be_the_teachers(tiny_whisper, tiny_dataset, tmp_path):
    with pytest.raises(wl.WlError, match=f"those of {tiny_whisper}"):
        wl.distill(tiny_whisper, tiny_dataset, tmp_path / "student")


@pytest.mark.pretrained
def test_a_student_transcribes_in_plain_transformers(tmp_path):
    rows = wl.read_rows(Path(str(files("wl"))) / "demo_corpus/train.jsonl")[:48]
    write_rows(tmp_path / "clips.jsonl", rows)
    teacher = "openai/whisper-tiny"
    data = wl.nbest(tmp_path / "clips.jsonl", tmp_path / "data", asr=teacher, encoder=teacher, n=1)
    schedule = {"decoder.epochs": 4, "decoder.batch_size": 4, "decoder.learning_rate": 3e-4}
    wl.distill(teacher, data, tmp_path / "student", layers=3, half=True, overrides=schedule)
    recogniser = transformers.pipeline("automatic-speech-recognition", str(tmp_path / "student"), dtype=torch.float32)
    outputs = [recogniser(load_audio(row.audio), generate_kwargs={"language": "en"})["text"] for row in rows[:4]]
    assert corpus_wer([row.text for row in rows[:4]], outputs) < 50
