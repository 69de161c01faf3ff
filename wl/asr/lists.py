"""From encoder output to ranked lists of distinct hypotheses, with Whisper's guards."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

import torch
from torch import Tensor

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.encoder import Frames
from wl.asr.search import Strategy, Transcript, search
from wl.asr.settings import NbestSettings
from wl.asr.strategies import Beams, Samples
from wl.schema.rows import Hypothesis
from wl.scoring.normalize import basic

PAPER_TEMPERATURES = (0.7, 0.8)
PAPER_REDRAW_RISE = (0.1, 0.2)
PAPER_MIN_DISTINCT = 11
# A transcript has stopped early if a longer one is nearly as likely: within this much for each token past the slack.
TOKEN_WORTH, SLACK_TOKENS = 0.7, 6
SILENCE = (Hypothesis(""),)


class Clip(NamedTuple):
    frames: int  # of speech
    language: str
    seed: int = 0


class Candidate(NamedTuple):
    text: str
    transcript: Transcript
    loops: bool
    doubtful: bool


@dataclass
class NbestDecoder:
    whisper: Whisper
    settings: NbestSettings

    def lists(self, frames: Frames, clips: Sequence[Clip]) -> list[tuple[Hypothesis, ...]]:
        settings, guards = self.settings, self.settings.guards
        generators = [torch.Generator().manual_seed(clip.seed) for clip in clips]
        decoding = Decoding(self.whisper.model, frames)
        silent = self._sounds_silent(decoding, len(clips))
        if settings.search == "beam":
            found = self._search(decoding, Beams(self.whisper, len(clips), settings.n), clips, settings.n)
        else:
            found = self._sample_as_the_paper(frames, clips, generators)

        silent = [flag and (not pool or pool[0].doubtful) for flag, pool in zip(silent, found, strict=True)]
        failed = [
            index
            for index, pool in enumerate(found)
            if not silent[index] and all(candidate.loops or candidate.doubtful for candidate in pool)
        ]
        if failed and guards.temperatures:
            temperatures = torch.tensor(guards.temperatures).repeat_interleave(guards.best_of)
            retries = self._sample(frames, clips, generators, failed, temperatures.expand(len(failed), -1))
            for index, pool in zip(failed, retries, strict=True):
                found[index] += pool
        return [SILENCE if flag else self._ranked(pool) for flag, pool in zip(silent, found, strict=True)]

    def detect_languages(self, frames: Frames) -> list[str]:
        codes = list(self.whisper.languages)
        if not codes:
            return ["en"] * len(frames.states)
        logprobs = self._opening(Decoding(self.whisper.model, frames), len(frames.states))
        return [codes[best] for best in logprobs[:, list(self.whisper.languages.values())].argmax(-1).tolist()]

    def _sounds_silent(self, decoding: Decoding, batch: int) -> list[bool]:
        threshold = self.settings.guards.no_speech
        if threshold is None:
            return [False] * batch
        return (self._opening(decoding, batch)[:, self.whisper.no_speech].exp() > threshold).tolist()

    def _opening(self, decoding: Decoding, batch: int) -> Tensor:
        """[batch, vocabulary]: after the start token, Whisper names the language or says that nobody speaks."""
        start = torch.full((batch, 1), self.whisper.prompt("en")[0], device=self.whisper.model.device)
        return decoding.logits(decoding.start(start)[:, 0]).float().log_softmax(-1)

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
        limits = [min(token_limit(clip), self.whisper.max_tokens) for clip in clips]
        found = search(self.whisper, decoding, strategy, prompts, limits, self._banned, wanted)
        return [[self._judge(transcript) for transcript in transcripts] for transcripts in found]

    def _judge(self, transcript: Transcript) -> Candidate:
        guards, text = self.settings.guards, self.whisper.text(transcript.tokens)
        compression = len(text.encode()) / len(zlib.compress(text.encode()))
        mean_logprob = transcript.logprob / (len(transcript.tokens) + 1)
        loops = guards.compression_ratio is not None and compression > guards.compression_ratio
        doubtful = guards.mean_logprob is not None and mean_logprob < guards.mean_logprob
        return Candidate(text, transcript, loops, doubtful)

    def _ranked(self, pool: list[Candidate]) -> tuple[Hypothesis, ...]:
        """Most likely first, without loops and without transcripts that are likely only because they stop early."""
        pool = [candidate for candidate in pool if not candidate.loops] or pool
        if not pool:
            return SILENCE
        fullest = max(_worth(candidate) for candidate in pool) - TOKEN_WORTH * SLACK_TOKENS
        pool.sort(key=lambda candidate: -candidate.transcript.logprob)
        ranked = _distinct(dropwhile(lambda candidate: _worth(candidate) < fullest, pool))
        return tuple(Hypothesis(each.text, round(each.transcript.logprob, 4)) for each in ranked[: self.settings.n])

    @cached_property
    def _banned(self) -> Tensor:
        return self.whisper.banned(self.settings.spell_numbers)


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    by_words: dict[str, Candidate] = {}
    for candidate in candidates:
        by_words.setdefault(basic(candidate.text), candidate)
    return list(by_words.values())


def _worth(candidate: Candidate) -> float:
    return candidate.transcript.logprob + TOKEN_WORTH * candidate.transcript.new_tokens


def token_limit(clip: Clip) -> int:
    """More than the fastest speech needs, so only a loop gets there. Some scripts take several tokens a letter."""
    tokens_a_second = 12 if clip.language == "en" else 50
    return 16 + clip.frames * tokens_a_second // 50
