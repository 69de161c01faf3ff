"""RMS normalisation in one kernel, where the library's layer takes eight, in 32 bits."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm


def rms_normalised(states: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    with torch.autocast(states.device.type, enabled=False):  # the kernel itself sums in 32 bits
        return rms_norm(states, states.shape[-1:], weight, epsilon)


class FusedRmsNorm(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = original.weight, original.variance_epsilon

    def forward(self, states: Tensor) -> Tensor:
        return rms_normalised(states, self.weight, self.epsilon)


def fuse_norms(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if type(module).__name__.endswith("RMSNorm"):
            model.set_submodule(name, FusedRmsNorm(module))
