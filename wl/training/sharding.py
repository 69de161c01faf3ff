"""FSDP for the frozen LLM, and running dev rows over ranks whether or not it is sharded."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard

from wl.llm.model import AdaptedLlm
from wl.models.adapters import mixed_precision, trainable
from wl.runtime import ranks
from wl.runtime.hardware import best_device


def shard(model: AdaptedLlm) -> None:
    """Spread the frozen layers over the ranks, one at a time from host memory. The adapters stay whole on each.

    Lightning reduces their gradients by DDP. Its own FSDP strategy would refuse their mix of number formats.
    """
    mesh = init_device_mesh(best_device().type, (ranks.world_size(),))
    for layer in model.base.model.layers:
        adapters = set(trainable(layer.to(best_device())).values())
        fully_shard(layer, mesh=mesh, reshard_after_forward=True, ignored_params=adapters)
    model.to(best_device())


def map_over_ranks[Item, Result](
    work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item], module: nn.Module | None
) -> list[Result]:
    """Every item's result on every rank, each computed once. `work` may run `module`."""
    count = ranks.world_size()
    share = items[ranks.rank() :: count]
    is_sharded = module is not None and any(isinstance(part, FSDPModule) for part in module.modules())
    shares = ranks.gather(_in_lockstep(module, lambda: work(share)) if is_sharded else work(share))
    return [shares[index % count][index // count] for index in range(len(items))]


@torch.no_grad()
def _in_lockstep[Result](model: Any, work: Callable[[], Sequence[Result]]) -> Sequence[Result]:
    """Each pass of a sharded model needs all ranks, so those that finish first run idle passes until all have."""

    def announce(*_: object) -> None:
        ranks.gather(True)

    with model.register_forward_pre_hook(announce):
        results = work()
    token = torch.zeros(1, 1, dtype=torch.long, device=best_device())
    while any(ranks.gather(False)):
        with mixed_precision(model.embeddings):
            model(token, token, None, None)
    return results
