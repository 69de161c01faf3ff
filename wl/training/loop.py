"""The one training loop, on Lightning Fabric. The LLM's adapters and Whisper are both a `Task` for it."""

import logging
import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, Protocol

import torch
from lightning.fabric.loggers import CSVLogger, TensorBoardLogger
from torch import Tensor, nn

from wl.data.dataset import Utterance
from wl.models.adapters import assign, trainable
from wl.models.prefix_tree import Branches
from wl.runtime import ranks
from wl.runtime.batching import prefetched
from wl.runtime.hardware import number_format
from wl.runtime.progress import notify, progress
from wl.schema.config import BATCH_SIZE, Schedule, TrainConfig
from wl.schema.errors import WlError
from wl.scoring.errors import corpus_unit, corpus_wer
from wl.scoring.units import RATE_NAMES
from wl.training.sharding import map_over_ranks
from wl.training.state import State
from wl.training.steps import Steps

SAVE_EVERY_SECONDS = 600
MAX_GRADIENT_NORM = 1.0

logging.getLogger("lightning.fabric").setLevel(logging.ERROR)


class Example(NamedTuple):
    tokens: Branches
    utterance: Utterance  # with its audio or features in memory


class Task(Protocol):
    name: str
    module: nn.Module
    sizes: list[int]  # of each training row, in the units of `budget`
    targets: list[int]  # the tokens that each row's loss covers
    budget: int  # what one micro-batch may hold

    def rate_factor(self, weight_name: str) -> float:
        """That weight's learning rate, over the schedule's."""

    def load(self, row: int) -> Example: ...

    def loss(self, batch: Sequence[Example]) -> Tensor:
        """Summed over the target tokens."""

    def transcribe(self, utterances: Sequence[Utterance]) -> list[str]: ...


class Objective(nn.Module):
    """Lightning's precision and gradient reduction act on `forward`, so the loss is computed in one."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.trained = module

    def forward(self, loss: Callable[[], Tensor]) -> Tensor:
        return loss()


@dataclass
class Trainer:
    task: Task
    schedule: Schedule
    config: TrainConfig

    def __post_init__(self) -> None:
        weights = trainable(self.task.module)
        for weight in weights.values():
            weight.data = weight.data.float()  # small updates vanish in 16 bits
        self.fabric = ranks.fabric(number_format(self.config.precision))
        scaler = getattr(self.fabric.strategy.precision, "scaler", None)
        by_factor = defaultdict(list)
        for name, weight in weights.items():
            by_factor[self.task.rate_factor(name)].append(weight)
        groups = [{"params": group, "factor": factor} for factor, group in by_factor.items()]
        # Lightning cannot clip gradients that a fused optimiser has yet to unscale.
        optimizer = torch.optim.AdamW(groups, weight_decay=self.schedule.weight_decay, fused=not scaler or None)
        self.objective, self.optimizer = self.fabric.setup(Objective(self.task.module), optimizer, move_to_device=False)
        self.state = State(weights, optimizer, scaler)
        self.steps = Steps(self.task.sizes, self.schedule.batch_size or BATCH_SIZE, self.config.seed)
        self.total = min((self.schedule.epochs or 1) * self.steps.per_epoch, self.config.max_steps or 2**62)
        self._loaded = prefetched(self._load, self._coming_rows())

    def fit(self, dev: Sequence[Utterance], folder: Path) -> float | None:
        """Train, continuing from `folder`'s checkpoint. Leaves the best weights in place and returns their dev WER.

        With no `dev`, the last weights stay.
        """
        name, state = self.task.name, self.state
        if checkpoint_path(folder, name).exists():
            state.restore(checkpoint_path(folder, name))
            notify(f"Continuing the {name} from step {state.progress.step:,}")
        reached, saved = state.progress, time.monotonic()
        rate = RATE_NAMES[corpus_unit(utterance.row.text or "" for utterance in dev)]
        taught = any(utterance.taught for utterance in dev)
        key, measure = ("disagreement", "disagreement with the teacher") if taught else ("dev_wer", f"dev {rate}")
        with (
            closing(self._loaded),
            _logs(folder, name) as loggers,
            _termination() as terminated,
            progress(f"Training the {name}", self.total - reached.step, "steps") as advance,
        ):
            while reached.step < self.total and reached.stale_epochs < self.schedule.patience:
                metrics = {"loss": self.step(), "learning_rate": state.optimizer.param_groups[0]["lr"]}
                advance(1)
                epoch_ended = reached.step % self.steps.per_epoch == 0 or reached.step == self.total
                if epoch_ended and dev:
                    metrics[key] = self._dev_wer(dev)
                    state.note_dev_wer(metrics[key])
                    notify(f"{name}: {measure} {metrics[key]:.2f} at step {reached.step:,} of {self.total:,}")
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
        step, examples = self.state.progress.step, dict(next(self._loaded))
        torch.manual_seed(hash((self.config.seed, step, ranks.rank())))
        batch = self.steps.batch(step)
        shares = self.steps.micro_batches(batch, self.task.budget, ranks.world_size())
        mine, passes = shares[ranks.rank()], max(map(len, shares))
        scale = ranks.world_size() / sum(self.task.targets[row] for row in batch)  # the ranks' gradients are averaged
        losses = []
        for index in range(passes):
            # Every rank must be in every pass, so one with less to do repeats a row at no weight.
            rows, weight = (mine[index], scale) if index < len(mine) else (list(examples)[:1], 0.0)
            with self.fabric.no_backward_sync(self.objective, enabled=index + 1 < passes):
                loss = weight * self.objective(partial(self.task.loss, [examples[row] for row in rows]))
                self.fabric.backward(loss)
            losses.append(loss.detach())

        self.fabric.clip_gradients(self.objective, self.optimizer, max_norm=MAX_GRADIENT_NORM, error_if_nonfinite=False)
        rising = (step + 1) / (self.schedule.warmup * self.total + 1)
        for group in self.optimizer.param_groups:
            group["lr"] = group["factor"] * self.schedule.learning_rate * min(rising, 1 - step / self.total)
        self.optimizer.step()
        self.optimizer.zero_grad()
        mean = fmean(ranks.gather(torch.stack(losses).sum().item()))
        if not math.isfinite(mean):
            raise WlError(f"the {self.task.name}'s loss is not finite at step {step:,}; lower its learning_rate")
        self.state.progress.step += 1
        return mean

    def _coming_rows(self) -> Iterator[list[int]]:
        """This rank's share of each step, from wherever training stands when the first is asked for."""
        for step in range(self.state.progress.step, self.total):
            batch = self.steps.batch(step)
            yield batch[ranks.rank() :: ranks.world_size()] or batch[:1]

    def _load(self, row: int) -> tuple[int, Example]:
        return row, self.task.load(row)

    def _dev_wer(self, dev: Sequence[Utterance]) -> float:
        outputs = map_over_ranks(self.task.transcribe, dev, self.task.module)
        return corpus_wer([utterance.row.text or "" for utterance in dev], outputs)


def checkpoint_path(folder: Path, name: str) -> Path:
    return folder / f"{name.replace(' ', '-')}.checkpoint.safetensors"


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
