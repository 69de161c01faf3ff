"""Cutting a Whisper down, in layers and in vocabulary, and writing it out as an ordinary checkpoint."""

import hashlib
import json
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from torch import nn

from wl.asr.checkpoint import CHECKSUMS, TRAINED_PADDING_KEY, Whisper
from wl.models.pretrained import fetch, fingerprint
from wl.schema.errors import WlError

FRONT_END_FILES = ("preprocessor_config.json", "normalizer.json")
TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.json", "merges.txt")


def spaced_layers(total: int, kept: int) -> list[int]:
    """As far apart as possible: the first and the last, for two."""
    if not 1 <= kept <= total:
        raise WlError(f"the student can have 1 to {total} decoder layers, not {kept}")
    return [round(index * (total - 1) / max(1, kept - 1)) for index in range(kept)]


def keep_layers(model: Any, count: int) -> None:
    decoder = model.model.decoder
    kept = spaced_layers(len(decoder.layers), count)
    if count < len(decoder.layers) and hasattr(model.generation_config, "alignment_heads"):
        del model.generation_config.alignment_heads  # they name the teacher's layers
    decoder.layers = nn.ModuleList(decoder.layers[index] for index in kept)
    model.config.decoder_layers = count


def keep_tokens(whisper: Whisper, wanted: Collection[int]) -> Whisper:
    """Renumber `wanted`, the tokens they are merged from, every single byte and the control tokens; drop the others.

    With the bytes, any text can still be spelled.
    """
    spec = json.loads(whisper.tokenizer.to_str())
    vocabulary = spec["model"]["vocab"]
    halves = {left + right: (left, right) for left, right in spec["model"]["merges"]}
    pieces = {piece for piece, token in vocabulary.items() if len(piece) == 1 or token in wanted}
    pending = list(pieces)
    while pending:
        new = set(halves.get(pending.pop(), ())) - pieces
        pieces |= new
        pending += new
    kept = sorted({vocabulary[piece] for piece in pieces} | set(range(whisper.end, whisper.vocabulary_size)))
    numbers = {old: new for new, old in enumerate(kept)}

    spec["model"]["vocab"] = {piece: numbers[token] for piece, token in vocabulary.items() if token in numbers}
    spec["model"]["merges"] = [pair for piece, pair in halves.items() if piece in pieces]
    spec["added_tokens"] = [{**added, "id": numbers[added["id"]]} for added in spec["added_tokens"]]
    spec["post_processor"] = None

    model = whisper.model
    embeddings = model.model.decoder.embed_tokens.weight[kept]
    model.model.decoder.embed_tokens = nn.Embedding.from_pretrained(embeddings)
    model.proj_out.weight = model.model.decoder.embed_tokens.weight
    model.config.vocab_size = len(kept)
    for settings in (model.config, model.generation_config):
        _renumber(settings, numbers)
    return Whisper(whisper.name, model, Tokenizer.from_str(json.dumps(spec)))


def note_padding(student: Whisper, frames: int | None) -> None:
    """Record the thinned padding that it was trained through, for these weights alone."""
    decoder = fingerprint(student.model.model.decoder.parameters())
    setattr(student.model.config, TRAINED_PADDING_KEY, {decoder: frames})


def write_checkpoint(whisper: Whisper, folder: Path, compacted: bool) -> None:
    """config.json arrives last, so nothing can load the folder before it is whole."""
    scratch = folder / ".checkpoint"
    shutil.rmtree(scratch, ignore_errors=True)
    whisper.model.save_pretrained(scratch)
    (scratch / "tokenizer.json").write_text(whisper.tokenizer.to_str(), encoding="utf-8")
    teacher = fetch(whisper.name)
    for name in FRONT_END_FILES + (() if compacted else TOKENIZER_FILES):
        if (teacher / name).exists():
            shutil.copyfile(teacher / name, scratch / name)
    sums = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(scratch.iterdir())]
    (scratch / CHECKSUMS).write_text("".join(sums), encoding="utf-8")
    for path in sorted(scratch.iterdir(), key=lambda path: path.name == "config.json"):
        path.replace(folder / path.name)
    scratch.rmdir()


def _renumber(settings: Any, numbers: dict[int, int]) -> None:
    for key, value in settings.to_dict().items():
        if key.endswith("_token_id") and isinstance(value, int):
            setattr(settings, key, numbers.get(value))
        elif key.endswith("suppress_tokens") and value:
            setattr(settings, key, [numbers[token] for token in value if token in numbers])
        elif key.endswith("_to_id"):
            setattr(settings, key, {name: numbers[token] for name, token in value.items()})
        elif key == "forced_decoder_ids":
            setattr(settings, key, None)
