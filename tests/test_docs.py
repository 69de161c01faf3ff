"""The guides' commands, run as written, and the reference against the product."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import yaml
from sample_files import write_audio
from typer.testing import CliRunner

import wl
from wl.asr.settings import NbestSettings
from wl.cli import app, demo
from wl.data.audio import load_clips
from wl.data.jsonl import write_rows
from wl.schema.config import Config, Schedule, presets

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.pretrained
@pytest.mark.parametrize("guide", ["own-audio", "long-recordings", "other-recognisers", "cluster"])
def test_a_guide_runs_as_written(guide, tmp_path):
    for split, count in (("train", 6), ("test", 2)):
        rows = wl.read_rows(ROOT / f"wl/demo_corpus/{split}.jsonl")[:count]
        write_rows(tmp_path / f"{split}.jsonl", rows)
        lists = (replace(row, hypotheses=(wl.Hypothesis(row.text.replace(" to ", " two ")),)) for row in rows)
        write_rows(tmp_path / f"{split}-lists.jsonl", lists)
    shutil.copy(rows[0].audio, tmp_path / "meeting.ogg")
    for name, part in (("recordings/monday", slice(0, 12)), ("new/friday", slice(12, 14))):
        spoken = wl.read_rows(ROOT / "wl/demo_corpus/train.jsonl")[part]
        samples = np.concatenate([np.pad(clip, 8_000) for clip in load_clips(spoken)])
        write_audio(tmp_path / f"{name}.mp3", samples, codec="mp3")
        (tmp_path / f"{name}.txt").write_text("\n".join(row.text for row in spoken))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["WL_WHISPER"] = "openai/whisper-tiny"  # the default would take ten times as long
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / f"docs/{guide}.md").read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=600)


@pytest.mark.pretrained
def test_the_demo_runs_all_four_stages(tmp_path, monkeypatch):
    for split, count in (("train", 8), ("dev", 5), ("test", 3)):
        write_rows(tmp_path / f"{split}.jsonl", wl.read_rows(demo.CORPUS / f"{split}.jsonl")[:count])
    monkeypatch.setattr(demo, "CORPUS", tmp_path)
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path / "demo")], catch_exceptions=False)
    assert result.exit_code == 0
    report = wl.evaluate(tmp_path / "demo/corrected.jsonl")
    assert report.systems.keys() >= {"first_pass", "decoder", "llm", "corrected"}
    assert f"{report.systems['corrected'].wer:.2f}" in result.stdout


def test_every_setting_is_documented_with_its_default():
    page = (ROOT / "docs/config.md").read_text()
    rows = re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|(?: `(.*?)` \|)?", page, re.MULTILINE)
    documented = {}
    for key, default, decoders in rows:
        if key in Schedule.model_fields:
            documented |= {f"train.{key}": default, f"decoder.{key}": decoders}
        else:
            documented[key] = default
    for settings in (Config(), NbestSettings()):
        for key in settings.dotted_keys():
            if key in documented:
                assert yaml.safe_load(documented.pop(key)) == reduce(
                    dict.get, key.split("."), settings.model_dump(mode="json")
                )
            else:
                assert f"`{key}`" in page
    assert not documented


def test_the_papers_page_names_every_preset():
    assert all(f"`{preset}`" in (ROOT / "docs/paper.md").read_text() for preset in presets())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
