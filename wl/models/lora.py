"""peft's LoRA layer, with fewer passes over the activations."""

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import Linear, LoraLayer
from torch import Tensor, nn
from torch.nn.functional import linear

ADAPTER, SCALE = "default", 2


class LeanLinear(Linear):
    def forward(self, states: Tensor) -> Tensor:
        """The second product adds itself to the output, where peft would store it, scale it and then add it."""
        if self.merged or self.disable_adapters:
            return self.base_layer(states)
        rows = states.flatten(0, -2)  # so that the output is no view, which autograd would copy
        output, narrow = self.base_layer(rows), linear(rows, self.lora_A[ADAPTER].weight)
        output.addmm_(narrow, self.lora_B[ADAPTER].weight.to(output.dtype).T, alpha=SCALE)
        return output.unflatten(0, states.shape[:-1])


def lora_config(rank: int, targets: str | list[str]) -> LoraConfig:
    return LoraConfig(r=rank, lora_alpha=SCALE * rank, target_modules=targets)


def inject_lora(model: nn.Module, rank: int, targets: str) -> None:
    inject_adapter_in_model(lora_config(rank, targets), model, ADAPTER)
    for module in model.modules():
        if type(module) is Linear:  # a quantised layer has a class of its own
            module.__class__ = LeanLinear
        elif isinstance(module, LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast would only cast it back
