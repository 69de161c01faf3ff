"""The row: one utterance, as it passes from stage to stage."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

CHANNEL_NAMES = {"a": 0, "b": 1, "left": 0, "right": 1}


class Hypothesis(NamedTuple):
    text: str
    logprob: float | None = None  # summed over its tokens; None when the recogniser gave no score


@dataclass(frozen=True, slots=True)
class Row:
    """Each stage fills in its fields with `dataclasses.replace` and passes the others through."""

    id: str
    audio: Path | None = None  # absolute in memory
    start: float | None = None  # seconds into `audio`
    end: float | None = None
    speaker: str | None = None
    text: str | None = None  # the reference
    hypotheses: tuple[Hypothesis, ...] = ()  # best first
    reference_removed: bool | None = None  # the paper's protocol was applied to this row's list
    encoder_hypotheses: tuple[Hypothesis, ...] = ()  # from the encoder's own, untuned Whisper
    corrected: str | None = None
    source: str | None = None  # what gave `corrected`: first_pass, list, encoder, decoder, llm, fallback or untuned
    confidence: float | None = None
    parts: dict[str, str] = field(default_factory=dict)  # what the tuned `decoder` and the `llm` wrote alone
    extra: dict[str, Any] = field(default_factory=dict)  # the user's own keys

    @property
    def identity(self) -> str:
        """The same for one utterance in two files, and not for strangers that share an id or a sentence."""
        return hashlib.blake2b(json.dumps([self.id, self.text]).encode(), digest_size=8).hexdigest()

    @property
    def first_pass(self) -> str:
        return self.hypotheses[0].text if self.hypotheses else ""

    @property
    def has_audio(self) -> bool:
        return self.audio is not None and self.audio.is_file()

    @property
    def language(self) -> str | None:
        """The row's own, as given or as detected."""
        return self.extra.get("language") or None

    @property
    def channel(self) -> int | None:
        """Which channel of `audio` to use, from 0. Any other value, such as a broadcaster's name, chooses none."""
        return channel_number(self.extra.get("channel"))


def channel_number(value: object) -> int | None:
    name = str(value).strip().lower()
    number = re.fullmatch(r"(\d{1,9})(?:\.0)?", name)  # a data frame with gaps writes 1.0
    return int(number[1]) if number else CHANNEL_NAMES.get(name)
