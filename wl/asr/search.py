"""The decoding loop. A strategy says which prefixes to extend; this runs them and collects those that end."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.length import allowance, extended_runs, last_tokens
from wl.asr.token_rules import TokenRules
from wl.runtime.hardware import HOST, STEPS_BETWEEN_WAITS, fixed_size

TOKENS_A_CHARACTER = 2  # at the limit of speed; scripts that Whisper spells in bytes are spoken far below it


class Step(NamedTuple):
    """A strategy's choice. A score of -inf marks an unused slot."""

    parents: Tensor  # [batch, new width]: the prefix that each new one extends
    tokens: Tensor  # [batch, new width]
    scores: Tensor  # [batch, new width]: summed log-probabilities
    ending: Tensor  # [batch, old width]: the old prefixes that end here


class Strategy(Protocol):
    def extend(self, scores: Tensor, logprobs: Tensor) -> Step:
        """From prefixes' scores [batch, width] and next-token log-probabilities [batch, width, vocabulary]."""

    def keep(self, clips: Tensor) -> None: ...


class Finished(NamedTuple):
    tokens: list[int]  # without the end token
    logprob: float  # with it
    end_logprob: float  # of it alone


class Prefixes(NamedTuple):
    """The transcripts that are still open. Each tensor is [batch, width, …]."""

    tokens: Tensor  # the last of each, which the decoder has yet to be fed
    scores: Tensor
    lengths: Tensor  # new tokens, counting the end token
    room: Tensor  # the characters that each may still add
    runs: Tensor  # [batch, width, steps]: all its tokens, as `extended_runs` has them
    visible: Tensor  # [batch, width, slots]: where the cache holds its tokens


class Ended(NamedTuple):
    """The transcripts that have ended, those with most merit first. Each tensor is [batch, …]."""

    clips: Tensor
    runs: Tensor  # [batch, kept, steps]
    scores: Tensor  # [batch, kept, 3]: the sum, the end token's and the merit


