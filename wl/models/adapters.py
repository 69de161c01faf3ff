"""What is trained in a frozen model: adding LoRA, and saving and loading only those weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wl.data.tensors import read_notes, read_tensors, write_tensors
from wl.schema.errors import WlError


def add_lora(model: Any, rank: int, targets: str) -> None:
    """Add LoRA to the linear layers whose full names match `targets`, and freeze the rest."""
    from wl.models.lora import inject_lora  # peft is slow to import

    inject_lora(model, rank, targets)


def lora_layers(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if hasattr(module, "lora_A")]


def merge_lora(model: nn.Module) -> None:
    """Fold LoRA into the base weights: faster, but the plain model is gone."""
    for layer in lora_layers(model):
        layer.merge()


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


def mixed_precision(weight: Tensor) -> torch.autocast:
    """Compute in the format of this frozen `weight`, whatever the format of the trained ones."""
    return torch.autocast(weight.device.type, weight.dtype, enabled=weight.dtype != torch.float32)


def save_adapter(path: Path, module: nn.Module, base: str, fingerprint: str, **notes: Any) -> None:
    write_tensors(path, trainable(module), {"base": base, "fingerprint": fingerprint, **notes})


def load_adapter(path: Path, module: nn.Module, base: str, fingerprint: str) -> dict[str, Any]:
    """Returns the notes that it was saved with."""
    notes = read_notes(path)
    if notes["fingerprint"] != fingerprint:
        raise WlError(
            f"{path} was trained on {notes['base']} (weights {notes['fingerprint']}), "
            f"not on {base} (weights {fingerprint})"
        )
    assign(trainable(module), read_tensors(path), path)
    return notes


@torch.no_grad()
def average_with(path: Path, module: nn.Module) -> None:
    """Move the trained weights halfway back to those that they started from."""
    start = read_tensors(path)
    for name, weight in trainable(module).items():
        weight.lerp_(start[name].to(weight), 0.5)


@torch.no_grad()
def assign(weights: Mapping[str, Tensor], values: Mapping[str, Tensor], origin: object) -> None:
    for name in sorted(weights.keys() ^ values.keys()):
        raise WlError(f"{origin}: tensor {name} is {'missing' if name in weights else 'not part of this model'}")
    for name, weight in weights.items():
        if values[name].shape != weight.shape:
            raise WlError(f"{origin}: tensor {name} has shape {list(values[name].shape)}, not {list(weight.shape)}")
        weight.copy_(values[name])
