"""A device that is the CPU underneath, but keeps a GPU's rules: it refuses to mix with the host, and counts waits."""

from collections import Counter

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)
READS = {
    "item",
    "tolist",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "equal",
    "nonzero",
    "unique",
    "masked_select",
}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward"}
INDEXING = {"__getitem__", "__setitem__"}


def is_on_device(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_device", False)


def put_on_device(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_device = True
    return result


class StandIn(TorchFunctionMode):
    """`waits` counts, by operation, what would make a host wait for a GPU: reading from it, or a copy to it."""

    def __init__(self):
        super().__init__()
        self.waits = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        there = any(map(is_on_device, tensors))
        if name in ("to", "cpu"):
            return self._move(function, args, kwargs, there)
        if (target := kwargs.get("device")) is not None:
            arrives = target == DEVICE
            self.waits[name] += arrives and name in ("tensor", "as_tensor")
            return put_on_device(function(*args, **kwargs)) if arrives else function(*args, **kwargs)
        if not there:
            return function(*args, **kwargs)
        if function == Tensor.device.__get__:
            return DEVICE
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the device cannot become an array")
        if name in INDEXING:
            self._index(*args)
        elif name not in MAY_MIX and any(tensor.dim() and not is_on_device(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} mixes the host's tensors with the device's")
        self.waits[name] += name in READS
        result = function(*args, **kwargs)
        return result if name == "copy_" else put_on_device(result)

    def _move(self, function, args, kwargs, there):
        target = (
            torch.device("cpu") if function == Tensor.cpu else torch._C._nn._parse_to(*args[1:], **_plain(kwargs))[0]
        )
        arrives = there if target is None else target == DEVICE or is_on_device(args[1] if args[1:] else None)
        result = function(*args, **kwargs)
        if arrives != is_on_device(args[0]):
            self.waits["copy"] += 1
            result = result.clone()
        return put_on_device(result) if arrives else result

    def _index(self, tensor, index, value=None):
        if not is_on_device(tensor):
            raise RuntimeError("a tensor on the host is indexed or filled from the device")
        for part in index if isinstance(index, tuple) else (index,):
            is_mask = isinstance(part, Tensor) and part.dtype == torch.bool
            self.waits["index"] += is_mask or (isinstance(part, Tensor | list) and not is_on_device(part))


def _plain(options):
    return {key: value for key, value in options.items() if key != "copy"}
