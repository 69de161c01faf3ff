"""`wl export`: each format in its own library, against the same model in wl."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from peft import AutoPeftModelForCausalLM
from sample_files import write_audio
from typer.testing import CliRunner

import wl
from wl.asr.tuned import TunedWhisper
from wl.cli import app
from wl.correction.run import Run
from wl.data.audio import load_clip
from wl.data.dataset import Utterance
from wl.exporting.card import Exported, remarks
from wl.llm.corrector import LlmCorrector
from wl.models.adapters import trainable

STORED = Path(__file__).parent / "stored"
TEXT = "flights/fares"  # the tiny Whisper suppresses its slash


def with_random_weights(module):
    generator = torch.Generator().manual_seed(0)
    for weight in trainable(module).values():
        weight.data += 0.05 * torch.randn(weight.shape, generator=generator)


def write_run(folder, changes, languages=("de",), text=TEXT):
    """A stored run's records, with other models and settings. Returns its tuned Whisper, if it has one."""
    shutil.copytree(STORED / "format-2/run", folder)
    stored = Run.open(folder)
    config = stored.plan.config.updated({"decoder": {"tune_encoder": True, "padding_frames": 1500}} | changes)
    for name, values in (("run.json", {"config": config.model_dump()}), ("outcome.json", {"languages": languages})):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | values))
    if not config.decoder.enabled:
        return None
    tuned = TunedWhisper.load(config)
    with_random_weights(tuned.whisper.model)
    tuned.teach(tuned.whisper.tokens(text))
    tuned.save(folder / "decoder.safetensors")
    return tuned


