"""A recording of any length in, a transcript out."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

from wl.asr.first_pass import FirstPass
from wl.asr.settings import USUAL_BEAMS, NbestSettings
from wl.asr.voice_activity import VoiceActivity
from wl.data.channels import downmixed, without_crosstalk
from wl.data.dataset import ENCODER_LIST, Encoder
from wl.data.word_lists import WordList, read_hotwords
from wl.runtime.progress import progress
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.transcription.long_form import LongFormRecogniser, RecognisedPiece
from wl.transcription.pieces import NARROW_MARGIN, WIDE_MARGIN, Piece, cut_at_pauses
from wl.transcription.recording import Audio, Recording, open_recording
from wl.transcription.transcript import Channels, Segment, Transcript
from wl.transcription.words import timed_words

if TYPE_CHECKING:
    from wl.correction.corrector import Corrector

PIECES_AT_ONCE = 32  # enough to batch by length; at most 60 MB of audio


class Transcriber:
    """Loads the models once, for any number of recordings. Threads take turns.

    `model` is a run from `wl train`; without one, the transcript is the first pass's. `language` is a code such as
    "de", or "auto" to detect it. `language` and `asr` default to the run's, or else to detection and a large Whisper.
    `hotwords` are names and terms to expect: a file, or the words themselves.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        language: str | None = None,
        asr: str | None = None,
        *,
        hotwords: WordList | None = None,
    ) -> None:
        listed = None if hotwords is None else read_hotwords(hotwords)
        self._corrector = None if model is None else _load_corrector(model, listed)
        settings = (
            self._corrector.nbest_settings
            if self._corrector
            else NbestSettings(encoder=None, n=USUAL_BEAMS, hotwords=listed)
        )
        self._first_pass = FirstPass(_with_choices(settings, language, asr))
        # Unless asked to detect it afresh, a run expects the languages that it was trained on.
        self._languages = self._corrector.run.outcome.expected_languages if self._corrector and not language else ()
        self._activity = VoiceActivity()
        self._lock = threading.Lock()
        # A folder or a hub model can change after training, and other features would quietly spoil the text.
        if self._corrector and (encoder := self._first_pass.encoder) and (trained := self._corrector.run.plan.encoder):
            trained.require(Encoder(encoder.name, encoder.encoder_fingerprint), "the first pass")

    def transcribe(
        self,
        audio: Audio,
        *,
        word_times: bool = False,
        sample_rate: int | None = None,
        channels: Channels | str = Channels.MIX,
        track: int | None = None,
    ) -> Transcript:
        """`audio` is a file's path, its bytes or the open file, or else an array or a tensor of samples.

        Samples are at `sample_rate`, or 16 kHz. `channels="split"` transcribes each channel as one speaker. `track`
        counts a file's audio tracks from 0. Subtitles need `word_times`, which costs a little.
        """
        if channels not in list(Channels):
            raise WlError(f"channels must be {' or '.join(Channels)}, not {channels!r}")
        with self._lock, open_recording(audio, sample_rate, track) as recording:
            sides: Sequence[int | None] = range(recording.channels) if channels == Channels.SPLIT else [None]
            segments = [segment for side in sides for segment in self._one_channel(recording, side, word_times)]
        spoken = sorted((each for each in segments if each.first_pass or each.corrected), key=lambda each: each.start)
        asr = self._first_pass.settings.asr
        return Transcript(recording.path, round(recording.duration, 3), asr, tuple(spoken), recording.losses)

    def _one_channel(self, recording: Recording, channel: int | None, word_times: bool) -> Iterator[Segment]:
        """With no `channel`, the mix of them all."""
        mono = downmixed(recording.blocks()) if channel is None else without_crosstalk(recording.blocks(), channel)
        margin = NARROW_MARGIN if self._corrector else WIDE_MARGIN  # a run has learned single utterances
        pieces = map(Piece.levelled, cut_at_pauses(self._activity.rate(mono), margin))
        recogniser = LongFormRecogniser(self._first_pass, self._languages)
        name = recording.path.name if recording.path else "Transcribing"
        label = name if channel is None else f"{name}, channel {channel}"
        with progress(label, recording.duration, "s of audio") as advance:
            reached = 0.0
            for batch in batched(pieces, PIECES_AT_ONCE, strict=False):
                for segment in self._segments(recogniser.recognise(batch), word_times):
                    yield replace(segment, channel=channel)
                advance(batch[-1].start - reached)
                reached = batch[-1].start

    def _segments(self, heard: Sequence[RecognisedPiece], word_times: bool) -> Iterator[Segment]:
        rows = [each.as_row() for each in heard]
        if self._corrector:
            if ENCODER_LIST in self._corrector.needs:  # --asr can make the first pass the encoder itself
                rows = [replace(row, encoder_hypotheses=row.encoder_hypotheses or row.hypotheses) for row in rows]
            features, clips = [each.features for _, each in heard], [piece.samples for piece, _ in heard]
            rows = self._corrector.correct_rows(rows, features, clips)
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
    hotwords: WordList | None = None,
    word_times: bool = False,
    sample_rate: int | None = None,
    channels: Channels | str = Channels.MIX,
    track: int | None = None,
) -> Transcript:
    """Transcribe one recording. `Transcriber` explains the arguments, and serves several with one load."""
    transcriber = Transcriber(model, language, asr, hotwords=hotwords)
    return transcriber.transcribe(audio, word_times=word_times, sample_rate=sample_rate, channels=channels, track=track)


def _load_corrector(run: str | Path, hotwords: WordList | None) -> Corrector:
    from wl.correction.corrector import load  # the first pass alone starts faster without the LLM's libraries

    return load(run, hotwords=hotwords)


def _with_choices(settings: NbestSettings, language: str | None, asr: str | None) -> NbestSettings:
    if language:
        settings = settings.updated({"language": None if language == "auto" else language_code(language) or language})
    return settings.updated({"asr": asr}) if asr else settings
