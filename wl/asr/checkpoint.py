"""A Whisper checkpoint: its weights, its mel front end and the tokens that steer it."""

import hashlib
import string
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperTokenizer

from wl.models.pretrained import SETTINGS_FILES, fetch, fetch_weights, fingerprint, load_pretrained
from wl.schema.errors import WlError

CHECKSUMS = "SHA256SUMS"
MULTILINGUAL_VOCABULARY = 51_865
PUNCTUATION = str.maketrans("", "", string.punctuation.replace("'", ""))


def whisper_config(name: str) -> Any:
    config = AutoConfig.from_pretrained(fetch(name, SETTINGS_FILES), trust_remote_code=False)
    if config.model_type != "whisper":
        raise WlError(f"{name} is a {config.model_type} model, not a Whisper")
    return config


@dataclass
class Whisper:
    name: str
    model: Any  # WhisperForConditionalGeneration
    tokenizer: Tokenizer

    @classmethod
    def load(cls, name: str, device: torch.device, dtype: torch.dtype) -> "Whisper":
        folder = fetch_weights(name)
        _verify_checksums(folder)
        model = load_pretrained(
            WhisperForConditionalGeneration, name, config=whisper_config(name), dtype=dtype, attn_implementation="sdpa"
        )
        if (folder / "tokenizer.json").exists():
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        else:  # many fine-tuned checkpoints have only a vocabulary and merges
            tokenizer = WhisperTokenizer.from_pretrained(folder).backend_tokenizer
        tokenizer.encode_special_tokens = True  # a transcript that spells out a control token stays text
        return cls(name, model.to(device).requires_grad_(False), tokenizer)

    @cached_property
    def encoder_fingerprint(self) -> str:
        return fingerprint(self.model.model.encoder.parameters())

    @cached_property
    def decoder_fingerprint(self) -> str:
        return fingerprint(self.model.model.decoder.parameters())

    @cached_property
    def end(self) -> int:
        """Every token after this one is a control token."""
        return self._control("endoftext")

    @cached_property
    def no_speech(self) -> int:
        return self._control("notimestamps") - 1  # its spelling differs between releases; its place does not

    @cached_property
    def languages(self) -> dict[str, int]:
        """Language codes and their tokens. English-only checkpoints have none."""
        if not getattr(
            self.model.generation_config, "is_multilingual", self.vocabulary_size >= MULTILINGUAL_VOCABULARY
        ):
            return {}
        tokens = range(self._control("startoftranscript") + 1, self._control("translate"))
        return {str(self.tokenizer.id_to_token(token)).strip("<|>"): token for token in tokens}

    def prompt(self, language: str) -> list[int]:
        if language not in (self.languages or ["en"]):
            raise WlError(f"{self.name} knows no language {language!r}; it has: {' '.join(self.languages or ['en'])}")
        task = [self.languages[language], self._control("transcribe")] if self.languages else []
        return [self._control("startoftranscript"), *task, self._control("notimestamps")]

    @property
    def max_tokens(self) -> int:
        """The longest transcript, end token included."""
        return int(self.model.config.max_target_positions) - len(self.prompt("en"))

    def tokens(self, text: str) -> list[int]:
        """A transcript as the decoder would write it, end token included."""
        return [*self.tokenizer.encode(f" {text}" if text else "", add_special_tokens=False).ids, self.end]

    def text(self, tokens: list[int]) -> str:
        return " ".join(self.tokenizer.decode(tokens).split())

    def banned(self, spell_numbers: bool) -> Tensor:
        """The tokens that a transcript may not hold."""
        tokens = {*(self.model.generation_config.suppress_tokens or []), *range(self.end + 1, self.vocabulary_size)}
        if spell_numbers:
            tokens |= {token for token, piece in enumerate(self._pieces) if not set(piece).isdisjoint(string.digits)}
        return torch.tensor(sorted(tokens - {self.end}), device=self.model.device)

    @cached_property
    def spellings(self) -> Tensor:
        """[vocabulary]: equal for tokens that differ only in case and punctuation, and 0 for punctuation alone."""
        classes = {"": 0, "ġ": 0}  # the second is the byte-level space, in lower case
        folded = [classes.setdefault(piece.lower().translate(PUNCTUATION) if _is_ascii(piece) else piece, len(classes))
                  for piece in self._pieces]  # fmt: skip
        return torch.tensor(folded + [0] * (self.vocabulary_size - self.end), device=self.model.device)

    @property
    def vocabulary_size(self) -> int:
        return int(self.model.config.vocab_size)

    @cached_property
    def _pieces(self) -> list[str]:
        return [self.tokenizer.id_to_token(token) or "" for token in range(self.end)]

    def _control(self, name: str) -> int:
        token = self.tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise WlError(f"{self.name}: its tokenizer lacks <|{name}|>")
        return int(token)


def _is_ascii(piece: str) -> bool:
    """Other pieces spell raw bytes with stand-in letters, whose case means nothing."""
    return piece.removeprefix("Ġ").isascii()


def _verify_checksums(folder: Path) -> None:
    if not (folder / CHECKSUMS).exists():
        return
    for line in (folder / CHECKSUMS).read_text(encoding="utf-8").splitlines():
        expected, _, name = line.partition("  ")
        with (folder / Path(name).name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected:
                raise WlError(f"{folder / name} does not match its SHA-256 sum; copy the model again")
