"""Which device and number format to use, and the kernels that suit them."""

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from wl.schema.settings import Precision

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@cache
def best_device() -> torch.device:
    if torch.cuda.is_available():
        local_rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", "0")))
        return torch.device("cuda", local_rank % torch.cuda.device_count())
    if torch.backends.mps.is_available():
        return torch.device("mps")
    # oneDNN keeps a kernel for each shape it meets. Ours seldom recur, so its usual 1,024 only fill the memory.
    for cache_size in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(cache_size, "64")
    if platform.libc_ver()[0] == "glibc":
        # glibc hands large tensors back to the kernel at once, and faulting them in again costs more than using them.
        for threshold in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, 2**30)
    return torch.device("cpu")


def number_format(precision: Precision) -> torch.dtype:
    """`auto` is bf16 only where the processor has it: emulated, it is slower than fp32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if best_device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = best_device().type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def batch_budget(bytes_each: float, on_cpu: int) -> int:
    """How many units of work go in a batch. A GPU wants all that fit; a CPU is fastest with what stays in cache."""
    if best_device().type != "cuda":
        return on_cpu
    # The card's size, not its free memory, so that a rerun forms the same batches.
    spare = torch.cuda.get_device_properties(best_device()).total_memory / 5
    return max(1, min(int(spare / bytes_each), 64 * on_cpu))


def fused_attention_is_slow(values: Tensor) -> bool:
    """torch's CPU kernel makes poor use of the bf16 instructions; plain products run at twice its rate or more."""
    return values.device.type == "cpu" and values.dtype == torch.bfloat16


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """Attention over [batch, heads, length, width] tensors, with `bias` added to the scores."""
    if not fused_attention_is_slow(values):
        return scaled_dot_product_attention(queries, keys, values, bias)
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
    return (scores if bias is None else scores.add_(bias)).softmax(-1) @ values


def recomputed(checkpointing: bool, layer: Callable[..., Any], *inputs: Any) -> Any:
    """With `checkpointing`, the backward pass runs `layer` again in place of keeping its activations."""
    return checkpoint(layer, *inputs, use_reentrant=False) if checkpointing else layer(*inputs)


def as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
