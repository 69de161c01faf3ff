"""The default recipe: what it tunes, what it is measured against, and where it steps back."""

import gc
import shutil
import weakref
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest
import torch
from tiny_models import SENTENCES

import wl
from wl.correction import pipeline
from wl.correction.domain import Domain, fit_clear_cost, gives_way
from wl.correction.selection import Choice
from wl.data.dataset import Dataset
from wl.data.jsonl import write_rows
from wl.data.tensors import read_notes, read_tensors, write_tensors
from wl.llm.model import AdaptedLlm
from wl.schema.config import Config
from wl.schema.style import Style
from wl.storage.files import read_record, write_record
from wl.training import planning
from wl.training.splits import Splits
from wl.training.tasks import WhisperTask

WHISPER_ALONE = {"llm.enabled": False, "train.precision": "fp32", "decoder.beams": 2}
NO_NOISE = {"augment": False, "masking": 0, "dropout": 0}
BY_HEART = {"decoder": {"epochs": 60, "patience": 60, "learning_rate": 0.01, **NO_NOISE}}


@pytest.fixture
def corpus(noise_manifest, tmp_path):
    return shutil.copytree(noise_manifest.parent, tmp_path / "corpus") / noise_manifest.name


def with_weights(run, folder, **weights):
    path = shutil.copytree(run, folder) / "outcome.json"
    write_record(path, read_record(path) | {"selection": {"weights": {"list": 0.0, **weights}}})
    (folder / "domain.json").unlink(missing_ok=True)
    return folder


@pytest.fixture(scope="module")
def signs(noise_manifest, tiny_nbest, tmp_path_factory):
    """A run that knows six clips by heart. Their references hold signs that its Whisper suppresses."""
    folder = tmp_path_factory.mktemp("signs")
    texts = ["120/80", "at 10:30", 'a "no"', "(to)", "c#", "你好"]
    write_rows(
        folder / "clips.jsonl", (replace(r, text=t) for r, t in zip(wl.read_rows(noise_manifest), texts, strict=False))
    )
    data = wl.nbest(folder / "clips.jsonl", folder / "data", **tiny_nbest)
    return wl.train(data, folder / "run", dev=data, overrides=WHISPER_ALONE | BY_HEART).folder, texts


def test_a_tuned_whisper_writes_every_character_that_it_was_taught_straight_from_a_manifest(signs, tmp_path):
    run, texts = signs
    rows = wl.read_rows(wl.correct(run.parent / "clips.jsonl", run, tmp_path / "out.jsonl"))
    assert [row.parts["decoder"] for row in rows] == texts
    assert [path.name for path in (tmp_path / ".out.jsonl.work").glob("[!.]*")] == ["job.json"]


def test_a_tuned_encoder_needs_the_audio_and_says_so(signs, tmp_path):
    data = shutil.copytree(signs[0].parent / "data", tmp_path / "data")
    write_rows(data / "nbest.jsonl", [replace(row, audio=tmp_path / "gone.wav") for row in wl.read_rows(data)])
    with pytest.raises(wl.WlError, match=r"needs the audio.*gone\.wav"):
        wl.correct(data, signs[0], tmp_path / "out.jsonl")


def test_stored_features_still_train_when_the_audio_is_gone(corpus, tiny_nbest, tmp_path, capsys):
    data = wl.nbest(corpus, tmp_path / "data", **tiny_nbest)
    shutil.rmtree(corpus.parent)
    run = wl.train(data, tmp_path / "run", dev=data, overrides=WHISPER_ALONE | {"decoder.epochs": 1})
    assert "encoder stays frozen" in capsys.readouterr().err
    assert all(".decoder.layers." in name for name in read_tensors(run.folder / "decoder.safetensors"))
    assert len(wl.read_rows(wl.correct(data, run.folder, tmp_path / "out.jsonl", all_parts=True))) == 10
    with pytest.raises(wl.WlError, match="tune_encoder needs the audio"):
        wl.train(data, tmp_path / "other", overrides={"decoder.tune_encoder": True})


