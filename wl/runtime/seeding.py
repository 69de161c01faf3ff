"""Seeding and drawing random numbers without disturbing the program that called us."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from wl.runtime.hardware import best_device


@contextmanager
def own_random_state() -> Iterator[None]:
    device = best_device()
    with torch.random.fork_rng([device.index] if device.type == "cuda" else []):
        yield
