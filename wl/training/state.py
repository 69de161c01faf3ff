"""Everything needed to continue training exactly, in one safetensors file. It holds no frozen weight and no pickle."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from wl.data.tensors import read_notes, read_tensors, write_tensors
from wl.models.adapters import assign


@dataclass
class Progress:
    step: int = 0
    best_wer: float | None = None
    stale_epochs: int = 0


@dataclass
class State:
    weights: dict[str, nn.Parameter]
    optimizer: Optimizer
    scaler: GradScaler | None = None  # of the loss, in fp16
    progress: Progress = field(default_factory=Progress)
    best: dict[str, Tensor] = field(default_factory=dict)  # the weights with the lowest dev WER so far

    def note_dev_wer(self, wer: float) -> None:
        progress = self.progress
        progress.stale_epochs = 0 if progress.best_wer is None or wer < progress.best_wer else progress.stale_epochs + 1
        if progress.best_wer is None or wer <= progress.best_wer:  # in a tie, the longer trained
            progress.best_wer = wer
            self.best = {name: weight.detach().to("cpu", copy=True) for name, weight in self.weights.items()}

    def save(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {"weights": dict(self.weights), "best": self.best}
        groups |= {f"optimizer.{index}": values for index, values in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": tensor for group, values in groups.items() for name, tensor in values.items()}
        write_tensors(path, tensors, asdict(self.progress) | {"scaler": self.scaler and self.scaler.state_dict()})

    def restore(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in read_tensors(path).items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor.clone()
        notes = read_notes(path)
        if (scaling := notes.pop("scaler", None)) and self.scaler:
            self.scaler.load_state_dict(scaling)
        self.progress, self.best = Progress(**notes), groups.pop("best", {})
        assign(self.weights, groups.pop("weights", {}), path)
        moments = {int(group.removeprefix("optimizer.")): values for group, values in groups.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
