"""Sharing a job between the processes that torchrun or SLURM started."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import distributed

from wl.runtime.hardware import best_device

if TYPE_CHECKING:
    from lightning.fabric import Fabric


def world_size() -> int:
    """A batch script that has not called srun is one process, however many tasks it reserved."""
    return int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_STEP_NUM_TASKS", "1")))


def rank() -> int:
    return _joined().global_rank if world_size() > 1 else 0


def fabric(dtype: torch.dtype) -> Fabric:
    """Lightning's view of this process, to train in mixed precision with frozen weights of this `dtype`."""
    from lightning.fabric.plugins import MixedPrecision

    if world_size() > 1:
        _joined()
    mixed: dict[torch.dtype, Any] = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}
    return _launch([MixedPrecision(mixed[dtype], best_device().type)] if dtype in mixed else [])


@cache
def _joined() -> Fabric:
    joined = _launch([])
    # Lightning does this for NCCL only. Gloo's threads abort the process if they outlive the interpreter.
    atexit.register(_leave)
    return joined


def _leave() -> None:
    gc.collect()  # a model that was wrapped for DDP or FSDP keeps the group, and so its threads, alive
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _launch(plugins: list[Any]) -> Fabric:
    from lightning.fabric import Fabric  # slow to import, and a lone process needs it only to train
    from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
    from lightning.fabric.strategies import DDPStrategy

    if world_size() == 1:
        return Fabric(accelerator=best_device().type, devices=1, plugins=[LightningEnvironment(), *plugins])
    nodes = int(os.environ.get("GROUP_WORLD_SIZE", os.environ.get("SLURM_STEP_NUM_NODES", "1")))
    devices = world_size() // nodes
    # Left to guess, Lightning takes the tasks of an interactive SLURM job for lone processes.
    environment: Any = TorchElasticEnvironment()
    if "WORLD_SIZE" not in os.environ:
        os.environ["SLURM_NTASKS_PER_NODE"] = str(devices)
        environment = SLURMEnvironment(auto_requeue=False)
    strategy = DDPStrategy(
        cluster_environment=environment,
        timeout=timedelta(days=1),  # ranks may wait for each other for as long as their shares of a corpus differ
        init_sync=False,  # all start from one seed, and the frozen weights are large, or sharded
        broadcast_buffers=False,
    )
    launched = Fabric(
        accelerator=best_device().type, strategy=strategy, devices=devices, num_nodes=nodes, plugins=plugins
    )
    launched.launch()
    return launched


def gather[Value](value: Value) -> list[Value]:
    """Every rank's `value`, in rank order. It waits for all of them."""
    if world_size() == 1:
        return [value]
    _joined()
    values = [value] * world_size()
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