def test_a_manifest_trains_with_the_default_whisper_and_a_dataset_keeps_its_own(
    corpus, tiny_whisper, tiny_encoder, tmp_path, monkeypatch
):
    monkeypatch.setenv("WL_WHISPER", tiny_whisper)
    run = wl.train(corpus, tmp_path / "run", overrides=WHISPER_ALONE | {"decoder.epochs": 1})
    assert (
        run.plan.nbest.asr
        == run.plan.config.audio.encoder
        == wl.transcribe(corpus.parent / "0.wav").asr
        == tiny_whisper
    )
    monkeypatch.setenv("WL_WHISPER", tiny_encoder)
    assert Dataset.open(wl.nbest(corpus, tmp_path / "run-data/train-1")).settings["asr"] == tiny_whisper
    assert wl.train(corpus, tmp_path / "run", overrides=WHISPER_ALONE | {"decoder.epochs": 1}).plan == run.plan


@pytest.mark.parametrize(("last", "spelled"), [("gate four", True), ("gate 4", False)])
def test_numbers_are_spelled_when_the_references_spell_them(noise_manifest, tiny_nbest, tmp_path, last, spelled):
    clip, texts = wl.read_rows(noise_manifest)[0], [*SENTENCES, *SENTENCES, last]
    write_rows(tmp_path / "clips.jsonl", (replace(clip, id=str(n), text=text) for n, text in enumerate(texts)))
    data = wl.nbest(tmp_path / "clips.jsonl", tmp_path / "data", **tiny_nbest | {"encoder": None})
    assert Dataset.open(data).settings["spell_numbers"] is spelled


def test_rows_held_out_as_dev_are_learned_in_the_end(noise_manifest, tiny_nbest, tmp_path, monkeypatch):
    rows = wl.read_rows(noise_manifest)
    write_rows(tmp_path / "clips.jsonl", (replace(rows[n % 10], id=str(n), speaker=None, text="to") for n in range(30)))
    data, learned, loss = wl.nbest(tmp_path / "clips.jsonl", tmp_path / "data", **tiny_nbest), set(), WhisperTask.loss
    monkeypatch.setattr(
        WhisperTask,
        "loss",
        lambda self, batch: learned.update(each.utterance.row.id for each in batch) or loss(self, batch),
    )
    run = wl.train(data, tmp_path / "run", overrides=WHISPER_ALONE | {"decoder.learning_rate": 0.01})
    assert len(learned) == 30
    assert read_notes(run.folder / "decoder.safetensors")["learned_dev"]


@pytest.mark.parametrize(("rows", "epochs", "batch_size"), [(49, 9, 4), (240, 4, 9), (5000, 4, 16)])
def test_a_small_set_gets_the_steps_that_it_needs(tiny_dataset, rows, epochs, batch_size):
    splits = Splits.open(tiny_dataset, tiny_dataset, seed=0)
    decoder = planning.resolve(Config(), replace(splits, train=splits.train[:1] * rows)).decoder
    assert (decoder.epochs, decoder.batch_size) == (epochs, batch_size)


def test_memory_settings_reach_the_whisper_and_do_not_change_what_it_learns(tiny_dataset, tmp_path, monkeypatch):
    batches, loss = [], WhisperTask.loss
    monkeypatch.setattr(WhisperTask, "loss", lambda self, rows: batches.append(len(rows)) or loss(self, rows))
    recipe = WHISPER_ALONE | {"decoder": {"epochs": 2, **NO_NOISE}}
    runs = [
        wl.train(tiny_dataset, tmp_path / name, dev=tiny_dataset, overrides=recipe | saving).folder
        for name, saving in [("usual", {}), ("lean", {"train.batch_tokens": 1, "train.checkpointing": True})]
    ]
    assert batches == [10, 10] + [1] * 20
    torch.testing.assert_close(*(read_tensors(run / "decoder.safetensors") for run in runs), atol=1e-4, rtol=0)


