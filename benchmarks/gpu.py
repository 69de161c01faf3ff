"""python -m benchmarks.gpu

Runs the accelerator's tests on this machine's GPU, then prints every GPU figure. The models have random weights at
real shapes, so it needs no download. It needs the `dev` extra and, for the peers at 7B, a card of 80 GB.
"""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import random_turbo as turbo
from benchmarks import seven_billion as llama
from benchmarks.timing import compare
from wl.runtime.hardware import best_device, device_name

REPEATS, SMALL_CARD = 3, 24  # gigabytes


def main() -> None:
    if best_device().type != "cuda":
        sys.exit("This needs an NVIDIA GPU. `python -m benchmarks.run` has the figures for a CPU.")
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    print(f"{device_name()}, torch {torch.__version__}", flush=True)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", Path(__file__).parents[1] / "tests/test_device.py"])
    print_figures()
    sys.exit(tests.returncode)


def print_figures() -> None:
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # a library that looks for the GPU in another way spoils forking
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["benchmarks.gpu"])  # each contender's process starts with the libraries loaded
    table = partial(compare, repeats=REPEATS, processes=processes)
    with TemporaryDirectory() as checkpoint:
        with ProcessPoolExecutor(1, processes) as process:
            process.submit(turbo.write_checkpoint, Path(checkpoint)).result()
        nbest = {"wl": turbo.nbest_with_wl, "transformers": turbo.nbest_with_transformers}
        table("15-best, turbo, 6 s clips", "clips", {name: partial(f, checkpoint, 512) for name, f in nbest.items()})
        tuning = {"wl": turbo.tune_with_wl, "peft": turbo.tune_with_peft}
        table("Tuning turbo, 6 s clips", "clips", {name: partial(f, checkpoint, 128) for name, f in tuning.items()})
    for title, ours, peer_name, peer, rows in (
        ("Training at 7B", llama.train_with_wl, "peft", llama.train_with_peft, 128),
        ("Correcting at 7B", llama.correct_with_wl, "generate", llama.correct_with_generate, 256),
    ):
        contenders = {
            "wl-m-no-audio": partial(ours, rows, audio=False),
            "wl-m": partial(ours, rows, audio=True),
            f"wl-m in {SMALL_CARD} GB": partial(ours, rows, audio=True, card_gigabytes=SMALL_CARD),
            peer_name: partial(peer, rows),
        }
        table(title, "rows", contenders)


if __name__ == "__main__":
    main()
