"""From encoder output to ranked lists of distinct hypotheses, with Whisper's guards."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from wl.asr.biasing import Trie
from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.encoder import Frames
from wl.asr.length import RATHER_GO_ON, cut_short, new_tokens
from wl.asr.opening import Opening
from wl.asr.search import Finished, Search, Strategy
from wl.asr.settings import NbestSettings
from wl.asr.strategies import Beams, Samples
from wl.asr.token_rules import TokenRules
from wl.schema.rows import Hypothesis
from wl.scoring.hotwords import Hotwords
from wl.scoring.normalize import basic

PAPER_TEMPERATURES = (0.7, 0.8)
PAPER_REDRAW_RISE = (0.1, 0.2)
PAPER_MIN_DISTINCT = 11
SPARSE_FRAMES = 35  # for each token, or 0.7 s: what Whisper invents is as a rule sparser, and speech denser
SILENCE = (Hypothesis(""),)


class Clip(NamedTuple):
    frames: int  # of speech
    language: str
    seed: int = 0
    voice: float | None = 1.0  # how surely it holds one; None for digital silence


class Candidate(NamedTuple):
    text: str
    finished: Finished
    doubtful: bool


@dataclass
class NbestDecoder:
    whisper: Whisper
    settings: NbestSettings

    def lists(
        self, frames: Frames, clips: Sequence[Clip], opening: Opening | None = None
    ) -> list[tuple[Hypothesis, ...]]:
        settings, guards = self.settings, self.settings.guards
        generators = [torch.Generator().manual_seed(clip.seed) for clip in clips]
        opening = opening or Opening(self.whisper, frames)
        decoding, nobody_speaks = opening.decoding, opening.says_nobody_speaks(guards.no_speech)
        if settings.search == "beam":
            found = self._search(decoding, Beams(self.whisper, len(clips), settings.n, self._trie), clips, settings.n)
        else:
            found = self._sample_as_the_paper(frames, clips, generators)

        silent = list(map(self._is_silent, clips, found, nobody_speaks, strict=True))
        failed = [index for index, pool in enumerate(found) if not silent[index] and all(map(self._is_suspect, pool))]
        if failed and guards.temperatures:
            temperatures = torch.tensor(guards.temperatures).repeat_interleave(guards.best_of)
            retries = self._sample(frames, clips, generators, failed, temperatures.expand(len(failed), -1))
            for index, pool in zip(failed, retries, strict=True):
                found[index] += pool
        return [SILENCE if flag else self._ranked(pool) for flag, pool in zip(silent, found, strict=True)]

    def _is_silent(self, clip: Clip, pool: Sequence[Candidate], nobody_speaks: bool) -> bool:
        """Neither judge of silence is enough alone: large Whispers write on noise, and the other misses odd voices."""
        if not pool or clip.voice is None:
            return True
        if clip.voice < (self.settings.guards.voice or 0):
            return pool[0].doubtful or new_tokens(pool[0].finished.tokens) * SPARSE_FRAMES < clip.frames
        return nobody_speaks and pool[0].doubtful

    def _sample_as_the_paper(
        self, frames: Frames, clips: Sequence[Clip], generators: Sequence[torch.Generator]
    ) -> list[list[Candidate]]:
        def uniform(bounds: tuple[float, float]) -> Tensor:
            draws = torch.stack([torch.empty(1).uniform_(*bounds, generator=generator) for generator in generators])
            return draws.expand(-1, self.settings.samples)

        temperatures = uniform(PAPER_TEMPERATURES)
        hotter = temperatures + uniform(PAPER_REDRAW_RISE)
        found = self._sample(frames, clips, generators, list(range(len(clips))), temperatures)
        enough = min(PAPER_MIN_DISTINCT, self.settings.n)
        if sparse := [index for index, pool in enumerate(found) if len(_distinct(pool)) < enough]:
            for index, pool in zip(
                sparse, self._sample(frames, clips, generators, sparse, hotter[sparse]), strict=True
            ):
                found[index] = pool
        return found

    def _sample(
        self,
        frames: Frames,
        clips: Sequence[Clip],
        generators: Sequence[torch.Generator],
        chosen: list[int],
        temperatures: Tensor,
    ) -> list[list[Candidate]]:
        strategy = Samples(self.whisper, temperatures, [generators[i] for i in chosen], self.whisper.max_tokens)
        decoding = Decoding(self.whisper.model, frames.select(chosen))
        return self._search(decoding, strategy, [clips[i] for i in chosen], temperatures.shape[1])

    def _search(
        self, decoding: Decoding, strategy: Strategy, clips: Sequence[Clip], wanted: int
    ) -> list[list[Candidate]]:
        prompts = torch.tensor([self.whisper.prompt(clip.language) for clip in clips], device=self.whisper.model.device)
        limits = [character_limit(clip.frames) for clip in clips]
        found = Search(self.whisper, decoding, strategy, prompts, limits, self._rules, wanted).run()
        return [_whole([self._candidate(finished) for finished in pool]) for pool in found]

    def _candidate(self, finished: Finished) -> Candidate:
        tokens, logprob, _ = finished
        floor = self.settings.guards.mean_logprob
        doubtful = floor is not None and logprob / (len(tokens) + 1) < floor
        text = self.whisper.text(tokens)
        return Candidate(self._hotwords.respelled(text) if self._hotwords else text, finished, doubtful)

    def _is_suspect(self, candidate: Candidate) -> bool:
        """On hard audio a cheap loop can fill every beam. Whisper would then rather go on than end any of them."""
        return candidate.doubtful or candidate.finished.end_logprob < RATHER_GO_ON or self._may_loop(candidate.text)

    def _may_loop(self, text: str) -> bool:
        """Only a reason to draw more candidates. Characters are counted, since some scripts take three bytes each."""
        ceiling = self.settings.guards.compression_ratio
        return ceiling is not None and len(text) > ceiling * len(zlib.compress(text.encode()))

    def _ranked(self, pool: list[Candidate]) -> tuple[Hypothesis, ...]:
        ranked = _distinct(_whole(pool))
        return (
            tuple(Hypothesis(each.text, round(each.finished.logprob, 4)) for each in ranked[: self.settings.n])
            or SILENCE
        )

    @cached_property
    def _trie(self) -> Trie | None:
        return Trie.of(self.whisper, self.settings.hotwords) if self.settings.hotwords else None

    @cached_property
    def _hotwords(self) -> Hotwords | None:
        return Hotwords(self.settings.hotwords) if self.settings.hotwords else None

    @cached_property
    def _rules(self) -> TokenRules:
        return TokenRules.of(self.whisper, bool(self.settings.spell_numbers))


def _whole(pool: Sequence[Candidate]) -> list[Candidate]:
    """Those that are not cut short, likeliest first."""
    if not pool:
        return []
    tokens, logprobs, ends = zip(*(each.finished for each in pool), strict=True)
    whole = [each for each, is_short in zip(pool, cut_short(logprobs, tokens, ends), strict=True) if not is_short]
    return sorted(whole, key=lambda each: -each.finished.logprob)


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    by_words: dict[str, Candidate] = {}
    for candidate in candidates:
        by_words.setdefault(basic(candidate.text), candidate)
    return list(by_words.values())


def character_limit(frames: int) -> int:
    """Fifty a second is twice the fastest speech in any script, so only a loop gets there."""
    return 16 + frames
