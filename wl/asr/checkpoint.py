"""A Whisper checkpoint: its weights, its mel front end and the tokens that steer it."""

import hashlib
import string
from collections.abc import Collection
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
from wl.schema.languages import language_code

CHECKSUMS = "SHA256SUMS"
MULTILINGUAL_VOCABULARY = 51_865
# The stand-in letters that the tokenizer has for the bytes 0x80 to 0xBF, which continue a character in UTF-8.
CONTINUATION_BYTES = dict.fromkeys([*range(0xA1, 0xC0), *range(0x122, 0x144)])
TRAINED_PADDING_KEY = (
    "wl_padding_frames"  # in a config; by decoder fingerprint, so that it does not pass to a fine-tune
)
# By encoder and decoder fingerprint. benchmarks/padding.py shows what each layout costs; docs/performance.md has it.
MEASURED_PADDING = {
    ("1d69b2aa2e357bde", "2a02b20143bc2d27"): 384,  # openai/whisper-tiny
    ("c67c8d7ceab9e8ec", "5a89782f42de4428"): 128,  # openai/whisper-base
    ("2a45885ddf087350", "026117b9da55e7e5"): 128,  # openai/whisper-small
    ("03e7403afb724d3d", "8e6d14a0aff15df4"): 384,  # openai/whisper-large-v3-turbo
}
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
    def load(cls, name: str, device: torch.device, dtype: torch.dtype) -> Whisper:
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
        tokenizer.no_padding()  # a training script can leave these on in the file that it saves
        tokenizer.no_truncation()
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

    @cached_property
    def spoken(self) -> list[str]:
        """The languages that detection may choose. A checkpoint tuned on one has lost that skill, and names it."""
        named = language_code(getattr(self.model.generation_config, "language", None))
        return [named] if named in self.languages else list(self.languages) or ["en"]

    def prompt(self, language: str) -> list[int]:
        if language not in (self.languages or ["en"]):
            raise WlError(f"{self.name} knows no language {language!r}; it has: {' '.join(self.languages or ['en'])}")
        task = [self.languages[language], self._control("transcribe")] if self.languages else []
        return [self._control("startoftranscript"), *task, self._control("notimestamps")]

    @property
    def max_tokens(self) -> int:
        """The longest transcript, end token included."""
        return int(self.model.config.max_target_positions) - len(self.prompt("en"))

    def can_write(self, text: str) -> bool:
        return len(self.tokens(text)) <= self.max_tokens

    @cached_property
    def padding_frames(self) -> int | None:
        """How many frames may stand for the silence that pads a clip. None asks for the whole window.

        A student's config names the number that it was trained with.
        """
        measured = MEASURED_PADDING.get((self.encoder_fingerprint, self.decoder_fingerprint))
        return getattr(self.model.config, TRAINED_PADDING_KEY, {}).get(self.decoder_fingerprint, measured)

    def tokens(self, text: str) -> list[int]:
        """A transcript as the decoder would write it, end token included."""
        tokens = self.tokenizer.encode(f" {text}" if text else "", add_special_tokens=False).ids
        # In Chinese or Thai the space is a token of its own, with which Whisper may not open.
        if tokens and tokens[0] in (self.model.generation_config.begin_suppress_tokens or []):
            tokens = self.tokenizer.encode(text, add_special_tokens=False).ids
        return [*tokens, self.end]

    def text(self, tokens: list[int]) -> str:
        return " ".join(self.tokenizer.decode(tokens).split())

    def allow(self, tokens: Collection[int]) -> list[int]:
        """Stop suppressing these tokens, such as `/` or `"`. Returns those that were suppressed."""
        settings = self.model.generation_config
        suppressed = {*(settings.suppress_tokens or [])}
        settings.suppress_tokens = sorted(suppressed.difference(tokens))
        return sorted(suppressed.intersection(tokens))

    @cached_property
    def characters(self) -> Tensor:
        """[vocabulary]: how many characters begin in each token."""
        counts = [len(piece) if piece.isascii() else len(piece.translate(CONTINUATION_BYTES)) for piece in self.pieces]
        return torch.tensor(counts + [0] * (self.vocabulary_size - self.end), device=self.model.device)

    @cached_property
    def spellings(self) -> Tensor:
        """[vocabulary]: equal for tokens that differ only in case and punctuation, and 0 for punctuation alone."""
        classes = {"": 0, "ġ": 0}  # the second is the byte-level space, in lower case
        folded = [classes.setdefault(piece.lower().translate(PUNCTUATION) if _is_ascii(piece) else piece, len(classes))
                  for piece in self.pieces]  # fmt: skip
        return torch.tensor(folded + [0] * (self.vocabulary_size - self.end), device=self.model.device)

    @property
    def vocabulary_size(self) -> int:
        return int(self.model.config.vocab_size)

    @cached_property
    def pieces(self) -> list[str]:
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
