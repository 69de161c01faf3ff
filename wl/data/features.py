"""Encoder features on disk: 16-bit safetensors shards, memory-mapped, with one [frames, width] tensor a clip."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from wl.data.tensors import open_tensors, write_tensors
from wl.schema.errors import WlError

KEY_PREFIX = "clip/"  # keeps any id apart from safetensors' reserved name


def write_shard(path: Path, features: Mapping[str, Tensor], notes: Any) -> None:
    write_tensors(path, {KEY_PREFIX + id: tensor for id, tensor in features.items()}, notes)


def read_features(shard: Path, id: str) -> Tensor:
    with open_tensors(shard) as file:
        return file.get_tensor(KEY_PREFIX + id).clone()  # a view would keep the whole shard mapped


class FeatureStore:
    """Features by row id. Only the index stays in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index: dict[str, tuple[Path, int]] = {}
        for shard in sorted(folder.glob("[!.]*.safetensors")):
            with open_tensors(shard) as file:
                for key in file.keys():  # noqa: SIM118
                    self._index[key.removeprefix(KEY_PREFIX)] = shard, file.get_slice(key).get_shape()[0]

    def frames(self, id: str) -> int:
        if id not in self._index:
            raise WlError(f"{self.folder}: no features for id {id}")
        return self._index[id][1]

    def __getitem__(self, id: str) -> Tensor:
        return read_features(self._index[id][0], id)