@pytest.fixture(scope="module")
def tuned_run(tiny_whisper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "run"
    return folder, write_run(folder, {"audio.encoder": tiny_whisper})


@pytest.fixture(scope="module")
def clip(noise_manifest):
    return Utterance.of(wl.read_rows(noise_manifest)[0], "de")


def mel_of(clip):
    return transformers.WhisperFeatureExtractor()(clip.load_samples(), sampling_rate=16_000, return_tensors="pt")


def logprob(model, prompt, tokens, **inputs):
    key = "decoder_input_ids" if inputs else "input_ids"
    logits = model(**{key: torch.tensor([prompt + tokens[:-1]])}, **inputs).logits[0, len(prompt) - 1 :]
    return logits.log_softmax(-1)[range(len(tokens)), tokens].sum().item()


def as_its_readme_says(folder, name):
    """Runs the README's code up to the line that makes `name`."""
    code = re.search(rf"```python\n(.*?\n{name}\b[^\n]*)", (folder / "README.md").read_text(), re.DOTALL)[1]
    exec(code, variables := {"FOLDER": str(folder)})
    return variables[name.strip()]


@pytest.mark.parametrize(("form", "rank"), [("transformers", 4), ("transformers", 0), ("peft", 4)])
def test_an_exported_whisper_scores_as_in_wl_and_is_prompted_as_it_was_tuned(tiny_whisper, clip, tmp_path, form, rank):
    tuned = write_run(tmp_path / "run", {"audio.encoder": tiny_whisper, "decoder.lora_rank": rank})
    out = wl.export(tmp_path / "run", tmp_path / "out", format=form)
    model = as_its_readme_says(out, "model") if form == "peft" else as_its_readme_says(out, "recognise").model
    prompt, tokens = tuned.whisper.prompt("de"), tuned.whisper.tokens(TEXT)
    ((expected,),) = tuned.score(tuned.encoded([clip]), [[TEXT]])
    assert logprob(model, prompt, tokens, **mel_of(clip)) == pytest.approx(expected, abs=0.02)
    written = model.generate(**mel_of(clip), max_new_tokens=2, return_dict_in_generate=True).sequences
    assert written[0, :4].tolist() == prompt
    assert model.generation_config.suppress_tokens
    assert set(tokens).isdisjoint(model.generation_config.suppress_tokens)


def test_ctranslate2_has_the_tuned_weights_and_the_runs_language(tuned_run, clip, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    folder, tuned = tuned_run
    out = wl.export(folder, tmp_path / "out", format="ctranslate2")
    model = ctranslate2.models.Whisper(str(out), compute_type="float32")
    mel = ctranslate2.StorageView.from_array(mel_of(clip).input_features.numpy())
    expected = tuned.encoded([clip])[0].encoded[0]
    assert np.abs(np.array(model.encode(mel))[0] - expected.numpy()).mean() < 0.02
    assert json.loads((out / "config.json").read_text())["lang_ids"] == [tuned.whisper.languages["de"]]


def test_an_llm_with_lora_alone_scores_in_peft_as_in_wl(tiny_llm, tmp_path):
    llm_alone = {"llm": {"name": tiny_llm, "prompt_rows": 0}, "audio.enabled": False, "decoder.enabled": False}
    write_run(tmp_path / "run", llm_alone)
    plan = Run.open(tmp_path / "run").plan
    llm = LlmCorrector.load(plan.config, plan.style)
    with_random_weights(llm.model)
    llm.save(tmp_path / "run/llm.safetensors")
    model = AutoPeftModelForCausalLM.from_pretrained(wl.export(tmp_path / "run", tmp_path / "out", format="peft"))
    row = wl.Row("u", hypotheses=(wl.Hypothesis("fights"),))
    prompt, (tokens,) = llm.branches(row, [TEXT])
    assert logprob(model, prompt, tokens) == pytest.approx(llm.score([Utterance(row)], [[TEXT]])[0][0], abs=1e-3)
    with pytest.raises(wl.WlError, match="no tuned Whisper"):
        wl.export(tmp_path / "run", tmp_path / "other", format="transformers")
    assert not (tmp_path / "other").exists()


def test_a_run_with_no_plain_lora_is_refused_for_peft(tiny_whisper, tmp_path):
    write_run(tmp_path / "run", {"audio.encoder": tiny_whisper, "decoder.lora_rank": 0})
    with pytest.raises(wl.WlError, match=r"tuned in full.*only wl can run"):
        wl.export(tmp_path / "run", tmp_path / "out", format="peft")


def test_the_command_warns_of_a_frozen_encoder_and_finds_a_moved_one(tmp_path):
    stored = STORED / "format-1"
    arguments = [str(stored / "run"), "--format", "peft", "-o", str(tmp_path), "--encoder", str(stored / "whisper")]
    result = CliRunner().invoke(app, ["export", *arguments], catch_exceptions=False)
    for text in (result.stderr, (tmp_path / "README.md").read_text()):
        assert "its encoder was frozen" in text
        assert "The LLM is left out" in text


@pytest.mark.parametrize(
    ("wers", "said"),
    [
        ((30, 20, 15), "alone has WER 20.00 and the whole run 15.00. The second pass.* removes 25.0 % of its errors.$"),
        ((30, 0, 0), "adds nothing there.$"),
        ((10, 20, 10), "untrained system is better than the export, with 10.00"),
    ],
)
def test_it_says_what_the_second_pass_would_have_added(tuned_run, wers, said):
    run = Run.open(tuned_run[0])
    outcome = run.outcome.model_copy(
        update={"dev_wer": dict(zip(("first_pass", "decoder", "corrected"), wers, strict=True))}
    )
    first, *others = remarks(replace(run, outcome=outcome), Exported("peft", "decoder", "base", ""))
    assert re.search(said, first)
    assert "frozen" not in " ".join(others)


def test_only_an_unedited_export_is_replaced(tuned_run, tiny_whisper, tmp_path):
    run, out = tuned_run[0], tmp_path / "out"
    wl.export(run, out, format="transformers")
    (out / ".gitattributes").write_text("mine")
    wl.export(run, out, format="peft")
    assert [(out / name).exists() for name in ("model.safetensors", ".gitattributes")] == [False, True]
    (out / "README.md").write_text("my own words")
    before = {path: path.read_bytes() for path in out.iterdir()}
    refusals = {out: "README.md is not as wl wrote it", out / "README.md": "not a folder"}
    for target, message in (refusals | {run: "is the input", tiny_whisper: "is the input"}).items():
        with pytest.raises(wl.WlError, match=message):
            wl.export(run, target, format="peft")
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.pretrained
def test_faster_whisper_told_nothing_hears_the_runs_language_and_spares_its_symbols(tmp_path, monkeypatch):
    pytest.importorskip("faster_whisper")
    changes = {"audio.encoder": "openai/whisper-tiny", "decoder.lora_rank": 1}
    whisper = write_run(tmp_path / "run", changes, ["nl"], text := 'he said "no" - at 10:30').whisper
    out = wl.export(tmp_path / "run", tmp_path / "out", format="ctranslate2")
    spoken = load_clip(wl.read_rows(Path(wl.__file__).parent / "demo_corpus/test.jsonl")[0])
    write_audio(tmp_path / "speech.wav", spoken)
    monkeypatch.chdir(tmp_path)
    model, english = as_its_readme_says(out, "model"), as_its_readme_says(out, "    audio")
    assert np.allclose(english, spoken, atol=1e-3)
    _, details = model.transcribe(english)
    suppressed = set(details.transcription_options.suppress_tokens)
    assert details.language == "nl"
    assert suppressed.isdisjoint(whisper.tokens(text))
    assert whisper.tokenizer.token_to_id("(") in suppressed
    assert model.hf_tokenizer.encode(f" {text}", add_special_tokens=False).ids == whisper.tokens(text)[:-1]
