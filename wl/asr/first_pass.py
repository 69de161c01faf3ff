"""The first pass: clips in, hypotheses and encoder features out."""

import os
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import decoding_budget, decoding_size
from wl.asr.encoder import Frames, encode_each, encoded_frames, speech_frames
from wl.asr.languages import Probabilities, choose_language
from wl.asr.lists import SILENCE, Clip, NbestDecoder
from wl.asr.opening import Opening
from wl.asr.settings import AUTO, NbestSettings
from wl.asr.voice_activity import VoiceActivity
from wl.data.audio import SAMPLE_RATE
from wl.data.levels import INAUDIBLE_PEAK
from wl.runtime.batching import map_batched
from wl.runtime.hardware import HOST, best_device, placement
from wl.runtime.progress import Advance
from wl.schema.errors import WlError
from wl.schema.limits import MAX_CLIP_SECONDS
from wl.schema.rows import Hypothesis

# Turbo is the more accurate, but its encoder does seven times the work, which only an accelerator has to spare.
ACCELERATOR_WHISPER, CPU_WHISPER = "openai/whisper-large-v3-turbo", "openai/whisper-small"
VOICED_FRAMES = 5  # of the voice-activity model, a sixth of a second; the shortest words are longer


@dataclass(frozen=True)
class Recognition:
    hypotheses: tuple[Hypothesis, ...]
    language: str
    encoder_hypotheses: tuple[Hypothesis, ...] = ()
    features: Tensor | None = None  # [speech frames, width], 16-bit
    language_probabilities: Probabilities = field(default_factory=dict)  # empty when the language was given


class Audio(NamedTuple):
    samples: np.ndarray
    language: str | None
    voice: float | None = None  # as `Clip` has it, once it has been rated


def default_whisper() -> str:
    """The best that suits the hardware. Every command starts from it, so a run holds what its user would have had."""
    return os.environ.get("WL_WHISPER") or (CPU_WHISPER if best_device().type == "cpu" else ACCELERATOR_WHISPER)


def with_default_models(settings: NbestSettings) -> NbestSettings:
    return settings.updated({key: default_whisper() for key in ("asr", "encoder") if getattr(settings, key) == AUTO})


