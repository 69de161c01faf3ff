"""Whole commands, start-up included, as the corpus grows."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from wl.correction.run import Run
from wl.data.jsonl import write_rows
from wl.data.readers import read_rows


def measure(*arguments: object) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "wl", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def time_commands(manifest: Path, run: Path, sizes: list[int]) -> None:
    print(f"\n### Whole commands\n\n`wl --help`: {measure('--help')}\n")
    lists = Run.open(run).plan.nbest
    first_pass = [f"--{key}={getattr(lists, key)}" for key in ("asr", "encoder")] + ["--spell-numbers"]
    print("| clips | nbest | correct | evaluate | features on disk |\n|---|---|---|---|---|")
    for size in sizes:
        with TemporaryDirectory() as scratch:
            clips, data, out = (Path(scratch, name) for name in ("clips.jsonl", "data", "out.jsonl"))
            rows = islice(cycle(read_rows(manifest)), size)
            write_rows(clips, (replace(row, id=str(number)) for number, row in enumerate(rows)))
            times = [
                measure("nbest", clips, "-o", data, *first_pass),
                measure("correct", data, "--model", run, "-o", out),
                measure("evaluate", out),
            ]
            stored = sum(path.stat().st_size for path in data.rglob("*.safetensors"))
            print(f"| {size:,} | {' | '.join(times)} | {stored / size / 1e3:.0f} kB a clip |", flush=True)
