"""Which tokens a transcript may hold."""

import string
from dataclasses import dataclass

import torch
from torch import Tensor

from wl.asr.checkpoint import Whisper


@dataclass(frozen=True)
class TokenRules:
    banned: Tensor  # token numbers, as is the next
    banned_first: Tensor
    digits: Tensor | None = None  # token numbers; None allows digits
    words: Tensor | None = None  # [vocabulary]: 1 for a token that could spell a number in their place

    @classmethod
    def of(cls, whisper: Whisper, spell_numbers: bool) -> TokenRules:
        def tensor(tokens: set[int]) -> Tensor:
            return torch.tensor(sorted(tokens), dtype=torch.long, device=whisper.model.device)

        settings = whisper.model.generation_config
        banned = {*(settings.suppress_tokens or []), *range(whisper.end + 1, whisper.vocabulary_size)} - {whisper.end}
        first = tensor({*(settings.begin_suppress_tokens or [])})
        if not spell_numbers:
            return cls(tensor(banned), first)
        digits = {token for token, piece in enumerate(whisper.pieces) if not set(piece).isdisjoint(string.digits)}
        words = (whisper.spellings > 0).index_fill(0, tensor(banned | digits), False)
        return cls(tensor(banned | digits), first, tensor(digits), words.float())

    def apply(self, logprobs: Tensor, first: bool) -> Tensor:
        """[batch, width, vocabulary], changed in place."""
        if self.digits is not None and self.words is not None:
            # A digit means that the speech goes on, so its probability passes to the words and not to the end.
            words, chances = self.words.to(logprobs.dtype), logprobs.exp()
            least = max(1e-12, torch.finfo(words.dtype).tiny)
            gain = (chances[..., self.digits].sum(-1) / (chances @ words).clamp(min=least)).log1p()
            logprobs.addcmul_(gain[..., None].to(words.dtype), words)
        logprobs.index_fill_(-1, self.banned, -torch.inf)
        return logprobs.index_fill_(-1, self.banned_first, -torch.inf) if first else logprobs
