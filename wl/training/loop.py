"""The one training loop, on Lightning Fabric. The LLM's adapters and Whisper are both a `Task` for it."""

import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from lightning.fabric.loggers import CSVLogger, TensorBoardLogger
from torch import Tensor, nn

from wl.data.dataset import Utterance
from wl.models.adapters import assign, trainable
from wl.runtime import ranks
from wl.runtime.progress import notify, progress
from wl.schema.config import BATCH_SIZE, Schedule, TrainConfig
from wl.schema.errors import WlError
from wl.scoring.errors import corpus_wer
from wl.training.sharding import map_over_ranks
from wl.training.state import State
from wl.training.steps import Steps

SAVE_EVERY_SECONDS = 600
MAX_GRADIENT_NORM = 1.0

logging.getLogger("lightning.fabric").setLevel(logging.ERROR)


class Task(Protocol):
    name: str
    module: nn.Module
    sizes: list[int]  # of each training row, in the units of `budget`
    targets: list[int]  # the tokens that each row's loss covers
    budget: int  # what one micro-batch may hold

    def loss(self, rows: list[int]) -> Tensor:
        """Summed over the rows' target tokens."""

    def transcribe(self, utterances: Sequence[Utterance]) -> list[str]: ...


@dataclass
class Trainer:
    task: Task
    schedule: Schedule
    config: TrainConfig

    def __post_init__(self) -> None:
        weights = trainable(self.task.module)
        for weight in weights.values():
            weight.data = weight.data.float()  # small updates vanish in 16 bits
        optimizer = torch.optim.AdamW(weights.values(), weight_decay=self.schedule.weight_decay, fused=True)
        self.state = State(weights, optimizer)
        self.steps = Steps(self.task.sizes, self.schedule.batch_size or BATCH_SIZE, self.config.seed)
        self.total = min((self.schedule.epochs or 1) * self.steps.per_epoch, self.config.max_steps or 2**62)

    def fit(self, dev: Sequence[Utterance], folder: Path) -> float | None:
        """Train, continuing from `folder`'s checkpoint. Leaves the best weights in place and returns their dev WER.

        With no `dev`, the last weights stay.
        """
        name, state = self.task.name, self.state
        if checkpoint_path(folder, name).exists():
            state.restore(checkpoint_path(folder, name))
            notify(f"Continuing the {name} from step {state.progress.step:,}")
        reached, saved = state.progress, time.monotonic()
        with (
            _logs(folder, name) as loggers,
            _termination() as terminated,
            progress(f"Training the {name}", self.total - reached.step, "steps") as advance,
        ):
            while reached.step < self.total and reached.stale_epochs < self.schedule.patience:
                metrics = {"loss": self.step(), "learning_rate": state.optimizer.param_groups[0]["lr"]}
                advance(1)
                epoch_ended = reached.step % self.steps.per_epoch == 0 or reached.step == self.total
                if epoch_ended and dev:
                    metrics["dev_wer"] = self._dev_wer(dev)
                    state.note_dev_wer(metrics["dev_wer"])
                    notify(f"{name}: dev WER {metrics['dev_wer']:.2f} at step {reached.step:,} of {self.total:,}")
                for logger in loggers:
                    logger.log_metrics(metrics, reached.step)
                stopping = any(ranks.gather(terminated.is_set()))
                if ranks.rank() == 0 and (stopping or epoch_ended or time.monotonic() - saved > SAVE_EVERY_SECONDS):
                    state.save(checkpoint_path(folder, name))
                    saved = time.monotonic()
                if stopping:
                    ranks.gather(None)
                    raise WlError(f"stopped and saved at step {reached.step:,}; the same command continues")
        if dev:
            assign(state.weights, state.best, checkpoint_path(folder, name))
        return reached.best_wer

    def step(self) -> float:
        """One update on one global batch. Returns its mean loss a token."""
        step, weights = self.state.progress.step, list(self.state.weights.values())
        torch.manual_seed(hash((self.config.seed, step, ranks.rank())))
        batch = self.steps.batch(step)
        shares = self.steps.micro_batches(batch, self.task.budget, ranks.world_size())
        mine, tokens = shares[ranks.rank()], sum(self.task.targets[row] for row in batch)
        total = torch.zeros((), device=weights[0].device)
        self.task.module.train()
        # A sharded model needs every rank in every pass, so a rank with less to do repeats a row at no weight.
        for index in range(max(map(len, shares))):
            loss = self.task.loss(mine[index]) / tokens if index < len(mine) else 0 * self.task.loss(batch[:1])
            ranks.fabric().backward(loss)
            total += loss.detach()
        self.task.module.eval()
        _sum_over_ranks([total, *(weight.grad for weight in weights if weight.grad is not None)])
        if not total.isfinite():
            raise WlError(f"the {self.task.name}'s loss is not finite at step {step:,}; lower its learning_rate")

        nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)
        rising = (step + 1) / (self.schedule.warmup * self.total + 1)
        self.state.optimizer.param_groups[0]["lr"] = self.schedule.learning_rate * min(rising, 1 - step / self.total)
        self.state.optimizer.step()
        self.state.optimizer.zero_grad()
        self.state.progress.step += 1
        return total.item()

    def _dev_wer(self, dev: Sequence[Utterance]) -> float:
        outputs = map_over_ranks(self.task.transcribe, dev, self.task.module)
        return corpus_wer([utterance.row.text or "" for utterance in dev], outputs)


def checkpoint_path(folder: Path, name: str) -> Path:
    return folder / f"{name.replace(' ', '-')}.checkpoint.safetensors"


def _sum_over_ranks(tensors: list[Tensor]) -> None:
    """One reduction a step, of what is trained and nothing else."""
    if ranks.world_size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        torch.distributed.all_reduce(flat)
        for tensor, summed in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(summed.view_as(tensor))


@contextmanager
def _logs(folder: Path, name: str) -> Iterator[list[CSVLogger | TensorBoardLogger]]:
    loggers: list[CSVLogger | TensorBoardLogger] = []
    if ranks.rank() == 0:
        table = CSVLogger(folder / "logs", name, flush_logs_every_n_steps=20)
        loggers = [table, TensorBoardLogger(folder / "logs", name, table.version)]
    try:
        yield loggers
    finally:
        for logger in loggers:
            logger.finalize("success")


@contextmanager
def _termination() -> Iterator[threading.Event]:
    """Turn SIGTERM into a flag, so that the step can finish and be saved."""
    terminated = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # only that one may set handlers
        yield terminated
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    try:
        yield terminated
    finally:
        signal.signal(signal.SIGTERM, previous)