def test_a_run_that_learned_nothing_returns_the_best_untrained_system(tiny_dataset, tmp_path, capsys):
    data = shutil.copytree(tiny_dataset, tmp_path / "data")
    write_rows(
        data / "nbest.jsonl",
        [replace(r, encoder_hypotheses=(wl.Hypothesis(r.text, -1.0),)) for r in wl.read_rows(data)],
    )
    run = wl.train(data, tmp_path / "run", dev=data, overrides=WHISPER_ALONE | {"train.max_steps": 1})
    assert "this run returns untuned" in capsys.readouterr().err
    assert run.outcome.summary.endswith("The best untrained system has 0.00, and this run 0.00.")
    rows = wl.read_rows(wl.correct(data, run.folder, tmp_path / "out.jsonl"))
    assert [(row.corrected, row.source) for row in rows] == [(row.text, "encoder") for row in rows]
    with pytest.raises(wl.WlError, match="without encoder list"):
        wl.load(run.folder).correct(["flights"])


def test_parts_that_are_only_reported_change_no_choice(tiny_run, tiny_dataset, tmp_path):
    run = with_weights(tiny_run, tmp_path / "run", length=1.0, unchanged=0.5)
    plain, shown = (
        wl.read_rows(wl.correct(tiny_dataset, run, tmp_path / f"{a}.jsonl", all_parts=a)) for a in (False, True)
    )
    assert [replace(row, parts={}) for row in shown] == plain
    assert all(row.parts.keys() == {"decoder", "llm"} for row in shown)


def test_a_run_trained_on_another_recognisers_lists_does_not_take_whispers(
    noise_manifest, tiny_dataset, tiny_nbest, tmp_path
):
    data = wl.nbest(noise_manifest, tmp_path / "data", lists=tiny_dataset, **tiny_nbest)
    run = wl.train(data, tmp_path / "run", dev=data, overrides=WHISPER_ALONE | {"train.max_steps": 1}).folder
    with pytest.raises(wl.WlError, match="another recogniser's lists"):
        wl.Transcriber(run)
    with pytest.raises(wl.WlError, match="another recogniser's lists"):
        wl.correct(noise_manifest, run, tmp_path / "out.jsonl")


def test_output_from_other_weights_is_not_taken_for_this_runs(tiny_run, tiny_dataset, tmp_path):
    path = shutil.copytree(tiny_run, tmp_path / "run") / "decoder.safetensors"
    write_tensors(path, {name: -tensor for name, tensor in read_tensors(path).items()}, read_notes(path))
    wl.correct(tiny_dataset, tiny_run, tmp_path / "out.jsonl")
    with pytest.raises(wl.WlError, match="--overwrite"):
        wl.correct(tiny_dataset, path.parent, tmp_path / "out.jsonl")


def test_emptied_output_is_written_again_and_a_hopeless_name_is_refused(tiny_run, tiny_dataset, tmp_path):
    out = wl.correct(tiny_dataset, tiny_run, tmp_path / "out.jsonl")
    whole = out.read_text()
    out.write_text("")
    assert wl.correct(tiny_dataset, tiny_run, out).read_text() == whole
    for name, complaint in [(tmp_path, "is a folder"), (f"{tmp_path}/new/", "is a folder")]:
        with pytest.raises(wl.WlError, match=complaint):
            wl.correct(tiny_dataset, tiny_run, name)


def test_an_edited_dataset_survives_a_rerun(corpus, tiny_nbest, tmp_path):
    rows = wl.nbest(corpus, tmp_path / "data", **tiny_nbest) / "nbest.jsonl"
    rows.write_text(edited := rows.read_text().replace("boston", "paris"))
    wl.nbest(corpus, tmp_path / "data", **tiny_nbest)
    assert rows.read_text() == edited


