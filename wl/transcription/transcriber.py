"""A recording of any length in, a transcript out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.asr.voice_activity import VoiceActivity
from wl.data.audio import SAMPLE_RATE, stream_audio
from wl.data.dataset import Encoder
from wl.runtime.hardware import best_device
from wl.runtime.progress import progress
from wl.schema.errors import WlError
from wl.transcription.listening import Heard, Listener
from wl.transcription.pieces import cut_at_pauses
from wl.transcription.transcript import Segment, Transcript
from wl.transcription.words import timed_words

if TYPE_CHECKING:
    from wl.correction.corrector import Corrector

Audio = Path | str | np.ndarray

# Turbo is the more accurate, but its encoder does seven times the work, which only an accelerator has to spare.
ACCELERATOR_ASR, CPU_ASR = "openai/whisper-large-v3-turbo", "openai/whisper-small"
BEAMS = 5  # Whisper's usual number, for when no second pass wants a longer list
PIECES_AT_ONCE = 32  # enough to batch by length; at most 60 MB of audio


class Transcriber:
    """Loads the models once, for any number of recordings.

    `model` is a run from `wl train`; without one, the transcript is the first pass's. `language` is a code such as
    "de", or "auto" to detect it. `language` and `asr` default to the run's, or else to detection and a large Whisper.
    """

    def __init__(self, model: str | Path | None = None, language: str | None = None, asr: str | None = None) -> None:
        self._corrector = None if model is None else _load_corrector(model)
        self._first_pass = FirstPass(_first_pass_settings(self._corrector, language, asr))
        self._activity = VoiceActivity()
        # A folder or a hub model can change after training, and other features would quietly spoil the text.
        if self._corrector and (encoder := self._first_pass.encoder) and (trained := self._corrector.run.plan.encoder):
            trained.require(Encoder(encoder.name, encoder.encoder_fingerprint), "the first pass")

    def transcribe(self, audio: Audio, *, word_times: bool = False) -> Transcript:
        """`audio` is a file, or mono float samples at 16 kHz. Subtitles need `word_times`, which costs a little."""
        path = None if isinstance(audio, np.ndarray) else Path(audio)
        # Decoding the file an extra time is cheap, and finds damage before hours are spent on what precedes it.
        duration = sum(map(len, _blocks(audio))) / SAMPLE_RATE
        pieces = cut_at_pauses(self._activity.rate(_blocks(audio)))
        segments: list[Segment] = []
        listener = Listener(self._first_pass)
        with progress(path.name if path else "Transcribing", duration, "s of audio") as advance:
            reached = 0.0
            while batch := list(islice(pieces, PIECES_AT_ONCE)):
                segments += self._segments(listener.hear(batch), word_times)
                advance(batch[-1].start - reached)
                reached = batch[-1].start
        spoken = tuple(segment for segment in segments if segment.first_pass or segment.corrected)
        return Transcript(path, round(duration, 3), self._first_pass.settings.asr, spoken)

    def _segments(self, heard: Sequence[Heard], word_times: bool) -> Iterator[Segment]:
        rows = [each.as_row() for each in heard]
        if self._corrector:
            rows = self._corrector.correct_rows(rows, [each.features for _, each in heard])
        for (piece, each), row in zip(heard, rows, strict=True):
            start, end = round(piece.speech[0][0], 3), round(piece.speech[-1][1], 3)
            segment = Segment(start, end, each.language, row.first_pass, row.corrected, row.source, row.confidence)
            if word_times:
                segment = replace(segment, words=timed_words(self._first_pass.asr, piece, segment.text, each.language))
            yield segment


def transcribe(
    audio: Audio,
    model: str | Path | None = None,
    language: str | None = None,
    *,
    asr: str | None = None,
    word_times: bool = False,
) -> Transcript:
    """Transcribe one recording. `Transcriber` explains the arguments, and serves several with one load."""
    return Transcriber(model, language, asr).transcribe(audio, word_times=word_times)


def _load_corrector(run: str | Path) -> "Corrector":
    from wl.correction.corrector import load  # the first pass alone starts faster without the LLM's libraries

    return load(run)


def _first_pass_settings(corrector: "Corrector | None", language: str | None, asr: str | None) -> NbestSettings:
    settings = corrector.nbest_settings if corrector else None
    if settings is None:
        default_asr = CPU_ASR if best_device().type == "cpu" else ACCELERATOR_ASR
        settings = NbestSettings(asr=default_asr, encoder=None, encoder_n=0, n=BEAMS, language=None)
    if language:
        settings = settings.updated({"language": None if language == "auto" else language})
    return settings.updated({"asr": asr}) if asr else settings


def _blocks(audio: Audio) -> Iterable[np.ndarray]:
    if not isinstance(audio, np.ndarray):
        return stream_audio(Path(audio))
    if audio.ndim != 1 or audio.dtype.kind != "f":
        raise WlError(f"audio must be mono float samples at 16 kHz, not {audio.dtype} of shape {audio.shape}")
    if not np.isfinite(audio).all():
        raise WlError("audio holds samples that are not numbers")
    return [audio]
