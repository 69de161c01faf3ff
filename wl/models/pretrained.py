"""Finding pretrained models, and telling one from another."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
from torch import Tensor
from transformers.utils.logging import disable_progress_bar

from wl.data.tensors import open_tensors
from wl.schema.errors import WlError

SETTINGS_FILES = ("*.json", "*.txt", "*.model")
MODEL_FILES = (*SETTINGS_FILES, "model.safetensors", "model-*.safetensors")  # never pickles or code


def fetch(name: str | Path, patterns: Sequence[str] = MODEL_FILES) -> Path:
    """The folder for a hub id or a local path. A cached copy wins, so a long job's model never changes under it."""
    if Path(name).is_dir():
        return Path(name)
    with suppress(LocalEntryNotFoundError, HFValidationError):
        cached = Path(snapshot_download(str(name), allow_patterns=list(patterns), local_files_only=True))
        if patterns == SETTINGS_FILES or any(cached.glob("*.safetensors")):
            return cached
    try:
        return Path(snapshot_download(str(name), allow_patterns=list(patterns)))
    except GatedRepoError as error:
        raise WlError(f"{name} is gated: accept its terms on huggingface.co, then run `hf auth login`") from error
    except (HfHubHTTPError, HFValidationError, LocalEntryNotFoundError) as error:
        raise WlError(
            f"{name} is not a folder, and the hub did not supply it: "
            "check the name and the connection, and run `hf auth login` if it is private or gated"
        ) from error


def fetch_weights(name: str) -> Path:
    folder = fetch(name)
    if not any(folder.glob("model*.safetensors")):
        raise WlError(
            f"{name} has no safetensors weights, and pickled ones can run code: convert it, or choose another"
        )
    return folder


def load_pretrained(model_class: Any, name: str, **options: Any) -> Any:
    """Unlike `from_pretrained`, it refuses to make up weights that the files lack."""
    disable_progress_bar()
    model, report = model_class.from_pretrained(
        fetch_weights(name), output_loading_info=True, trust_remote_code=False, **options
    )
    if report["missing_keys"]:
        raise WlError(f"{name} is incomplete: it has no tensor {min(report['missing_keys'])}")
    return model


def stored_fingerprint(name: str) -> str:
    """Of a model's matrices as its files hold them, so that quantising or sharding it changes nothing."""
    first_rows: dict[str, Tensor] = {}
    for shard in fetch_weights(name).glob("model*.safetensors"):
        with open_tensors(shard) as file:
            first_rows |= {key: file.get_slice(key)[:1].clone() for key in file.keys() if key.endswith("_proj.weight")}  # noqa: SIM118
    return fingerprint(first_rows[key] for key in sorted(first_rows))


def portable_name(name: str) -> str:
    """A model's name as it should be stored: a hub id as it is, a folder by its full path."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def fingerprint(weights: Iterable[Tensor]) -> str:
    """Identifies weights whatever their name, device or precision."""
    digest = hashlib.sha256()
    for weight in weights:
        digest.update(weight.detach().flatten()[:65_536].to("cpu", torch.bfloat16).view(torch.int16).numpy().tobytes())
    return digest.hexdigest()[:16]
