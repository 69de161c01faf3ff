"""A CTC head on the tuned encoder, as in hybrid CTC/attention (Watanabe et al., 2017).

It has to find every letter in the frames, in order, so it cannot loop or invent a word. Its mistakes are not the
decoder's, which makes it a second judge of the candidates, and a cheap one.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import regex
import torch
from anyascii import anyascii
from torch import Tensor, nn
from torch.nn.functional import ctc_loss, gelu, pad

from wl.asr.encoder import Frames
from wl.scoring.normalize import basic

WIDTH, CONTEXT_FRAMES = 256, 5
# ASCII has a class for each character, and all other letters share the rest by their code points, which keeps those of
# one alphabet apart. So no alphabet is stored, and a continued run may meet new letters.
ASCII_CLASSES, SHARED_CLASSES = 128, 255
BLANK = ASCII_CLASSES + SHARED_CLASSES

_SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}]")  # there are thousands, so they are spelled by their sound


def letter_classes(text: str) -> list[int]:
    spelled = _SYLLABLE.sub(lambda syllable: anyascii(syllable[0]).lower(), basic(text))
    return [min(code, ASCII_CLASSES + (code - ASCII_CLASSES) % SHARED_CLASSES) for code in map(ord, spelled)]


class CtcHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.context = nn.Linear(CONTEXT_FRAMES * width, WIDTH)
        self.letters = nn.Linear(WIDTH, BLANK + 1)

    def loss(self, frames: Frames, texts: Sequence[str]) -> Tensor:
        """Summed over the clips. A text with more letters than its clip has frames adds nothing."""
        logprobs, lengths = self(frames)
        return _costs(logprobs, lengths, texts, zero_infinity=True).sum()

    def score(self, frames: Frames, texts: Sequence[Sequence[str]]) -> list[list[float]]:
        """The log-probability of each of a clip's texts; -inf for one that cannot fit into it."""
        logprobs, lengths = self(frames)
        costs = [
            _costs(logprobs[:length, clip, None].expand(-1, len(choices), -1), [length] * len(choices), choices)
            for clip, (length, choices) in enumerate(zip(lengths, texts, strict=True))
        ]
        return [row.tolist() for row in (-torch.cat(costs)).cpu().split(list(map(len, texts)))]

    def forward(self, frames: Frames) -> tuple[Tensor, list[int]]:
        """Log-probabilities [frames, batch, classes], and how many frames each clip has before its thinned padding."""
        is_dense = frames.bias.flatten(1) == 0
        lengths = is_dense.sum(1).tolist()
        states = (frames.states * is_dense[..., None])[:, : max(lengths)]
        windows = pad(states, (0, 0, *[CONTEXT_FRAMES // 2] * 2)).unfold(1, CONTEXT_FRAMES, 1)
        logits = self.letters(gelu(self.context(windows.flatten(2))))
        return logits.log_softmax(-1, dtype=torch.float32).transpose(0, 1), lengths


def _costs(logprobs: Tensor, lengths: list[int], texts: Sequence[str], zero_infinity: bool = False) -> Tensor:
    spellings = list(map(letter_classes, texts))
    targets = torch.tensor([*chain(*spellings)], dtype=torch.long, device=logprobs.device)
    sizes: tuple[Any, Any] = lengths, list(map(len, spellings))  # torch takes lists, though its types do not say so
    return ctc_loss(logprobs, targets, *sizes, BLANK, "none", zero_infinity)
