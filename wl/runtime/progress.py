"""Progress and notices, on standard error."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LOG_EVERY_SECONDS = 30

Advance = Callable[[float], None]

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def notify(message: str) -> None:
    if os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) == "0":
        console.print(message)


@contextmanager
def progress(label: str, total: float, unit: str) -> Iterator[Advance]:
    """Yield `advance(amount)`. A terminal gets a bar; a log file gets a line now and then."""
    started = logged = time.monotonic()
    done = 0.0
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(label, total=total, status="")

    def advance(amount: float) -> None:
        nonlocal done, logged
        done += amount
        now = time.monotonic()
        rate = max(done, 1e-9) / max(now - started, 1e-9)
        left = timedelta(seconds=round(min(max(total - done, 0) / rate, 1e9)))
        status = f"{done:,.0f}/{total:,.0f} {unit}, {rate:,.1f}/s, {left} left"
        bar.update(task, completed=done, status=status)
        if not console.is_terminal and now - logged > LOG_EVERY_SECONDS:
            logged = now
            notify(f"{label}: {status}")

    with bar:
        yield advance
