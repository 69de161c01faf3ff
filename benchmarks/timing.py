"""Running contenders one after another, each in a process of its own so that its peak memory is its own."""

import json
import multiprocessing
import resource
import sys
import time
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any, NamedTuple

import torch

from wl.runtime.allocator import keep_freed_memory


class Work(NamedTuple):
    run: Callable[[], str]  # returns a remark on the quality of its result
    units: int  # clips or rows that one run covers
    warm_up: Callable[[], object] | None = None  # by default, one whole run


class Timing(NamedTuple):
    rates: list[float]
    gigabytes: float
    remark: str


Contenders = Mapping[str, Callable[[], Work]]  # ours first; each loads what it needs, untimed


def compare(title: str, unit: str, contenders: Contenders, repeats: int, processes: Any = None) -> None:
    """Print a Markdown table. The range of a ratio pairs each side's best run with the other's worst."""
    print(f"\n### {title}\n\n| | {unit} a second | the first is faster by | peak GB | result |\n|---|---|---|---|---|")
    ours = None
    for name, prepare in contenders.items():
        with ProcessPoolExecutor(1, processes or multiprocessing.get_context("spawn")) as process:
            rates, gigabytes, remark = process.submit(_time, prepare, repeats).result()
        ratio = ""
        if ours:
            ratio = (
                f"{median(ours) / median(rates):.2f}x ({min(ours) / max(rates):.2f} to {max(ours) / min(rates):.2f})"
            )
        ours = ours or rates
        print(f"| {name} | {median(rates):,.2f} | {ratio} | {gigabytes:.1f} | {remark} |", flush=True)


def spread[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count`, evenly spaced, so that they are not all one speaker's."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def checksum(output: object) -> str:
    """Shows whether two contenders agree."""
    return f"checksum {zlib.crc32(json.dumps(output, sort_keys=True).encode()):08x}"


def seconds(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _time(prepare: Callable[[], Work], repeats: int) -> Timing:
    warnings.simplefilter("ignore")
    keep_freed_memory()  # as the `wl` command does; it helps the peers too
    work, remarks = prepare(), []
    seconds(work.warm_up or work.run)
    rates = [work.units / seconds(lambda: remarks.append(work.run())) for _ in range(repeats)]
    if torch.cuda.is_available() and torch.cuda.max_memory_allocated():
        return Timing(rates, torch.cuda.max_memory_allocated() / 1e9, remarks[-1])
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(rates, host / 1e9, remarks[-1])
