"""Which device and number format to use, and how much work suits them at a time."""

import os
import shutil
import warnings
from functools import cache
from typing import NamedTuple

import torch

from wl.runtime.progress import notify
from wl.schema.settings import Precision

HOST = torch.device("cpu")
NUMBER_FORMATS = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
USUAL_WEIGHT_BYTES = 16e9  # set aside where other models may share the card: a 7B model and a Whisper
STEPS_BETWEEN_WAITS = 8  # of decoding on an accelerator, which stands idle while the host reads its results


class Placement(NamedTuple):
    device: torch.device
    dtype: torch.dtype


def placement(precision: Precision) -> Placement:
    """Where a command's models go. It says so, once."""
    chosen = Placement(best_device(), number_format(precision))
    _announce(chosen)
    return chosen


@cache
def _announce(chosen: Placement) -> None:
    precision = next(name for name, dtype in NUMBER_FORMATS.items() if dtype == chosen.dtype)
    notify(f"Using {device_name()} in {precision}")


def device_name() -> str:
    if best_device().type == "cuda":
        return f"{torch.cuda.get_device_name(best_device())} ({device_bytes() / 1e9:.0f} GB)"
    threads = torch.get_num_threads()
    return "Apple's GPU" if best_device().type == "mps" else f"the CPU ({threads} thread{'s' * (threads > 1)})"


def best_device() -> torch.device:
    return _find_device()


@cache
def _find_device() -> torch.device:
    if torch.backends.mps.is_available():
        return torch.device("mps")
    with warnings.catch_warnings(action="ignore"):
        if gpu := _working_gpu():
            return gpu
    # oneDNN keeps a kernel for each shape it meets. Ours seldom recur, so its usual 1,024 only fill the memory.
    for cache_size in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(cache_size, "64")
    return HOST


def _working_gpu() -> torch.device | None:
    """Only running a kernel shows that this torch suits the driver and the card."""
    if not (torch.cuda.device_count() or shutil.which("nvidia-smi")):
        return None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    local_rank = int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", "0")))
    gpu = torch.device("cuda", local_rank % max(1, torch.cuda.device_count()))
    try:
        torch.ones(1, device=gpu).item()
    except (RuntimeError, AssertionError) as error:  # the CPU build asserts
        if is_out_of_memory(error):
            raise
        notify(
            f"This machine has an NVIDIA driver, but torch {torch.__version__} cannot use a GPU: "
            f"{str(error).splitlines()[0].rstrip('.')}. https://pytorch.org/get-started has a build for each driver."
        )
        return None
    return gpu


def number_format(precision: Precision) -> torch.dtype:
    """`auto` is bf16 only where the processor has it: emulated, it is slower than fp32. Older GPUs have fp16."""
    if precision != "auto":
        return NUMBER_FORMATS[precision]
    if best_device().type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    features = torch.cpu.get_capabilities() if best_device().type == "cpu" else {}
    return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32


def device_bytes() -> float:
    """The GPU memory that this process may use. Not what is free, so that a rerun forms the same batches."""
    share = torch.cuda.get_per_process_memory_fraction(best_device())
    return share * torch.cuda.get_device_properties(best_device()).total_memory


def batch_budget(bytes_each: float, on_cpu: int, weight_bytes: float = USUAL_WEIGHT_BYTES) -> int:
    """How many units of work go in a batch. A GPU wants all that fit; a CPU is fastest with what stays in cache."""
    if best_device().type != "cuda":
        return on_cpu
    spare = max(device_bytes() / 5, (device_bytes() - weight_bytes) / 2)
    return max(1, min(int(spare / bytes_each), 64 * on_cpu))


def fixed_size(size: int, device: torch.device) -> int:
    """An accelerator plans or compiles for each shape, so it gets only four sizes to an octave."""
    if device == HOST:
        return size
    step = 2 ** max(0, size.bit_length() - 3)
    return -(-size // step) * step


def is_out_of_memory(error: BaseException) -> bool:
    """Apple's GPU raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
