"""The decoding loop. A strategy says which prefixes to extend; this runs them and collects those that end."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.length import allowance, ends_with_a_new_token
from wl.asr.token_rules import TokenRules

TIDY_EVERY = 8  # steps between drops of abandoned tokens; on a GPU, also between waits for the host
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

    def keep_clips(self, clips: Tensor) -> None: ...


class Finished(NamedTuple):
    tokens: list[int]  # without the end token
    logprob: float  # with it
    end_logprob: float  # of it alone


def search(
    whisper: Whisper,
    decoding: Decoding,
    strategy: Strategy,
    prompts: Tensor,
    limits: Sequence[int],
    rules: TokenRules,
    wanted: int,
) -> list[list[Finished]]:
    """Transcripts for each clip. One that reaches its clip's limit in characters ends there.

    Merit is the log-probability for each new token. A clip is done once `wanted` transcripts have ended and no open
    prefix has the merit, or the odds, to show the best of them to be cut short.
    """
    device, (batch, prompt_length) = prompts.device, prompts.shape
    steps = min(whisper.max_tokens, TOKENS_A_CHARACTER * max(limits))
    clips = torch.arange(batch, device=device)
    states = decoding.start(prompts)[:, -1:]  # [batch, width, model width]
    scores = torch.zeros(batch, 1, device=device)
    lengths = torch.ones_like(scores)  # new tokens, counting the end token
    room = torch.tensor(limits, device=device)[:, None]  # [batch, width]: the characters that each prefix may still add
    prefixes = prompts.new_full((batch, 1, steps), whisper.end)
    visible = torch.ones(batch, 1, prompt_length, dtype=torch.bool, device=device)  # [batch, width, past tokens]
    ended = prefixes.expand(-1, 2 * wanted, -1)  # twice, as some will prove to be the same words
    ended_scores = torch.full((batch, 2 * wanted, 3), -torch.inf, device=device)  # the sum, the end token's, merit
    results: dict[int, list[Finished]] = {}

    for length in range(steps):
        logprobs = rules.apply(decoding.logits(states).log_softmax(-1), first=length == 0)
        end_scores = scores + logprobs[..., whisper.end]
        at_limit = (room <= 0) | (length + 1 == steps)
        step = strategy.extend(scores.masked_fill(at_limit, -torch.inf), logprobs)

        end_scores = end_scores.masked_fill(~(step.ending | at_limit), -torch.inf)
        newly_ended = torch.stack([end_scores, logprobs[..., whisper.end].float(), end_scores / lengths], -1)
        ended_scores = torch.cat([ended_scores, newly_ended], 1)
        order = ended_scores[..., -1].topk(2 * wanted).indices
        ended, ended_scores = _pick(torch.cat([ended, prefixes], 1), order), _pick(ended_scores, order)

        tokens, prefixes, visible = step.tokens, _pick(prefixes, step.parents), _pick(visible, step.parents)
        prefixes[..., length] = tokens
        lengths = _pick(lengths, step.parents) + ends_with_a_new_token(prefixes[..., : length + 1])
        room = _pick(room, step.parents) - whisper.characters[tokens]
        sums, ends, merits = ended_scores[:, :1].unbind(-1)  # of the one with most merit
        hopeful = (step.scores / lengths >= merits) | (step.scores >= sums - allowance(ends, lengths - sums / merits))
        settled = ended_scores[:, wanted - 1, 0].isfinite() & ~hopeful.any(1)
        scores = step.scores.masked_fill(settled[:, None], -torch.inf)

        tidy = (length + 1) % TIDY_EVERY == 0 or length + 1 == steps
        if tidy or device.type == "cpu":
            is_open = scores.isfinite().any(1)
            if not is_open.all():
                for clip, texts, sums in zip(
                    *(x[~is_open].tolist() for x in (clips, ended, ended_scores)), strict=True
                ):
                    results[clip] = _finished(texts, sums, whisper.end)
                if not is_open.any():
                    break
                clips, ended, ended_scores = (x[is_open] for x in (clips, ended, ended_scores))
                scores, room, lengths, tokens, prefixes, visible = (
                    x[is_open] for x in (scores, room, lengths, tokens, prefixes, visible)
                )
                decoding.keep_clips(is_open)
                strategy.keep_clips(is_open)
        if tidy:
            visible = _drop_abandoned(decoding, visible)

        itself = torch.eye(tokens.shape[1], dtype=torch.bool, device=device).expand(len(tokens), -1, -1)
        visible = torch.cat([visible, itself], 2)
        states = decoding.feed(tokens, torch.full_like(tokens, prompt_length + length), visible[:, None])
    return [results[clip] for clip in range(batch)]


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


def _drop_abandoned(decoding: Decoding, visible: Tensor) -> Tensor:
    needed = visible.any(1)  # [batch, past tokens]
    kept = needed.byte().argsort(dim=1, descending=True, stable=True)[:, : int(needed.sum(1).max())]
    decoding.keep_past(kept)
    return visible.gather(2, kept[:, None].expand(-1, visible.shape[1], -1))


def _finished(texts: list[list[int]], scores: list[list[float]], end: int) -> list[Finished]:
    return [
        Finished(tokens[: tokens.index(end)], logprob, end_logprob)
        for tokens, (logprob, end_logprob, _) in zip(texts, scores, strict=True)
        if logprob > -torch.inf
    ]
