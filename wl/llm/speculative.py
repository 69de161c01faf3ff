"""Speculative greedy decoding, with the hypotheses as drafts.

The output mostly copies a hypothesis. So each pass checks a whole draft, keeps it up to the first token that the model
would not have chosen, and drafts again from the list. The result is exactly the greedy one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from transformers import DynamicCache

from wl.llm.model import AdaptedLlm

FIRST_DRAFT_TOKENS = 32
REDRAFT_TOKENS = 6
MATCH_TOKENS = 3


@dataclass
class Generation:
    prompt: list[int]
    sources: Sequence[list[int]]  # the hypotheses to draft from, each with its end token, likeliest first
    limit: int
    tokens: list[int] = field(default_factory=list)  # with the end token, unless the limit came first
    logprob: float = 0.0

    def draft(self) -> list[int]:
        if not self.tokens:
            return self.sources[0][:-1][:FIRST_DRAFT_TOKENS]
        for length in range(min(MATCH_TOKENS, len(self.tokens)), 0, -1):
            for source in self.sources:
                ends = [
                    end for end in range(length, len(source)) if source[end - length : end] == self.tokens[-length:]
                ]
                if ends:
                    nearest = min(ends, key=lambda end: abs(end - len(self.tokens)))
                    return source[nearest:-1][:REDRAFT_TOKENS]
        return []

    def accept(self, draft: list[int], choices: list[int], logprobs: list[float], end: int) -> int:
        """Take the model's choices for as long as they follow the draft. Returns how many draft tokens stand."""
        for agreed, (choice, logprob) in enumerate(zip(choices, logprobs, strict=True)):
            self.tokens.append(choice)
            self.logprob += logprob
            if agreed == len(draft) or choice != draft[agreed] or self.is_done(end):
                break
        return agreed

    def is_done(self, end: int) -> bool:
        return self.tokens[-1] == end or len(self.tokens) >= self.limit


def write_greedily(model: AdaptedLlm, batch: list[Generation], features: Sequence[Tensor] | None, end: int) -> None:
    device = model.embeddings.device
    fused, cache = model.bind_audio(features, reuse=True), DynamicCache()
    valid = torch.zeros(len(batch), 0, dtype=torch.bool, device=device)  # [batch, cached]: not padding, not rejected
    while True:
        known = [generation.tokens[-1:] or generation.prompt for generation in batch]  # certain, but not yet cached
        drafts = [generation.draft() for generation in batch]
        fed = [tokens + draft for tokens, draft in zip(known, drafts, strict=True)]
        index = torch.arange(max(map(len, fed)), device=device)
        tokens = torch.tensor([row + [end] * (len(index) - len(row)) for row in fed], device=device)
        causal = (index <= index[:, None]).expand(len(batch), -1, -1)
        visible = torch.cat([valid[:, None].expand(-1, len(index), -1), causal], 2)
        states = model(tokens, valid.sum(1, keepdim=True) + index, visible[:, None], fused, cache)

        predictors = [states[row, len(known[row]) - 1 : len(fed[row])] for row in range(len(batch))]
        logprobs, choices = (x.cpu() for x in model.logits(torch.cat(predictors)).float().log_softmax(-1).max(-1))
        counts = [len(draft) + 1 for draft in drafts]
        accepted = [
            len(tokens) + generation.accept(draft, chosen.tolist(), scores.tolist(), end)
            for generation, tokens, draft, chosen, scores in zip(
                batch, known, drafts, choices.split(counts), logprobs.split(counts), strict=True
            )
        ]
        valid = torch.cat([valid, index < torch.tensor(accepted, device=device)[:, None]], 1)

        unfinished = [row for row, generation in enumerate(batch) if not generation.is_done(end)]
        if not unfinished:
            return
        if len(unfinished) < len(batch):
            batch, valid = [batch[row] for row in unfinished], valid[unfinished]
            cache.batch_select_indices(torch.tensor(unfinished, device=device))
            fused.keep_rows(unfinished)
