"""Speculative greedy decoding, with the hypotheses as drafts.

The output mostly copies a hypothesis. So each pass checks a whole draft, keeps it up to the first token that the model
would not have chosen, and drafts again from the list. The result is exactly the greedy one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from wl.llm.fusion import FusedBatch
from wl.llm.model import AdaptedLlm
from wl.models.attention import KvCache
from wl.runtime.hardware import HOST, STEPS_BETWEEN_WAITS, fixed_size

FIRST_DRAFT_TOKENS = 32
REDRAFT_TOKENS = 7
MATCH_TOKENS = 3  # the last ones written, which show where in a hypothesis to go on from
NOTHING = -1  # pads tokens; the model never chooses it, so a draft ends there


@dataclass
class Generation:
    prompt: list[int]
    sources: Sequence[list[int]]  # the hypotheses to draft from, each with its end token, likeliest first
    limit: int
    tokens: list[int] = field(default_factory=list)  # with the end token, unless the limit came first
    logprob: float = 0.0


class Outputs(NamedTuple):
    """What has been written so far. Each tensor is [batch, 1] unless it says otherwise."""

    rows: Tensor
    tokens: Tensor  # [batch, room], after MATCH_TOKENS of padding; those past `lengths` were rejected
    lengths: Tensor
    logprobs: Tensor
    limits: Tensor  # a row is done when its length is here; the end token brings it forward
    prompt_lengths: Tensor
    sources: Tensor  # [batch, hypotheses, places + MATCH_TOKENS + REDRAFT_TOKENS]


def write_greedily(model: AdaptedLlm, batch: list[Generation], fused: FusedBatch, end: int) -> None:
    outputs = SpeculativeDecoding(model, batch, fused, end).run()
    tokens = outputs.tokens[:, MATCH_TOKENS:].tolist()
    rows, lengths, logprobs = (each[:, 0].tolist() for each in (outputs.rows, outputs.lengths, outputs.logprobs))
    for row, written, length, logprob in zip(rows, tokens, lengths, logprobs, strict=True):
        batch[row].tokens, batch[row].logprob = written[:length], logprob


class SpeculativeDecoding:
    def __init__(self, model: AdaptedLlm, batch: Sequence[Generation], fused: FusedBatch, end: int) -> None:
        """Reads the prompts, and with them the first drafts."""
        self.model, self.fused, self.end, self.device = model, fused, end, model.embeddings.device
        drafts = [each.sources[0][:-1][:FIRST_DRAFT_TOKENS] for each in batch]
        fed = self._padded([each.prompt + draft for each, draft in zip(batch, drafts, strict=True)]).clamp(min=0)
        longest = max(len(each.prompt) + each.limit for each in batch) + REDRAFT_TOKENS
        self.cache = KvCache(fixed_size(max(longest, fed.shape[1]), self.device))

        count = max(len(each.sources) for each in batch)
        texts = [source[:-1] for each in batch for source in (*each.sources, *[[]] * count)[:count]]
        sources = pad(self._padded(texts), (MATCH_TOKENS, REDRAFT_TOKENS), value=NOTHING).unflatten(0, (-1, count))
        facts = [[row, each.limit, len(each.prompt)] for row, each in enumerate(batch)]
        rows, limits, prompt_lengths = torch.tensor(facts, device=self.device).split(1, 1)
        first = self._padded(drafts)
        tokens = rows.new_full((len(batch), MATCH_TOKENS + self.cache.capacity + first.shape[1]), NOTHING)
        self.open = Outputs(rows, tokens, rows * 0, rows * 0.0, limits, prompt_lengths, sources)
        self.done: list[Outputs] = []

        positions = self._range(fed.shape[1])[None]
        states = model(fed, positions, None, self.fused, self.cache)
        predictors = (prompt_lengths - 1 + self._range(first.shape[1] + 1)).clamp(max=fed.shape[1] - 1)
        self._accept(first, states[rows, predictors])

    def run(self) -> Outputs:
        while self.drop_finished():
            for _ in range(1 if self.device == HOST else STEPS_BETWEEN_WAITS):
                self.step()
        return Outputs(*map(torch.cat, zip(*self.done, self.open, strict=True)))

    def step(self) -> None:
        """Check a new draft for each row. It changes no shape, and never waits for the device."""
        written = self.open
        recent = written.tokens.gather(1, written.lengths + self._range(MATCH_TOKENS))
        draft = self._draft(recent)
        fed = torch.cat([recent[:, -1:], draft], 1).clamp(min=0)
        positions = written.prompt_lengths + written.lengths - 1 + self._range(fed.shape[1])
        visible = self._range(self.cache.capacity) <= positions[:, None, :, None]  # rejected tokens are overwritten
        self._accept(draft, self.model(fed, positions, visible, self.fused, self.cache))

    def drop_finished(self) -> bool:
        """Returns whether any row is open."""
        is_done = (self.open.lengths >= self.open.limits)[:, 0]
        open_rows = len(is_done) - int(is_done.sum())
        batch = fixed_size(open_rows, self.device)
        if 0 < batch < len(is_done):
            order = is_done.byte().argsort(stable=True)
            self.done.append(Outputs(*(each[order[batch:]] for each in self.open)))
            self.open = Outputs(*(each[order[:batch]] for each in self.open))
            self.cache.keep(order[:batch])
            self.fused.keep_rows(order[:batch])
        return open_rows > 0

    def _draft(self, recent: Tensor) -> Tensor:
        """What follows the longest match with `recent`: in the likeliest hypothesis, at the nearest place."""
        windows = self.open.sources.unfold(2, MATCH_TOKENS + REDRAFT_TOKENS, 1)  # [batch, hypotheses, places, window]
        batch, hypotheses, places, _ = windows.shape
        matched = (windows[..., :MATCH_TOKENS] == recent[:, None, None]).flip(-1).cumprod(-1).sum(-1)
        distance = (self._range(places) - self.open.lengths.clamp(max=places - 1)).abs()[:, None]
        best = ((matched * hypotheses - self._range(hypotheses)[:, None]) * places - distance).flatten(1).argmax(1)
        return windows[self._range(batch), best // places, best % places, MATCH_TOKENS:]

    def _accept(self, draft: Tensor, states: Tensor) -> None:
        """Take the model's choices for as long as they follow the draft. `states` are [batch, draft + 1, width]."""
        old = self.open
        logprobs, choices = self.model.logits(states).log_softmax(-1, dtype=torch.float32).max(-1)
        agreed = ((choices[:, :-1] == draft) & (draft != self.end)).cumprod(1).sum(1, keepdim=True)
        places = old.lengths + self._range(choices.shape[1])
        lengths = torch.minimum(old.lengths + agreed + 1, old.limits)
        stands = places < lengths
        tokens = old.tokens.scatter(1, MATCH_TOKENS + places, choices)
        sums = old.logprobs + logprobs.where(stands, 0).sum(1, keepdim=True)
        limits = lengths.where((stands & (choices == self.end)).any(1, keepdim=True), old.limits)
        self.open = Outputs(old.rows, tokens, lengths, sums, limits, old.prompt_lengths, old.sources)

    def _padded(self, rows: Sequence[list[int]]) -> Tensor:
        width = fixed_size(max(1, *map(len, rows)), self.device)
        return torch.tensor([row + [NOTHING] * (width - len(row)) for row in rows], device=self.device)

    def _range(self, count: int) -> Tensor:
        return torch.arange(count, device=self.device)
