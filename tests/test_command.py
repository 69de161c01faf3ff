"""The command as a user meets it."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from typer.main import get_command
from typer.testing import CliRunner

import wl
from wl.cli import COMMANDS, app
from wl.cli.failures import explained
from wl.llm.model import AdaptedLlm
from wl.models import pretrained
from wl.runtime.batching import map_batched
from wl.schema.config import Config

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_parses(command):
    examples = re.findall(rf"^ +wl {command}\b(.*)", CliRunner().invoke(app, [command, "--help"]).stdout, re.MULTILINE)
    assert examples
    for example in examples:
        get_command(app).commands[command].make_context(command, shlex.split(example))


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("wl, wl.cli, wl.scoring.report", ["torch", "transformers"]),
        ("wl.training.recipe, wl.training.distillation, benchmarks.run", ["av", "datasets", "jiwer"]),
    ],
)
def test_imports_stay_light(modules, absent):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {modules}"
    subprocess.run([sys.executable, "-c", blocked], cwd=ROOT, check=True)


def test_the_root_scripts_are_the_commands_and_bad_input_is_one_line(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "a", "hypotheses": ["a"]}\n{"text": ')
    result = subprocess.run(
        [sys.executable, "evaluate.py", tmp_path / "rows.jsonl"], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert re.fullmatch(r"wl: .*rows\.jsonl.*line 2.*\n", result.stderr)
    assert "--dry-run" in subprocess.check_output([sys.executable, "train.py", "--help"], cwd=ROOT, text=True)


def test_running_out_of_memory_says_what_to_do():
    with pytest.raises(SystemExit, match=r"out of memory.*train\.checkpointing"), explained():
        torch.empty(2**50)


def test_a_batch_that_does_not_fit_is_halved():
    def work(items):
        if len(items) > 2:
            raise torch.OutOfMemoryError
        return [-item for item in items]

    assert map_batched(work, range(7), sizes=[3, 1, 2, 3, 1, 2, 3], budget=100) == [-item for item in range(7)]


def test_a_model_that_cannot_be_had_says_what_to_do(monkeypatch):
    def unreachable(*_, **__):
        raise LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(pretrained, "snapshot_download", unreachable)
    with pytest.raises(wl.WlError, match=r"someone/model is not a folder.*hf auth login"):
        pretrained.fetch("someone/model")


def test_a_cached_model_is_used_without_asking_the_hub(tiny_llm, monkeypatch):
    def cache_alone(*_, local_files_only=False, **__):
        assert local_files_only
        return tiny_llm

    monkeypatch.setattr(pretrained, "snapshot_download", cache_alone)
    assert pretrained.fetch("someone/model") == Path(tiny_llm)


def test_pickled_weights_are_never_loaded(tiny_llm, tmp_path):
    folder = shutil.copytree(tiny_llm, tmp_path / "llm")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(wl.WlError, match="no safetensors"):
        AdaptedLlm.load(Config().updated({"llm.name": str(folder)}), None)
