"""Sharing a job between the processes that torchrun or SLURM started."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from torch import distributed

from wl.runtime.hardware import best_device

if TYPE_CHECKING:
    from lightning.fabric import Fabric

Value = TypeVar("Value")


def world_size() -> int:
    """A batch script that has not called srun is one process, however many tasks it reserved."""
    return int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_STEP_NUM_TASKS", "1")))


def rank() -> int:
    return fabric().global_rank if world_size() > 1 else 0


@cache
def fabric() -> "Fabric":
    """Lightning's view of this process, joined to the others if there are any."""
    from lightning.fabric import Fabric  # slow to import, and a lone process needs it only to train
    from lightning.fabric.plugins.environments import (
        ClusterEnvironment,
        LightningEnvironment,
        SLURMEnvironment,
        TorchElasticEnvironment,
    )
    from lightning.fabric.strategies import DDPStrategy

    if world_size() == 1:
        return Fabric(accelerator=best_device().type, devices=1, plugins=[LightningEnvironment()])
    nodes = int(os.environ.get("GROUP_WORLD_SIZE", os.environ.get("SLURM_STEP_NUM_NODES", "1")))
    devices = world_size() // nodes
    # Left to guess, Lightning takes the tasks of an interactive SLURM job for lone processes.
    environment: ClusterEnvironment = TorchElasticEnvironment()
    if "WORLD_SIZE" not in os.environ:
        os.environ["SLURM_NTASKS_PER_NODE"] = str(devices)
        environment = SLURMEnvironment(auto_requeue=False)
    # Ranks may wait for each other for as long as their shares of a corpus differ.
    strategy = DDPStrategy(cluster_environment=environment, timeout=timedelta(days=1))
    joined = Fabric(accelerator=best_device().type, strategy=strategy, devices=devices, num_nodes=nodes)
    joined.launch()
    # Lightning does this for NCCL only. Gloo's threads abort the process if they outlive the interpreter.
    atexit.register(distributed.destroy_process_group)
    return joined


def gather(value: Value) -> list[Value]:
    """Every rank's `value`, in rank order. It waits for all of them."""
    if world_size() == 1:
        return [value]
    values = [value] * fabric().world_size
    distributed.all_gather_object(values, value)
    return values


@contextmanager
def first_rank_first() -> Iterator[None]:
    """The other ranks enter once the first has left."""
    if rank():
        gather(None)
    try:
        yield
    finally:
        if not rank():
            gather(None)
