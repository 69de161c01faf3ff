"""N-best data as the second pass sees it: rows, each with its features if there are any."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from wl.data.features import FeatureStore
from wl.data.readers import DATASET_RECORD, read_rows
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.storage.files import read_record

CHUNKS_FOLDER = "chunks"


class Encoder(NamedTuple):
    """The Whisper that features came from."""

    name: str
    fingerprint: str

    def require(self, other: "Encoder", what: object) -> None:
        if self.fingerprint != other.fingerprint:
            raise WlError(
                f"{what} has features from {other.name} (weights {other.fingerprint}), "
                f"but those of {self.name} (weights {self.fingerprint}) are needed"
            )


@dataclass(frozen=True)
class Utterance:
    row: Row
    features: Callable[[], Tensor] | None = None  # loads [frames, width]
    frames: int = 0
    language: str = "en"

    def load_features(self) -> Tensor:
        if self.features is None:
            raise WlError(f"id {self.row.id} has no audio features")
        return self.features()


@dataclass(frozen=True)
class Dataset:
    path: Path
    utterances: list[Utterance]
    encoder: Encoder | None = None
    settings: dict[str, Any] | None = None  # of `wl nbest`; None for another recogniser's lists

    @classmethod
    def open(cls, path: Path | str) -> "Dataset":
        """A dataset folder, a file of rows inside one, or any n-best file."""
        path = Path(path)
        rows = read_rows(path)
        if bare := next((row for row in rows if not row.hypotheses), None):
            raise WlError(f"{path}: id {bare.id} has no hypotheses; `wl nbest` makes them from audio")
        folder = path if path.is_dir() else path.parent
        if not (folder / DATASET_RECORD).exists():
            return cls(path, [Utterance(row) for row in rows])
        record = read_record(folder / DATASET_RECORD)
        settings = record["settings"]
        if settings["encoder"] is None:
            return cls(path, [Utterance(row) for row in rows], settings=settings)
        store = FeatureStore(folder / CHUNKS_FOLDER)
        utterances = [
            Utterance(
                row,
                partial(store.__getitem__, row.id),
                store.frames(row.id),
                settings["language"] or row.extra["language"],
            )
            for row in rows
        ]
        return cls(path, utterances, Encoder(settings["encoder"], record["encoder_fingerprint"]), settings)

    @property
    def rows(self) -> list[Row]:
        return [utterance.row for utterance in self.utterances]
