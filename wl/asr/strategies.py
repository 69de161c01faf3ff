"""Two ways to choose the prefixes worth extending: beam search and sampling."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wl.asr.biasing import LIKELY_TOKENS, Biasing, Trie
from wl.asr.checkpoint import Whisper
from wl.asr.search import Step, top_tokens
from wl.runtime.hardware import HOST

SAMPLING_TOP_K = 200
HASH_FACTOR = 6364136223846793005  # odd, so that multiplying by it loses nothing modulo 2**64


class Beams:
    """Beam search that spends no beam on another's words in different case or punctuation."""

    def __init__(self, whisper: Whisper, batch: int, width: int, hotwords: Trie | None = None) -> None:
        self.biasing = Biasing(hotwords, batch) if hotwords else None
        self.end, self.spellings, self.width = whisper.end, whisper.spellings, width
        self.hashes = self.spellings.new_zeros(batch, 1)  # [batch, width]: of each prefix's words
        # Punctuation shifts the same words to a later step, so recent steps' prefixes are remembered too.
        self.seen_keys = self.spellings.new_zeros(batch, 4 * width)
        self.seen_scores = torch.full_like(self.seen_keys, -torch.inf, dtype=torch.float32)

    def extend(self, scores: Tensor, logprobs: Tensor) -> Step:
        if self.biasing:
            best, tokens = self.biasing.candidates(
                logprobs, top_tokens(logprobs, max(self.width + 1, LIKELY_TOKENS))[1]
            )
        else:
            best, tokens = top_tokens(logprobs, self.width + 1)
        totals = (scores[..., None] + best).masked_fill(tokens == self.end, -torch.inf).flatten(1)
        totals, shortlist = totals.topk(min(3 * self.width, totals.shape[1]))  # [batch, candidates]
        parents, tokens = shortlist // best.shape[-1], tokens.flatten(1).gather(1, shortlist)

        spellings, hashes = self.spellings[tokens], self.hashes.gather(1, parents)
        hashes = torch.where(spellings > 0, (hashes + spellings) * HASH_FACTOR, hashes)
        keys = hashes + (spellings == 0)  # words followed by a mark must not lose to the same words before it
        repeats = (keys[..., None] == keys[:, None]).tril(-1).any(-1)
        beaten = (keys[..., None] == self.seen_keys[:, None]) & (totals[..., None] <= self.seen_scores[:, None])
        repeats |= beaten.any(-1) & (spellings > 0)
        totals, order = totals.masked_fill(repeats, -torch.inf).topk(min(self.width, totals.shape[1]))

        if self.biasing:
            self.biasing.choose(shortlist.gather(1, order))
        self.hashes = hashes.gather(1, order)
        self.seen_keys = torch.cat([self.seen_keys, keys.gather(1, order)], 1)[:, -4 * self.width :]
        self.seen_scores = torch.cat([self.seen_scores, totals], 1)[:, -4 * self.width :]
        weakest = totals.where(totals.isfinite(), totals[:, :1]).amin(1, keepdim=True)
        ending = scores + logprobs[..., self.end] >= weakest
        return Step(parents.gather(1, order), tokens.gather(1, order), totals, ending)

    def keep(self, clips: Tensor) -> None:
        self.hashes, self.seen_keys = self.hashes[clips], self.seen_keys[clips]
        self.seen_scores = self.seen_scores[clips]
        if self.biasing:
            self.biasing.keep(clips)


class Samples:
    """Independent top-k samples. Those that agree so far share one prefix, which is run once."""

    def __init__(self, whisper: Whisper, temperatures: Tensor, generators: Sequence[torch.Generator], steps: int):
        device = whisper.model.device
        self.end, self.vocabulary = whisper.end, whisper.vocabulary_size
        self.temperatures = temperatures.to(device)  # [batch, samples]
        self.prefix_of = torch.zeros_like(self.temperatures, dtype=torch.long)  # -1 once a sample has ended
        # Each clip has its own random numbers, so its samples do not depend on its neighbours in the batch.
        draws = [torch.rand(steps, temperatures.shape[1], generator=generator) for generator in generators]
        self.draws = torch.stack(draws).to(device)  # [batch, steps, samples]
        self.taken = self.prefix_of.new_zeros(1)

    def extend(self, scores: Tensor, logprobs: Tensor) -> Step:
        clips = torch.arange(len(scores), device=scores.device)[:, None]
        is_open, parents = self.prefix_of >= 0, self.prefix_of.clamp(min=0)
        best, choices = top_tokens(logprobs, SAMPLING_TOP_K)
        cumulative = (best[clips, parents] / self.temperatures[..., None]).softmax(-1).cumsum(-1)  # [batch, samples, k]
        draws, self.taken = self.draws.index_select(1, self.taken).mT, self.taken + 1
        tokens = choices[clips, parents, torch.searchsorted(cumulative, draws * cumulative[..., -1:]).squeeze(-1)]

        ends = is_open & (tokens == self.end)
        ending = torch.zeros_like(scores).scatter_add(1, parents, ends.float()) > 0
        is_open &= ~ends

        # Number the distinct (parent, token) pairs of each clip.
        pairs, order = (parents * self.vocabulary + tokens).masked_fill(~is_open, -1).sort(1, descending=True)
        numbers = (pairs.diff(dim=1, prepend=pairs[:, :1]) != 0).cumsum(1)
        self.prefix_of = torch.empty_like(numbers).scatter(1, order, numbers).masked_fill(~is_open, -1)
        distinct = torch.full_like(pairs, -1).scatter(1, numbers, pairs)
        if distinct.device == HOST:  # an accelerator would rather run unused slots than wait to be told their number
            distinct = distinct[:, : max(1, int(self.prefix_of.max()) + 1)]
        parents, tokens = distinct.clamp(min=0) // self.vocabulary, distinct.clamp(min=0) % self.vocabulary
        totals = scores.gather(1, parents) + logprobs[clips, parents, tokens]
        return Step(parents, tokens, totals.masked_fill(distinct < 0, -torch.inf), ending)

    def keep(self, clips: Tensor) -> None:
        self.temperatures, self.prefix_of = self.temperatures[clips], self.prefix_of[clips]
        self.draws = self.draws[clips]
