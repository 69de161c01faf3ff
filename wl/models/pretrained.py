"""Finding pretrained models, and telling one from another."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
from torch import Tensor
from transformers.utils.logging import disable_progress_bar

from wl.data.tensors import open_tensors
from wl.runtime.hub import cap_hub_timeout
from wl.runtime.progress import notify
from wl.schema.errors import WlError

SETTINGS_FILES = ("*.json", "*.txt", "*.model")
MODEL_FILES = (*SETTINGS_FILES, "model.safetensors", "model-*.safetensors")  # never pickles or code
TOKENIZERS = (("tokenizer.json",), ("tokenizer.model",), ("vocab.json", "merges.txt"))  # any one will do
USUAL_FILES = ("generation_config.json", "tokenizer_config.json")  # they change the results, but a model may have none
WEIGHTS_INDEX = "model.safetensors.index.json"
HUB_ADVICE = "check the name and the connection, and run `hf auth login` if it is private or gated"
NO_PICKLES = "pickled ones can run code: convert it, or choose another"


_notify_once = cache(notify)


def fetch(name: str | Path, patterns: Sequence[str] = MODEL_FILES) -> Path:
    """The folder for a hub id or a local path.

    A cached copy wins, and is completed from its own revision, so a long job's model never changes under it.
    """
    if Path(name).is_dir():
        return Path(name)
    cached, is_short = _cached(str(name), patterns)
    if cached and not is_short:
        return cached
    cap_hub_timeout()
    try:
        revision = cached.name if cached else None
        folder = Path(snapshot_download(str(name), allow_patterns=list(patterns), revision=revision))
    except (HfHubHTTPError, HFValidationError, LocalEntryNotFoundError) as error:
        if cached and patterns in (MODEL_FILES, SETTINGS_FILES):
            folder = cached  # it may serve as it is; if not, `fetch_weights` names what it lacks
        elif isinstance(error, GatedRepoError):
            raise WlError(f"{name} is gated: accept its terms on huggingface.co, then run `hf auth login`") from error
        else:
            cause = f"is only partly cached ({str(error).splitlines()[0]})" if cached else "is not a folder"
            raise WlError(f"{name} {cause}, and the hub did not supply it: {HUB_ADVICE}") from error
    if patterns == SETTINGS_FILES and not (folder / "config.json").exists():
        raise WlError(f"{name} lacks config.json, and the hub did not supply it: {HUB_ADVICE}")
    return folder


def fetch_weights(name: str) -> Path:
    """The folder of a whole model: its config, tokenizer and weights."""
    folder = fetch(name)
    lacking = _lacking(folder, weights=True)
    if lacking == ["model.safetensors"] and (Path(name).is_dir() or any(folder.glob("*.bin"))):
        raise WlError(f"{name} has no safetensors weights, and {NO_PICKLES}")
    if lacking:
        remedy = "copy it again" if Path(name).is_dir() else f"the hub did not supply the rest: {HUB_ADVICE}"
        pickles = f". If it has no safetensors weights at all: {NO_PICKLES}" if "model.safetensors" in lacking else ""
        raise WlError(f"{name} lacks {', '.join(lacking)}; {remedy}{pickles}")
    for file in USUAL_FILES if not Path(name).is_dir() else ():
        if not (folder / file).exists():
            _notify_once(f"{name}: the hub did not supply {file}, so default settings stand in for it")
    return folder


def _cached(name: str, patterns: Sequence[str]) -> tuple[Path | None, bool]:
    """The cache's folder, and whether the hub may have more for it. Another program may have fetched only a part."""
    try:
        folder, is_short = Path(snapshot_download(name, allow_patterns=list(patterns), local_files_only=True)), False
    except (LocalEntryNotFoundError, HFValidationError) as error:
        if not hasattr(error, "snapshot_path"):  # which it has where the cache knows that files are missing
            return None, True
        folder, is_short = Path(error.snapshot_path), True
    if patterns not in (MODEL_FILES, SETTINGS_FILES):
        return folder, is_short or not any(folder.glob("*.safetensors"))
    has_usual = all((folder / file).exists() for file in USUAL_FILES)
    return folder, not has_usual or bool(_lacking(folder, weights=patterns == MODEL_FILES))


def _lacking(folder: Path, weights: bool) -> list[str]:
    """Without its files, transformers can make a tokenizer that encodes nothing."""
    tokenizer = next((files for files in TOKENIZERS if all((folder / file).exists() for file in files)), TOKENIZERS[0])
    needed = ["config.json", *tokenizer, *(_weight_files(folder) if weights else [])]
    return [file for file in needed if not (folder / file).exists()]


def _weight_files(folder: Path) -> list[str]:
    if (folder / "model.safetensors").exists():
        return []
    if (folder / WEIGHTS_INDEX).exists():
        return sorted(set(json.loads((folder / WEIGHTS_INDEX).read_bytes())["weight_map"].values()))
    return [WEIGHTS_INDEX if any(folder.glob("model-*.safetensors")) else "model.safetensors"]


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
