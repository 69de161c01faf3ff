"""The first pass: clips in, hypotheses and encoder features out."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import decoding_budget, decoding_size
from wl.asr.encoder import Frames, encode, frame_layout, speech_frames
from wl.asr.lists import SILENCE, Clip, NbestDecoder
from wl.asr.settings import NbestSettings
from wl.data.audio import SAMPLE_RATE
from wl.runtime.batching import map_batched
from wl.runtime.hardware import batch_budget, best_device, number_format
from wl.runtime.progress import Advance
from wl.schema.errors import WlError
from wl.schema.limits import MAX_CLIP_SECONDS
from wl.schema.rows import Hypothesis

INAUDIBLE_PEAK = 1e-4  # three steps of 16-bit audio


@dataclass(frozen=True)
class Recognition:
    hypotheses: tuple[Hypothesis, ...]
    language: str
    encoder_hypotheses: tuple[Hypothesis, ...] = ()
    features: Tensor | None = None  # [speech frames, width], 16-bit
    language_probabilities: dict[str, float] = field(default_factory=dict)  # filled when the language was detected


class FirstPass:
    def __init__(self, settings: NbestSettings) -> None:
        self.settings = settings
        load = partial(Whisper.load, device=best_device(), dtype=number_format(settings.precision))
        self.asr = load(settings.asr)
        self.asr.prompt(settings.language or "en")  # refuses an unknown language before any work
        self.encoder: Whisper | None = None
        if settings.encoder is not None:
            self.encoder = self.asr if settings.encoder == settings.asr else load(settings.encoder)
        self._lister = NbestDecoder(self.asr, settings)
        self._encoder_lister = None
        if self.encoder is not None and self.encoder is not self.asr and settings.encoder_n:
            # Only the first pass decides on silence, and doubtful text is still a useful candidate.
            changes = {"n": settings.encoder_n, "search": "beam", "guards.mean_logprob": None, "guards.no_speech": None}
            self._encoder_lister = NbestDecoder(self.encoder, settings.updated(changes))

    @torch.inference_mode()
    def recognise(
        self, clips: Sequence[np.ndarray], language: str | None = None, advance: Advance | None = None
    ) -> list[Recognition]:
        """`clips` are mono, 16 kHz. `language` takes the place of the settings'."""
        for clip in clips:
            if len(clip) > MAX_CLIP_SECONDS * SAMPLE_RATE:
                raise WlError(f"a clip is {len(clip) / SAMPLE_RATE:.1f} s long; the limit is {MAX_CLIP_SECONDS:.0f} s")
        beams = self.settings.n if self.settings.search == "beam" else self.settings.samples
        sizes = [decoding_size(self._frames(self.asr, clip), beams) for clip in clips]
        budget = decoding_budget((self.encoder or self.asr).model)
        return map_batched(
            partial(self._recognise_batch, language or self.settings.language), clips, sizes, budget, advance
        )

    def _recognise_batch(self, language: str | None, audio: list[np.ndarray]) -> list[Recognition]:
        frames = self._encode(self.asr, audio)
        languages = [language] * len(audio) if language else self._lister.detect_languages(frames)
        clips = [
            Clip(speech_frames(samples), language, zlib.crc32(samples.tobytes(), self.settings.seed))
            for samples, language in zip(audio, languages, strict=True)
        ]
        lists = self._lister.lists(frames, clips)
        results = [Recognition(hypotheses, clip.language) for hypotheses, clip in zip(lists, clips, strict=True)]

        if self.encoder is not None:
            if self.encoder.encoder_fingerprint != self.asr.encoder_fingerprint:
                frames = self._encode(self.encoder, audio)
            # The untuned decoder needs the padding frames, which are not stored, so it runs now or never.
            own = self._encoder_lister.lists(frames, clips) if self._encoder_lister else [()] * len(clips)
            states = frames.states.to("cpu", torch.float16)
            results = [
                replace(result, encoder_hypotheses=hypotheses, features=features[: clip.frames].clone())
                for result, hypotheses, features, clip in zip(results, own, states, clips, strict=True)
            ]
        return [
            result if np.abs(samples).max(initial=0) > INAUDIBLE_PEAK else _silenced(result)
            for result, samples in zip(results, audio, strict=True)
        ]

    def _encode(self, whisper: Whisper, audio: list[np.ndarray]) -> Frames:
        """Encoding is fastest in smaller batches than decoding."""

        def encode_batch(clips: list[np.ndarray]) -> list[tuple[Tensor, Tensor]]:
            states, bias = encode(whisper.model, clips, self.settings.full_window)
            return list(zip(states, bias.flatten(1), strict=True))

        budget = batch_budget(40 * whisper.model.config.d_model, on_cpu=1_000)
        encoded = map_batched(encode_batch, audio, [self._frames(whisper, clip) for clip in audio], budget)
        pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
        bias = pad([bias for _, bias in encoded], padding_value=-torch.inf)
        return Frames(pad([states for states, _ in encoded]), bias[:, None, None])

    def _frames(self, whisper: Whisper, clip: np.ndarray) -> int:
        window = whisper.model.config.max_source_positions
        return len(frame_layout(speech_frames(clip), window, self.settings.full_window)[0])


def _silenced(result: Recognition) -> Recognition:
    """Whisper confidently hears words in digital silence."""
    return replace(result, hypotheses=SILENCE, encoder_hypotheses=SILENCE if result.encoder_hypotheses else ())
