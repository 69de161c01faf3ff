"""One epoch of training, by wl's loop and by a plain one with peft."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from wl.models.adapters import mixed_precision, trainable
from wl.runtime.hardware import HOST, best_device
from wl.schema.config import BATCH_SIZE, Config, Schedule
from wl.training.loop import Task, Trainer
from wl.training.steps import Steps

Inputs = Mapping[str, Tensor]


def wl_training(task: Task, schedule: Schedule, config: Config) -> Callable[[], None]:
    trainer = Trainer(task, schedule.updated({"epochs": 100}), config.train)

    def epoch() -> None:
        for _ in range(trainer.steps.per_epoch):
            trainer.step()

    return epoch


def peft_training(base: Any, rank: int, steps: Sequence[Sequence[Inputs]]) -> Callable[[], None]:
    """LoRA on every linear layer, in mixed precision, with a fused optimiser. Each step has its micro-batches."""
    model = get_peft_model(base, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")).train()
    weights = list(trainable(model).values())
    optimizer = torch.optim.AdamW(weights, 1e-4, fused=True)

    def epoch() -> None:
        for micro_batches in steps:
            for inputs in micro_batches:
                with mixed_precision(base.get_input_embeddings().weight):
                    loss = model(**inputs, use_cache=False).loss
                loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return epoch


def causal_steps(examples: Sequence[tuple[list[int], list[int]]]) -> list[list[Inputs]]:
    """An epoch of prompts and responses, grouped by length. Padding on the right needs no mask in a causal model."""

    def inputs(rows: list[int]) -> Inputs:
        chosen = [examples[row] for row in rows]
        tokens = [torch.tensor(prompt + response) for prompt, response in chosen]
        labels = [torch.tensor([-100] * len(prompt) + response) for prompt, response in chosen]
        padded = {"input_ids": pad_sequence(tokens, True), "labels": pad_sequence(labels, True, -100)}
        return {key: value.to(best_device()) for key, value in padded.items()}

    steps = Steps([len(prompt) + len(response) for prompt, response in examples], BATCH_SIZE, seed=0)
    budget = 768 if best_device() == HOST else 4_096
    return [list(map(inputs, steps.micro_batches(steps.batch(step), budget, 1)[0])) for step in range(steps.per_epoch)]
