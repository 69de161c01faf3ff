import json
import os
import shutil
import signal

import pytest
import torch
import yaml
from tiny_models import write_whisper
from typer.testing import CliRunner

import wl
from wl.cli import app
from wl.data.dataset import Utterance
from wl.data.tensors import read_tensors
from wl.schema.config import load_config, presets
from wl.scoring.normalize import basic
from wl.training.loop import Trainer
from wl.training.splits import Splits, split_off_dev
from wl.training.steps import Steps


@pytest.fixture
def train(tiny_dataset, tiny_recipe, tmp_path):
    def run(name, preset=None, **changes):
        return wl.train(tiny_dataset, tmp_path / name, dev=tiny_dataset, preset=preset, overrides=tiny_recipe | changes)

    return run


def assert_same_weights(one, other, part, tolerance=0.0):
    weights = (read_tensors(folder / f"{part}.safetensors") for folder in (one, other))
    torch.testing.assert_close(*weights, atol=tolerance, rtol=0)


def test_a_run_holds_what_was_trained_its_logs_and_a_card(tiny_run, tiny_llm):
    names = read_tensors(tiny_run / "llm.safetensors")
    assert all("lora_" in name or name.startswith(("fusion.prompts", "fusion.audio")) for name in names)
    assert all(names[name].abs().sum() > 0 for name in names if "gate" in name or "lora_B" in name), "all have moved"
    tuned = {
        name: weight for name, weight in read_tensors(tiny_run / "decoder.safetensors").items() if "lora_B" in name
    }
    assert {name.split(".")[1] for name, weight in tuned.items() if weight.any()} == {"encoder", "decoder"}
    assert "dev_wer" in (tiny_run / "logs/llm/version_0/metrics.csv").read_text()
    assert list((tiny_run / "logs/llm/version_0").glob("events.out.tfevents.*"))
    assert tiny_llm in (tiny_run / "README.md").read_text()
    assert load_config(tiny_run / "config.yaml").llm.name == tiny_llm


@pytest.mark.parametrize(("stage", "step"), [("decoder", 2), ("llm", 2), ("llm", 3), ("llm", 6)])
def test_sigterm_saves_and_a_rerun_ends_with_the_same_weights(train, tiny_run, tmp_path, monkeypatch, stage, step):
    real_step, taken = Trainer.step, []

    def step_then_terminate(self):
        loss = real_step(self)
        taken.append((self.task.name, self.state.progress.step))
        if taken[-1] == (stage, step):
            os.kill(os.getpid(), signal.SIGTERM)
        return loss

    monkeypatch.setattr(Trainer, "step", step_then_terminate)
    with pytest.raises(wl.WlError, match=f"saved at step {step}"):
        train("run")
    assert not any("embed" in name for name in read_tensors(tmp_path / f"run/{stage}.checkpoint.safetensors"))
    with pytest.raises(wl.WlError, match="unfinished"):
        wl.load(tmp_path / "run")
    resumed = train("run").folder
    assert len(taken) == len(set(taken)) == 12
    assert_same_weights(resumed, tiny_run, "decoder")
    assert_same_weights(resumed, tiny_run, "llm")


@pytest.mark.parametrize("saving", [{"train.batch_tokens": 1}, {"train.checkpointing": True}])
def test_saving_memory_does_not_change_the_result(train, tiny_run, saving):
    assert_same_weights(train("run", **saving).folder, tiny_run, "llm", tolerance=2e-3)


def test_training_stops_early_and_keeps_the_best_epoch(train, monkeypatch):
    wers, snapshots = iter([30, 10, 20, 15]), []

    def scripted(self, dev):
        snapshots.append({name: weight.detach().clone() for name, weight in self.state.weights.items()})
        return next(wers)

    monkeypatch.setattr(Trainer, "_dev_wer", scripted)
    run = train("run", "wl-m", **{"train.epochs": 9, "train.patience": 2})
    assert (len(snapshots), run.outcome.dev_wer["llm"]) == (4, 10)
    torch.testing.assert_close(read_tensors(run.folder / "llm.safetensors"), snapshots[1], atol=0, rtol=0)


@pytest.mark.parametrize("preset", presets())
def test_every_preset_trains_and_corrects(train, tiny_dataset, tiny_llm, tmp_path, preset):
    run = train("run", preset, llm={"name": tiny_llm}, **{"train.max_steps": 1})
    rows = wl.read_rows(wl.correct(tiny_dataset, run.folder, tmp_path / "out.jsonl"))
    assert len(rows) == 10
    for row in rows:
        fell_back = basic(row.corrected) == basic(row.first_pass) and row.confidence == 0
        assert (row.source, row.parts) == ("fallback" if fell_back else "llm", {"llm": row.corrected})


