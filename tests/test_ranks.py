"""Two real processes against one."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

import wl
from wl.data.tensors import read_tensors
from wl.storage import chunks

JOB = """
import sys, yaml, wl, wl.storage.chunks
wl.storage.chunks.CHUNK_ROWS = 4
manifest, nbest, recipe, run = yaml.safe_load(sys.argv[1])
data = wl.nbest(manifest, "data", **nbest)
for strategy in ("ddp", "fsdp"):
    # Batches of 3 leave the ranks unequal shares, and one with nothing at the end of each epoch.
    wl.train(data, strategy, dev=data, overrides=recipe | {"train.strategy": strategy})
wl.correct(data, run, "out.jsonl", all_parts=True)
"""


@pytest.fixture(scope="module")
def jobs(noise_manifest, tiny_nbest, tiny_recipe, tiny_run, tmp_path_factory):
    one, two = tmp_path_factory.mktemp("one"), tmp_path_factory.mktemp("two")
    recipe = tiny_recipe | {"train.batch_size": 3, "decoder.batch_size": 3, "train.batch_tokens": 1}
    recipe |= {"decoder.augment": False, "decoder.masking": 0, "decoder.dropout": 0}  # each rank draws its own noise
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_ROWS", 4)
        data = wl.nbest(noise_manifest, one / "data", **tiny_nbest)
        wl.train(data, one / "run", dev=data, overrides=recipe)
        wl.correct(data, tiny_run, one / "out.jsonl", all_parts=True)
    (two / "job.py").write_text(JOB)
    arguments = yaml.safe_dump([str(noise_manifest), tiny_nbest, recipe, str(tiny_run)])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*torchrun, "--nproc-per-node=2", "job.py", arguments], cwd=two, check=True, timeout=600)
    return one, two


@pytest.mark.parametrize("name", ["data/nbest.jsonl", "out.jsonl"])
def test_two_ranks_write_the_same_rows(jobs, name):
    one, two = (Path(folder, name).read_text() for folder in jobs)
    assert one == two


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_ranks_train_the_same_weights_and_count_each_dev_row_once(jobs, strategy):
    runs = jobs[0] / "run", jobs[1] / strategy
    for part in ("decoder", "llm"):
        torch.testing.assert_close(*(read_tensors(run / f"{part}.safetensors") for run in runs), atol=2e-3, rtol=0)
    one, two = (wl.load(run).run.outcome.dev_wer for run in runs)
    assert one == two


def test_slurm_tasks_on_two_nodes_find_each_other():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    job = {"JOB_NAME": "interactive", "NODELIST": "127.0.0.1", "NTASKS": 2, "STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 2}
    tasks = [
        subprocess.Popen(
            [sys.executable, "-c", "from wl.runtime import ranks; assert ranks.gather(ranks.rank()) == [0, 1]"],
            env=os.environ
            | {"MASTER_PORT": str(port)}
            | {
                f"SLURM_{key}": str(value)
                for key, value in (job | {"PROCID": rank, "NODEID": rank, "LOCALID": 0}).items()
            },
        )
        for rank in range(2)
    ]
    try:
        assert [task.wait(120) for task in tasks] == [0, 0]
    finally:
        for task in tasks:
            task.kill()