def test_a_rerun_that_would_add_clips_to_an_edited_dataset_is_refused(corpus, tiny_nbest, tmp_path):
    hidden = (corpus.parent / "5.wav").rename(tmp_path / "5.wav")
    with pytest.raises(wl.WlError, match="1 left out"):
        wl.nbest(corpus, tmp_path / "data", **tiny_nbest)
    rows = tmp_path / "data/nbest.jsonl"
    rows.write_text(edited := rows.read_text().replace("boston", "paris"))
    hidden.rename(corpus.parent / "5.wav")
    with pytest.raises(wl.WlError, match="has been edited"):
        wl.nbest(corpus, tmp_path / "data", **tiny_nbest)
    assert rows.read_text() == edited


def test_a_long_list_is_scored_in_pieces_with_the_same_result(tiny_run, tiny_dataset, tmp_path, monkeypatch):
    corrector = wl.load(with_weights(tiny_run, tmp_path / "run", decoder=1.0))
    utterance = Dataset.open(tiny_dataset).utterances[0]
    utterance = replace(utterance, row=replace(utterance.row, hypotheses=tuple(map(wl.Hypothesis, SENTENCES))))
    (whole,) = corrector._pipeline.pools([utterance])
    monkeypatch.setattr(pipeline, "TEXTS_AT_ONCE", 4)
    (pieces,) = corrector._pipeline.pools([utterance])
    assert pieces.texts == whole.texts
    assert len(whole.texts) < len(SENTENCES), "only a shortlist goes on"
    assert pieces.scores["decoder"] == pytest.approx(whole.scores["decoder"], abs=1e-3)


def test_with_nothing_that_hears_a_candidate_that_omits_a_clause_is_dropped(tiny_run, tmp_path):
    corrector = wl.load(with_weights(tiny_run, tmp_path / "run", length=-1.0))  # it would take the shortest
    whole = "show me the fares from boston to denver on monday"
    assert corrector.correct([whole, "show me the fares", whole.replace(" the", "")]) == whole.replace(" the", "")


def test_a_bad_clip_in_a_manifest_costs_only_itself(corpus, tiny_whisper, signs, tmp_path, monkeypatch, capsys):
    (corpus.parent / "5.wav").write_bytes(b"not audio")
    with pytest.raises(wl.WlError, match="lacks the 1 clips"):
        wl.correct(corpus, signs[0], tmp_path / "out.jsonl")
    assert len(wl.read_rows(tmp_path / "out.jsonl")) == 9
    monkeypatch.setenv("WL_WHISPER", tiny_whisper)
    wl.train(corpus, tmp_path / "run", overrides=WHISPER_ALONE | {"train.max_steps": 1})
    assert capsys.readouterr().err.count("id 005") == 2


def test_other_audio_under_the_same_names_is_other_input(corpus, signs, tmp_path):
    wl.correct(corpus, signs[0], tmp_path / "out.jsonl")
    shutil.copy(corpus.parent / "1.wav", corpus.parent / "2.wav")
    with pytest.raises(wl.WlError, match="--overwrite"):
        wl.correct(corpus, signs[0], tmp_path / "out.jsonl")


def test_marks_inside_words_stay_only_where_the_references_have_them():
    heard = "The well-known X-ray is at example.com."
    assert Style.of(["a well-known site", "see example.com now"], [heard]).candidate(heard) == heard.lower()[:-1]
    sloppy = Style.of(["round trip"] * 9 + ["one-way"], ["Round-trip."] * 10)
    assert sloppy.candidate(heard) == "the well known x ray is at example com"


def test_a_row_is_outside_the_domain_when_its_words_are_strange_and_the_run_has_no_better():
    domain = Domain.of(SENTENCES, [text.replace("fares", "fairs") for text in SENTENCES])
    strange, familiar = "it was not until the mining boom", SENTENCES[0]

    def excludes(untrained, chosen, confidence, in_its_language=True):
        return domain.excludes(untrained, in_its_language, Choice(chosen, "decoder", confidence), (0.2, 0.8))

    assert excludes(strange, strange, 0.9)
    assert excludes(strange, familiar, 0.1)
    assert excludes(familiar, familiar, 0.1, in_its_language=False)
    assert not excludes(strange, familiar, 0.9)
    assert not excludes("show me fairs from boston to boise", familiar, 0.1)
    assert excludes("show me from here now", familiar, 0.1)
    assert not excludes("show me from here now", familiar, 0.5)