def test_a_four_bit_base_trains(train):
    pytest.importorskip("bitsandbytes")
    run = train("run", **{"llm.four_bit": True, "decoder.enabled": False, "train.max_steps": 2})
    weights = read_tensors(run.folder / "llm.safetensors")
    assert all(weight.abs().sum() > 0 for name, weight in weights.items() if "lora_B" in name)


def test_a_rerun_with_other_settings_is_refused(tiny_run, tiny_dataset, tiny_recipe):
    with pytest.raises(wl.WlError, match=r"config\.train\.seed was 0, is now 1"):
        wl.train(tiny_dataset, tiny_run, dev=tiny_dataset, overrides=tiny_recipe | {"train.seed": 1})


def test_features_from_two_encoders_do_not_mix(noise_manifest, tiny_nbest, tiny_dataset, tmp_path):
    other = write_whisper(tmp_path / "other", seed=7)
    dev = wl.nbest(noise_manifest, tmp_path / "dev", **tiny_nbest | {"encoder": other})
    with pytest.raises(wl.WlError, match=f"{other}.*{tiny_nbest['encoder']}"):
        wl.train(tiny_dataset, tmp_path / "run", dev=dev)


def test_rows_in_both_train_and_dev_are_reported(train, capsys):
    train("run", "wl-m", **{"train.max_steps": 1})
    assert "10 dev rows are also in train" in capsys.readouterr().err


@pytest.mark.parametrize(("speakers", "unit"), [(20, "speaker"), (1, "text")])
def test_dev_shares_no_speaker_or_else_no_sentence_with_train(speakers, unit):
    rows = [Utterance(wl.Row(str(n), speaker=f"s{n % speakers}", text=f"t{n % 97}")) for n in range(400)]
    train, dev = split_off_dev(rows, seed=0)
    assert len(train) + len(dev) == 400
    assert 80 <= len(dev) <= 120
    assert not {getattr(each.row, unit) for each in train} & {getattr(each.row, unit) for each in dev}


def test_each_epoch_has_every_row_once_in_a_new_order_grouped_by_length():
    steps = Steps(sizes=list(range(103)), batch_size=8, seed=0)
    first, second = ([steps.batch(epoch * 13 + step) for step in range(13)] for epoch in (0, 1))
    assert sorted(row for batch in first for row in batch) == list(range(103))
    assert first != second
    assert max(max(batch) - min(batch) for batch in first) < 8


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("train:\n  learnig_rate: 1", "unknown key train.learnig_rate; did you mean train.learning_rate"),
        ("train.epochs: -1", "train.epochs"),
        ("- a list", "key: value"),
        ("", "key: value"),
        ("a: [", "line 1"),
        ("llm: !!python/object/apply:os.getcwd []", "python/object"),
        ("extends: mine.yaml", "extends itself"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(tmp_path, content, complaint):
    (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(wl.WlError, match=f"mine.yaml.*{complaint}"):
        load_config(tmp_path / "mine.yaml")


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "mine.yaml").write_bytes("\ufeffextends: wl-m\r\n\r\naudio:\r\n  reduction: 32\r\n".encode())
    assert load_config(tmp_path / "mine.yaml") == load_config("wl-s")


def test_a_dry_run_needs_no_weights(tiny_llm, tiny_dataset, tmp_path):
    shapes = shutil.copytree(tiny_llm, tmp_path / "llm", ignore=shutil.ignore_patterns("*.safetensors"))
    arguments = ["train", "--train", str(tiny_dataset), f"llm.name={shapes}", "train.learning_rate=5e-4", "--dry-run"]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert yaml.safe_load(printed)["train"]["learning_rate"] == 5e-4
    assert "# llm: " in printed
    assert json.loads((tiny_dataset / "dataset.json").read_text())["settings"]["encoder"] in printed


def test_memory_settings_may_change_on_a_rerun(tiny_run, tiny_dataset, tiny_recipe):
    smaller = tiny_recipe | {"train.batch_tokens": 64, "train.checkpointing": True}
    assert wl.train(tiny_dataset, tiny_run, dev=tiny_dataset, overrides=smaller).folder == tiny_run


def test_a_wrong_base_model_is_refused_before_any_training(train, noise_manifest, tiny_nbest, tiny_recipe, tmp_path):
    with pytest.raises(wl.WlError, match="is a whisper model"):
        train("run", llm={"name": tiny_nbest["asr"]})
    data = wl.nbest(noise_manifest, tmp_path / "data", **tiny_nbest | {"encoder": write_whisper(tmp_path / "encoder")})
    write_whisper(tmp_path / "encoder", seed=9)
    with pytest.raises(wl.WlError, match="has features from"):
        wl.train(data, tmp_path / "run", overrides=tiny_recipe)
    assert not (tmp_path / "run").exists()


def test_held_out_clips_do_not_return_through_a_second_set(tiny_dataset):
    splits = Splits.open([tiny_dataset, tiny_dataset], None, seed=0)
    assert len(splits.train) == 2 * (10 - len(splits.dev))
