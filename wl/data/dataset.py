"""N-best data as the second pass sees it: rows, each with its features if there are any."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from wl.data.audio import load_clip
from wl.data.features import FeatureStore
from wl.data.readers import DATASET_RECORD, read_rows
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.schema.rows import Row
from wl.storage.files import read_record

CHUNKS_FOLDER = "chunks"
AUDIO, FEATURES, ENCODER_LIST = "audio", "features", "encoder list"  # what an utterance may have, and a run may need


class Encoder(NamedTuple):
    """The Whisper that features came from."""

    name: str
    fingerprint: str

    def require(self, other: Encoder, what: object) -> None:
        if self.fingerprint != other.fingerprint:
            raise WlError(
                f"{what} has features from {other.name} (weights {other.fingerprint}), "
                f"but those of {self.name} (weights {self.fingerprint}) are needed"
            )


@dataclass(frozen=True)
class Utterance:
    row: Row
    features: Callable[[], Tensor] | None = None  # loads [frames, width]
    frames: int = 0  # of speech
    language: str = "en"
    samples: Callable[[], np.ndarray] | None = None  # loads the clip
    encoded: tuple[Tensor, Tensor] | None = None  # a tuned encoder's states and their bias, once it has run
    taught: bool = False  # its reference is a teacher's transcript, so errors against it are no WER

    @classmethod
    def of(cls, row: Row, language: str) -> Utterance:
        """In `language`, unless the row names its own."""
        samples = partial(load_clip, row) if row.audio else None
        return cls(row, language=language_code(row.language) or language, samples=samples)

    def load_features(self) -> Tensor:
        if self.features is None:
            raise WlError(f"id {self.row.id} has no audio features")
        return self.features()

    def load_samples(self) -> np.ndarray:
        if self.samples is None:
            raise WlError(f"id {self.row.id} has no audio")
        return self.samples()


@dataclass(frozen=True)
class Dataset:
    path: Path
    utterances: list[Utterance]
    encoder: Encoder | None = None
    settings: dict[str, Any] | None = None  # of `wl nbest`; None for another recogniser's lists

    @classmethod
    def open(cls, path: Path | str, language: str = "en") -> Dataset:
        """A dataset folder, a file of rows inside one, or any n-best file. `language` is for rows that have none."""
        path = Path(path)
        rows = read_rows(path)
        if bare := next((row for row in rows if not row.hypotheses), None):
            raise WlError(f"{path}: id {bare.id} has no hypotheses; `wl nbest` makes them from audio")
        folder, record = _folder_and_record(path)
        settings = record.get("settings")
        utterances = [Utterance.of(row, (settings and settings["language"]) or language) for row in rows]
        if not settings or settings["encoder"] is None:
            return cls(path, utterances, settings=settings)
        store = FeatureStore(folder / CHUNKS_FOLDER)
        utterances = [
            replace(each, features=partial(store.__getitem__, each.row.id), frames=store.frames(each.row.id))
            for each in utterances
        ]
        return cls(path, utterances, Encoder(settings["encoder"], record["encoder_fingerprint"]), settings)

    @property
    def rows(self) -> list[Row]:
        return [utterance.row for utterance in self.utterances]


def report_other_settings(dataset: Dataset, usual: Mapping[str, Any] | None, origin: str) -> None:
    """Lists that were made in another way than those of `origin` suit its weights less."""
    if not dataset.settings or not usual:
        return
    for key in ("asr", "given_lists", "language", "search", "spell_numbers"):
        theirs, ours = dataset.settings[key], usual[key]
        if theirs != ours and None not in (theirs, ours):
            notify(
                f"{dataset.path} was made with {key}={theirs}, but {origin} with {key}={ours}; give `wl nbest` the same"
            )


def stored_settings(path: Path) -> dict[str, Any] | None:
    """Those of the `wl nbest` that began this dataset, if one did."""
    return _folder_and_record(path)[1].get("settings")


def _folder_and_record(path: Path) -> tuple[Path, dict[str, Any]]:
    folder = path if path.is_dir() else path.parent
    return folder, read_record(folder / DATASET_RECORD) if (folder / DATASET_RECORD).exists() else {}
