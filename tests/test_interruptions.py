"""Real processes, killed at random moments or starved of disk: the rerun must end as an unbroken run does."""

import multiprocessing
import random
import resource
import signal
import time

import pytest
import torch
from tiny_models import SENTENCES

import wl
from wl.storage import chunks

KILLS, KILLS_A_JOB = 20, 5
RESULTS = {
    "nbest": ["nbest.jsonl", "chunks/*"],
    "train": ["*.safetensors", "outcome.json"],
    "correct": ["out.jsonl"],
    "synth": ["manifest.jsonl", "audio/*"],
}

# Each job forks from a process that has done the slow imports, so the kills land in the work.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["wl.training.recipe", "wl.correction.job", "wl.asr.generation", "peft", "bitsandbytes", "pytest"]
)


def work(started, command, arguments, options, file_bytes):
    torch.set_num_threads(1)
    chunks.CHUNK_ROWS = 2
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    started.set()
    getattr(wl, command)(*arguments, **options)


@pytest.fixture(params=["nbest", "train", "correct", pytest.param("synth", marks=pytest.mark.pretrained)])
def job(request, noise_manifest, tiny_nbest, tiny_dataset, tiny_recipe, tiny_run):
    command = request.param

    def run(folder, kill_after=None, file_bytes=None):
        """The exit code, the seconds taken and the result files."""
        arguments, options = {
            "nbest": ((noise_manifest, folder), tiny_nbest),
            "train": ((tiny_dataset, folder), {"dev": tiny_dataset, "overrides": tiny_recipe}),
            "correct": ((tiny_dataset, tiny_run, folder / "out.jsonl"), {"all_parts": True}),
            "synth": ((SENTENCES[:6], folder), {"voices": ["en_US-ljspeech-medium"]}),
        }[command]
        process = processes.Process(
            target=work, args=(started := processes.Event(), command, arguments, options, file_bytes)
        )
        process.start()
        assert started.wait(300)
        began = time.monotonic()
        process.join(kill_after)
        process.kill()
        process.join()
        files = {path.name: path.read_bytes() for pattern in RESULTS[command] for path in folder.glob(pattern)}
        return (
            process.exitcode,
            time.monotonic() - began,
            {name: data for name, data in files.items() if name[0] != "."},
        )

    return run


def test_reruns_after_kills_and_failed_writes_end_the_same(job, tmp_path):
    job(tmp_path / "warm")
    status, seconds, expected = job(tmp_path / "unbroken")
    assert status == 0
    assert expected

    chance, killed = random.Random(0), 0
    for trial in range(5 * KILLS):  # a job that ends before its moment has not been killed
        folder = tmp_path / f"killed{trial}"
        for rerun in range(min(KILLS_A_JOB, KILLS - killed)):
            status, _, partial = job(folder, kill_after=chance.uniform(0, seconds / (rerun + 1)))  # less is left
            assert all(data == expected[name] for name, data in partial.items() if name in expected)
            if status != -signal.SIGKILL:
                assert status == 0
                break
            killed += 1
        assert job(folder)[::2] == (0, expected)
        if killed == KILLS:
            break
    assert killed == KILLS

    largest = max(map(len, expected.values()))
    for file_bytes in (20, largest // 3, largest - 1):
        assert job(tmp_path / "full", file_bytes=file_bytes)[0] != 0
    assert job(tmp_path / "full")[::2] == (0, expected)
