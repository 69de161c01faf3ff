"""Tensors on disk, as safetensors files with a note. No pickle is ever written or read."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from wl.schema.errors import WlError
from wl.storage.files import replacing


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Any = None) -> None:
    """`notes` is any JSON value to keep beside the tensors."""
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(save(on_host, {"notes": json.dumps(notes)}))


@contextmanager
def open_tensors(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except SafetensorError as error:
        raise WlError(f"{path}: damaged or incomplete ({error})") from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    with open_tensors(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)


def read_notes(path: Path) -> Any:
    with open_tensors(path) as file:
        return json.loads(file.metadata()["notes"])
