"""Attention and its KV cache, for Whisper and the LLM alike. Tensors are [batch, heads, length, head width]."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

# Not cuDNN's, which takes tens of milliseconds to plan for each new shape.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

KeysValues = tuple[Tensor, Tensor]


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None, causal: bool = False) -> Tensor:
    """`bias` is added to the scores. Several heads of queries may share one of keys and values."""
    batch, heads, length, width = queries.shape
    groups = heads // keys.shape[1]
    # torch's CPU kernel makes poor use of the bf16 instructions; plain products run at twice its rate or more.
    by_products = values.device.type == "cpu" and values.dtype == torch.bfloat16
    if causal and not by_products:
        if groups > 1:
            keys, values = keys.repeat_interleave(groups, 1), values.repeat_interleave(groups, 1)
        with sdpa_kernel(KERNELS):
            return scaled_dot_product_attention(queries, keys, values, is_causal=True)
    if causal:
        bias = values.new_full((1, 1, length, length), -torch.inf).triu(1)
    if groups > 1:  # the heads that share keys go along the query axis
        queries = queries.reshape(batch, -1, groups * length, width)
        bias = None if bias is None else bias.repeat(1, 1, groups, 1)
    if by_products:
        scores = (queries * width**-0.5) @ keys.mT
        mixed = (scores if bias is None else scores.add_(bias)).softmax(-1) @ values
    else:
        with sdpa_kernel(KERNELS):
            mixed = scaled_dot_product_attention(queries, keys, values, bias)
    return mixed.reshape(batch, heads, length, width)


def as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def recomputed(checkpointing: bool, layer: Callable[..., Any], *inputs: Any) -> Any:
    """With `checkpointing`, the backward pass runs `layer` again in place of keeping its activations."""
    return checkpoint(layer, *inputs, use_reentrant=False) if checkpointing else layer(*inputs)


class KvCache:
    """Every layer's keys and values, in buffers that keep their shape, so that a step can be compiled or captured."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.layers: dict[int, KeysValues] = {}

    def store(self, layer: int, slots: Tensor, keys: Tensor, values: Tensor) -> KeysValues:
        """Write new tokens to their `slots` [batch or 1, new]. Returns the layer's whole buffers."""
        if layer not in self.layers:
            shape = (*keys.shape[:2], self.capacity, keys.shape[3])
            self.layers[layer] = values.new_zeros(shape), values.new_zeros(shape)
        all_keys, all_values = self.layers[layer]
        index = slots[:, None, :, None].expand_as(keys)
        return all_keys.scatter_(2, index, keys.to(values.dtype)), all_values.scatter_(2, index, values)

    def keep(self, rows: Tensor, slots: Tensor | None = None) -> None:
        """Keep these rows of the batch, and perhaps make the buffers anew from only their `slots` [rows, capacity]."""
        if slots is None:
            self._select(lambda buffer: buffer.index_select(0, rows))
            return
        heads = self.layers[0][0].shape[1]
        starts = (rows[:, None] * heads + torch.arange(heads, device=rows.device)) * self.capacity
        flat, self.capacity = starts[..., None] + slots[:, None], slots.shape[1]  # [rows, heads, capacity]
        self._select(lambda buffer: buffer.flatten(0, 2).index_select(0, flat.flatten()).unflatten(0, flat.shape))

    def _select(self, select: Callable[[Tensor], Tensor]) -> None:
        for layer, (keys, values) in self.layers.items():  # one at a time, so that memory does not double
            self.layers[layer] = select(keys), select(values)