class FirstPass:
    def __init__(self, settings: NbestSettings) -> None:
        self.settings = settings = with_default_models(settings)
        self.asr = Whisper.load(settings.asr, *placement(settings.precision))
        self.asr.prompt(settings.language or "en")  # refuses an unknown language before any work
        self.encoder: Whisper | None = None
        if settings.encoder is not None:
            same = settings.encoder == settings.asr
            self.encoder = self.asr if same else Whisper.load(settings.encoder, *placement(settings.precision))
        self._decoder = NbestDecoder(self.asr, settings)
        self._encoder_decoder = None
        if self.encoder is not None and self.encoder is not self.asr and settings.encoder_n:
            # Only the first pass decides on silence, and doubtful text is still a useful candidate.
            changes = {"n": settings.encoder_n, "search": "beam", "guards.mean_logprob": None}
            changes |= {"guards.no_speech": None, "guards.voice": None}
            self._encoder_decoder = NbestDecoder(self.encoder, settings.updated(changes))

    @torch.inference_mode()
    def recognise(
        self,
        clips: Sequence[np.ndarray],
        language: str | Sequence[str | None] | None = None,
        advance: Advance | None = None,
        expected: Collection[str] = (),
    ) -> list[Recognition]:
        """`clips` are mono, 16 kHz. `language`, for all or for each, takes the place of the settings'.

        Where neither gives one it is detected, in favour of the `expected` languages.
        """
        for clip in clips:
            if len(clip) > MAX_CLIP_SECONDS * SAMPLE_RATE:
                raise WlError(f"a clip is {len(clip) / SAMPLE_RATE:.1f} s long; the limit is {MAX_CLIP_SECONDS:.0f} s")
        given = [language] * len(clips) if language is None or isinstance(language, str) else language
        items = [Audio(clip, told or self.settings.language) for clip, told in zip(clips, given, strict=True)]
        return map_batched(
            partial(self._recognise_batch, expected), items, *self._batching(clips), advance, self._rated
        )

    @torch.inference_mode()
    def detect_languages(self, clips: Sequence[np.ndarray]) -> list[Probabilities]:
        def detect(batch: list[np.ndarray]) -> list[Probabilities]:
            return self._language_probabilities(Opening(self._detector, self._encode(self._detector, batch)))

        return map_batched(detect, clips, *self._batching(clips))

    def _recognise_batch(self, expected: Collection[str], items: list[Audio]) -> list[Recognition]:
        audio = [item.samples for item in items]
        frames = encoder_frames = self._encode(self.asr, audio)
        if self.encoder and not self._share_an_encoder_pass(self.encoder):
            encoder_frames = self._encode(self.encoder, audio)
        detected: list[Probabilities] = [{}] * len(items)
        opening = encoder_opening = None
        if not all(item.language for item in items):
            if self._detector is self.asr:
                detected = self._language_probabilities(opening := Opening(self.asr, frames))
            else:
                detected = self._language_probabilities(encoder_opening := Opening(self._detector, encoder_frames))
        clips = [
            Clip(
                speech_frames(samples),
                told or choose_language(probabilities, expected),
                zlib.crc32(samples.tobytes(), self.settings.seed),
                voice,
            )
            for (samples, told, voice), probabilities in zip(items, detected, strict=True)
        ]
        lists = self._decoder.lists(frames, clips, opening)
        results = [
            Recognition(hypotheses, clip.language, language_probabilities=probabilities)
            for hypotheses, clip, probabilities in zip(lists, clips, detected, strict=True)
        ]
        if self.encoder is None:
            return results
        # The untuned decoder needs the padding frames, which are not stored, so it runs now or never.
        decoder = self._encoder_decoder
        own = decoder.lists(encoder_frames, clips, encoder_opening) if decoder else [()] * len(clips)
        states = encoder_frames.states[:, : max(clip.frames for clip in clips)].half().to(HOST)
        return [
            replace(
                result,
                encoder_hypotheses=SILENCE if hypotheses and result.hypotheses == SILENCE else hypotheses,
                features=features[: clip.frames].clone(),
            )
            for result, hypotheses, features, clip in zip(results, own, states, clips, strict=True)
        ]

    def _language_probabilities(self, opening: Opening) -> list[Probabilities]:
        usable = [code for code in self.asr.spoken if self.encoder is None or code in self.encoder.spoken]
        return opening.language_probabilities(usable or self.asr.spoken)

    @property
    def _detector(self) -> Whisper:
        """The larger model tells languages apart better."""
        return max(self.asr, self.encoder or self.asr, key=lambda whisper: whisper.model.config.d_model)

    def _rated(self, audio: Audio) -> Audio:
        if np.abs(audio.samples).max(initial=0) <= INAUDIBLE_PEAK:  # Whisper confidently hears words in digital silence
            return audio
        if self.settings.guards.voice is None:
            return audio._replace(voice=1.0)
        probabilities = np.concatenate([rated for _, rated in self._activity.rate([audio.samples])])
        return audio._replace(voice=float(np.sort(probabilities)[-VOICED_FRAMES:][0]))

    @cached_property
    def _activity(self) -> VoiceActivity:
        return VoiceActivity()

    def _share_an_encoder_pass(self, other: Whisper) -> bool:
        return all(getattr(self.asr, key) == getattr(other, key) for key in ("encoder_fingerprint", "padding_frames"))

    def _encode(self, whisper: Whisper, audio: list[np.ndarray]) -> Frames:
        return Frames.join(encode_each(whisper.model, audio, self._padding(whisper)))

    def _batching(self, clips: Sequence[np.ndarray]) -> tuple[list[int], int]:
        """Each clip's size, and the budget of a batch."""
        beams = self.settings.n if self.settings.search == "beam" else self.settings.samples
        frames = [encoded_frames(self.asr.model, speech_frames(clip), self._padding(self.asr)) for clip in clips]
        return [decoding_size(count, beams) for count in frames], decoding_budget((self.encoder or self.asr).model)

    def _padding(self, whisper: Whisper) -> int | None:
        return None if self.settings.full_window else whisper.padding_frames
