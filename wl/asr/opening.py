"""Whisper's first token, with which it names the language or says that nobody speaks."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.encoder import Frames
from wl.asr.languages import Probabilities


class Opening:
    """For a batch of clips. The search goes on with its `decoding`, so the audio's keys are computed once."""

    def __init__(self, whisper: Whisper, frames: Frames) -> None:
        self.whisper, self.batch = whisper, len(frames.states)
        self.decoding = Decoding(whisper.model, frames)

    def language_probabilities(self, codes: Sequence[str]) -> list[Probabilities]:
        if len(codes) == 1 or not self.whisper.languages:
            return [{codes[0]: 1.0}] * self.batch
        rows = self._logprobs[:, [self.whisper.languages[code] for code in codes]].softmax(-1).tolist()
        return [dict(zip(codes, row, strict=True)) for row in rows]

    def says_nobody_speaks(self, threshold: float | None) -> list[bool]:
        if threshold is None:
            return [False] * self.batch
        return (self._logprobs[:, self.whisper.no_speech].exp() > threshold).tolist()

    @cached_property
    def _logprobs(self) -> Tensor:
        """[batch, vocabulary]"""
        start = torch.full((self.batch, 1), self.whisper.prompt("en")[0], device=self.whisper.model.device)
        return self.decoding.logits(self.decoding.start(start)[:, 0]).float().log_softmax(-1)