class Search:
    """Finds transcripts for each clip. One that reaches its clip's limit in characters ends there.

    Merit is the log-probability for each new token. A clip is done once `wanted` transcripts have ended and no open
    prefix has the merit, or the odds, to show the best of them to be cut short.
    """

    def __init__(
        self,
        whisper: Whisper,
        decoding: Decoding,
        strategy: Strategy,
        prompts: Tensor,
        limits: Sequence[int],
        rules: TokenRules,
        wanted: int,
    ) -> None:
        self.decoding, self.strategy, self.rules, self.wanted = decoding, strategy, rules, wanted
        self.end, self.characters, self.device = whisper.end, whisper.characters, prompts.device
        batch, self.prompt_length = prompts.shape
        self.steps = min(whisper.max_tokens, TOKENS_A_CHARACTER * max(limits))
        self.length, self.next_slot = prompts.new_zeros(1), prompts.new_zeros(1)  # tensors, so no step is a new graph
        self.free_slots = 0
        scores = torch.zeros(batch, 1, device=self.device)
        runs = prompts.new_zeros(batch, 1, fixed_size(self.steps, self.device))
        room = torch.tensor(limits, device=self.device)[:, None]
        self.open = Prefixes(prompts[:, -1:], scores, scores + 1, room, runs, prompts[:, None] >= 0)
        kept = 2 * wanted  # as some will prove to be the same words
        nothing = scores.new_full((batch, kept, 3), -torch.inf)
        self.ended = Ended(torch.arange(batch, device=self.device), runs.expand(-1, kept, -1), nothing)
        self.dropped: list[Ended] = []
        self._extend(decoding.start(prompts)[:, -1:], first=True)

    def run(self) -> list[list[Finished]]:
        for taken in range(self.steps - 1):
            is_due = taken % STEPS_BETWEEN_WAITS == 0 or self.free_slots < self.open.tokens.shape[1]
            if (is_due or self.device == HOST) and not self.tidy(make_room=is_due):
                break
            self.free_slots -= self.open.tokens.shape[1]
            self.step()
        clips, runs, scores = map(torch.cat, zip(*self.dropped, self.ended, strict=True))
        order = clips.argsort()
        tokens = last_tokens(runs[order])
        tokens = tokens[..., : int((tokens >= 0).sum(-1).max())]
        return list(map(_finished, tokens.tolist(), scores[order].tolist(), strict=True))

    def step(self) -> None:
        """Feed every prefix's last token, and extend them. It changes no shape, and never waits for the device."""
        tokens, visible = self.open.tokens, self.open.visible
        slots = self.next_slot + torch.arange(tokens.shape[1], device=self.device)
        visible = visible | (slots[:, None] == torch.arange(visible.shape[2], device=self.device))
        self.open, self.next_slot = self.open._replace(visible=visible), self.next_slot + tokens.shape[1]
        position = self.prompt_length + self.length - 1
        self._extend(self.decoding.feed(tokens, position, visible[:, None], slots[None]))

    def tidy(self, make_room: bool) -> bool:
        """Drop finished clips, and perhaps the cached tokens of abandoned prefixes. Returns whether any is open."""
        alive = self.open.scores.isfinite()
        is_open, needed = alive.any(1), (self.open.visible & alive[..., None]).any(1)  # [batch], [batch, slots]
        open_clips, most_needed = torch.stack([is_open.sum(), needed.sum(1).max()]).tolist()
        batch = fixed_size(open_clips, self.device)
        if not open_clips or (batch >= len(is_open) and not make_room):
            return bool(open_clips)
        order = _true_first(is_open)
        clips, slots = order[:batch], None
        self.dropped.append(Ended(*(each[order[batch:]] for each in self.ended)))
        self.ended = Ended(*(each[clips] for each in self.ended))
        self.open = Prefixes(*(each[clips] for each in self.open))
        if make_room:
            width = self.open.tokens.shape[1]
            self.free_slots = fixed_size(most_needed + STEPS_BETWEEN_WAITS * width, self.device) - most_needed
            self.next_slot = torch.full_like(self.next_slot, most_needed)
            kept = _true_first(needed[clips])[:, :most_needed]
            visible = self.open.visible.gather(2, kept[:, None].expand(-1, width, -1))
            self.open = self.open._replace(visible=pad(visible, (0, self.free_slots)))
            slots = pad(kept, (0, self.free_slots))
        self.decoding.keep(clips, slots)
        self.strategy.keep(clips)
        return True

    def _extend(self, states: Tensor, first: bool = False) -> None:
        """From the decoder's states [batch, width, model width]."""
        old = self.open
        logprobs = self.rules.apply(self.decoding.logits(states).log_softmax(-1), first)
        at_limit = (old.room <= 0) | (self.length + 1 == self.steps)
        step = self.strategy.extend(old.scores.masked_fill(at_limit, -torch.inf), logprobs)
        self._collect(step.ending | at_limit, logprobs[..., self.end].float())

        lengths, room, runs, visible = (_pick(each, step.parents) for each in old[2:])
        last = runs.index_select(2, (self.length - 1).clamp(min=0))
        run = extended_runs(last, step.tokens[..., None])
        lengths = lengths + (runs != run).all(-1)
        sums, ends, merits = self.ended.scores[:, :1].unbind(-1)  # of the one with most merit
        hopeful = (step.scores / lengths >= merits) | (step.scores >= sums - allowance(ends, lengths - sums / merits))
        settled = self.ended.scores[:, self.wanted - 1, 0].isfinite() & ~hopeful.any(1)
        scores = step.scores.masked_fill(settled[:, None], -torch.inf)
        room = room - self.characters[step.tokens]
        self.open = Prefixes(step.tokens, scores, lengths, room, runs.index_copy_(2, self.length, run), visible)
        self.length = self.length + 1

    def _collect(self, ending: Tensor, end_logprobs: Tensor) -> None:
        sums = (self.open.scores + end_logprobs).masked_fill(~ending, -torch.inf)
        scores = torch.cat([self.ended.scores, torch.stack([sums, end_logprobs, sums / self.open.lengths], -1)], 1)
        best = scores[..., -1].topk(2 * self.wanted).indices
        runs = torch.cat([self.ended.runs, self.open.runs], 1)
        self.ended = Ended(self.ended.clips, _pick(runs, best), _pick(scores, best))


def top_tokens(logprobs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """A faster `topk` over the last axis: the best tokens can only lie in the groups with the best maxima."""
    size = logprobs.shape[-1]
    group = int((size / count) ** 0.5)
    if group < 2:
        return logprobs.topk(min(count, size))
    groups = size // group
    maxima = logprobs[..., : group * groups].unflatten(-1, (group, groups)).amax(-2)
    members = maxima.topk(count).indices[..., None] + groups * torch.arange(group, device=logprobs.device)
    remainder = torch.arange(group * groups, size, device=logprobs.device).expand(*logprobs.shape[:-1], -1)
    shortlist = torch.cat([members.flatten(-2), remainder], -1)
    best, where = logprobs.gather(-1, shortlist).topk(count)
    return best, shortlist.gather(-1, where)


def _pick(rows: Tensor, index: Tensor) -> Tensor:
    """[batch, old, n] by [batch, new] -> [batch, new, n]"""
    return rows[torch.arange(len(rows), device=rows.device)[:, None], index]


def _true_first(flags: Tensor) -> Tensor:
    """Indices along the last axis."""
    return flags.byte().argsort(dim=-1, descending=True, stable=True)


def _finished(texts: list[list[int]], scores: list[list[float]]) -> list[Finished]:
    return [
        Finished([token for token in tokens if token >= 0], logprob, end_logprob)
        for tokens, (logprob, end_logprob, _) in zip(texts, scores, strict=True)
        if logprob > -torch.inf
    ]
