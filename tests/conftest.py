import json
import os

import numpy as np
import pytest
import torch
from sample_files import write_audio
from tiny_models import SENTENCES, write_llm, write_whisper

import wl
from wl.runtime import hardware
from wl.runtime.hub import cap_hub_timeout

torch.set_num_threads(1)
# Only test_device.py uses a GPU. The other tests, and the commands that they start, compare exact results.
if torch.cuda.is_available():
    torch.cuda.init()
os.environ["CUDA_VISIBLE_DEVICES"] = ""
hardware.best_device()
cap_hub_timeout()  # some tests load their peers with transformers itself


def pytest_collection_modifyitems(items):
    """The files with real models go first, so that no worker is left with a slow one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("pretrained")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    return write_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return write_whisper(tmp_path_factory.mktemp("encoder"), seed=1, mels=128)


@pytest.fixture(scope="session")
def tiny_llm(tmp_path_factory):
    return write_llm(tmp_path_factory.mktemp("llm"))


@pytest.fixture(scope="session")
def noise_manifest(tmp_path_factory):
    """Ten clips of noise, of different lengths, with made-up references."""
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    rows = []
    for number, text in enumerate(SENTENCES[:10]):
        write_audio(folder / f"{number}.wav", random.uniform(-0.3, 0.3, 6000 + 900 * number).astype(np.float32))
        rows.append({"id": f"00{number}", "audio": f"{number}.wav", "text": text, "speaker": f"s{number % 5}"})
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "manifest.jsonl"


@pytest.fixture(scope="session")
def tiny_nbest(tiny_whisper, tiny_encoder):
    hears_noise = {"language": "en", "guards": {"voice": None}}
    return {"asr": tiny_whisper, "encoder": tiny_encoder, "n": 3, "encoder_n": 2, "precision": "fp32", **hears_noise}


@pytest.fixture(scope="session")
def tiny_dataset(noise_manifest, tiny_nbest, tmp_path_factory):
    return wl.nbest(noise_manifest, tmp_path_factory.mktemp("dataset"), **tiny_nbest)


@pytest.fixture(scope="session")
def tiny_recipe(tiny_llm):
    schedule = {"epochs": 2, "batch_size": 4, "learning_rate": 0.01}
    return {
        "llm": {"name": tiny_llm, "lora_rank": 2, "prompt_rows": 2},
        "audio": {"enabled": True},
        "decoder": {**schedule, "beams": 2},
        "train": {**schedule, "precision": "fp32"},
    }


@pytest.fixture(scope="session")
def tiny_run(tiny_dataset, tiny_recipe, tmp_path_factory):
    return wl.train(tiny_dataset, tmp_path_factory.mktemp("run"), dev=tiny_dataset, overrides=tiny_recipe).folder