@pytest.mark.parametrize(
    ("chosen", "confidence", "logprob", "expected"),
    [
        ("the minding boom", 0.2, -0.5, True),
        ("the minding boom", 0.7, -0.5, False),
        ("the minding boom", 0.2, -2.0, False),
        ("the minding boom", 0.2, None, False),
        ("the minding boom", 0.2, 12.0, False),  # another recogniser's score, which is no log-probability
        ("the mining boom", 0.2, -0.5, False),
    ],
)
def test_an_unsure_choice_gives_way_to_other_words_that_were_heard_clearly(chosen, confidence, logprob, expected):
    untrained = wl.Hypothesis("The mining boom.", logprob)
    assert gives_way(Choice(chosen, "decoder", confidence), untrained, clear_cost=0.3) is expected


@pytest.mark.parametrize(("logprob", "expected"), [(-5.0, 0.3), (-1.0, 0.2), (-0.1, 0.0)])
def test_a_run_gives_way_only_as_far_as_dev_shows_no_harm(logprob, expected):
    jargon = "she takes metformin"
    untrained = wl.Hypothesis("She takes met foreman.", logprob)
    assert fit_clear_cost([Choice(jargon, "decoder", 0.3)], [untrained], [jargon]) == expected


@pytest.mark.pretrained
def test_a_trained_run_beats_its_untuned_whisper(tmp_path):
    corpus = Path(str(files("wl"))) / "demo_corpus"
    for split, count in (("train", 96), ("dev", 24), ("test", 30)):
        write_rows(tmp_path / f"{split}.jsonl", wl.read_rows(corpus / f"{split}.jsonl")[:count])
    tiny = "openai/whisper-tiny"
    lists = wl.nbest(tmp_path / "train.jsonl", tmp_path / "lists", asr=tiny, encoder=tiny, language="en", n=2)
    recipe = {"llm.enabled": False, "decoder.epochs": 3, "decoder.batch_size": 8, "decoder.beams": 4}
    run = wl.train(lists, tmp_path / "run", dev=tmp_path / "dev.jsonl", overrides=recipe).folder
    rows = wl.read_rows(wl.correct(tmp_path / "test.jsonl", run, tmp_path / "out.jsonl"))
    assert wl.evaluate(rows).werr["vs_best_untrained"] > 25


def test_each_model_is_freed_before_the_next_stage_loads_its_own(tiny_dataset, tiny_recipe, tmp_path, monkeypatch):
    """Two copies of a 7B model do not fit on one card, and the garbage collector comes when it likes."""
    loaded, alive_at_each_load = [], []
    load = AdaptedLlm.load

    def noted(*arguments):
        alive_at_each_load.append(sum(weights() is not None for weights in loaded))
        model = load(*arguments)
        loaded.append(weakref.ref(model.embeddings))
        return model

    monkeypatch.setattr(AdaptedLlm, "load", noted)
    gc.disable()
    try:
        wl.train(tiny_dataset, tmp_path, dev=tiny_dataset, overrides=tiny_recipe | {"train.max_steps": 1})
    finally:
        gc.enable()
    assert alive_at_each_load == [0, 0]


@pytest.mark.parametrize(
    ("changes", "listens"),
    [
        ({}, False),
        ({"audio.enabled": True}, True),
        ({"audio.every": 1}, True),
        ({"decoder.enabled": False}, True),
        ({"selection": False}, True),
        ({"llm.hypotheses": 0}, True),
        ({"llm.lora_rank": 0}, True),
        ({"decoder.enabled": False, "audio.enabled": False}, False),
    ],
)
def test_beside_a_tuned_whisper_the_llm_gets_an_audio_branch_only_if_asked(tiny_dataset, changes, listens):
    splits = Splits.open(tiny_dataset, tiny_dataset, seed=0)
    assert planning.resolve(Config().updated(changes), splits).audio.enabled is listens
