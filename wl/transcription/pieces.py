"""Cut a stream of audio at its pauses, into pieces that fit Whisper's window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from wl.data.audio import SAMPLE_RATE
from wl.data.levels import FRAME_SAMPLES, amplified, levelled
from wl.schema.limits import MAX_CLIP_SECONDS

FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
SPEECH_BEGINS, SPEECH_GOES_ON = 0.5, 0.35  # Silero's own thresholds
SENTENCE_SECONDS = 2.5  # about the least speech that Whisper recognises well, or can tell the language of
BREATH_SECONDS = 0.5  # a soft sound this brief, beside louder speech, is not a quiet speaker


def _frames(seconds: float) -> int:
    return int(seconds / FRAME_SECONDS)


SHORTEST_SPEECH = _frames(0.1)  # anything briefer is a click
SHORTEST_PAUSE = _frames(0.2)  # anything briefer may be a consonant inside a word
LONG_PAUSE = _frames(0.6)  # ends a piece: Whisper tends to stop at one, and drop what follows
SENTENCE = _frames(SENTENCE_SECONDS)
SHORT_PIECE = _frames(5)  # Whisper needs context, so only a long pause ends a piece sooner
USUAL_PIECE = _frames(15)  # the corrector is trained on single utterances
LONGEST_PIECE = _frames(MAX_CLIP_SECONDS)

# How much is kept on both sides of the speech. Less than a sentence goes on over any pause that two margins cover.
WIDE_MARGIN = _frames(0.75)  # gives Whisper the most context
NARROW_MARGIN = LONG_PAUSE // 2  # gives clips that hold little but their own utterance
LOOKAHEAD = LONGEST_PIECE + 2 * WIDE_MARGIN

Span = tuple[int, int]  # frames: the first, and one past the last
Speech = tuple[tuple[float, float], ...]  # the stretches between pauses, in seconds into the recording


@dataclass(frozen=True)
class Piece:
    start: float  # seconds into the recording
    samples: np.ndarray
    speech: Speech

    @property
    def speech_seconds(self) -> float:
        return sum(end - start for start, end in self.speech)

    def halves(self) -> tuple[Piece, Piece]:
        """Cut in the middle of the longest pause."""
        at = longest_pause(self.speech)
        cut = self._pause_middles()[at - 1]
        return (
            Piece(self.start, self.samples[:cut], self.speech[:at]),
            Piece(self.start + cut / SAMPLE_RATE, self.samples[cut:], self.speech[at:]),
        )

    def levelled(self) -> Piece:
        """At a usual level, stretch by stretch: a distant speaker may answer a near one."""
        parts = zip(np.split(levelled(self.samples), self._pause_middles()), self.speech, strict=True)
        samples = [amplified(part) if end - start > BREATH_SECONDS else part for part, (start, end) in parts]
        return replace(self, samples=np.concatenate(samples))

    def _pause_middles(self) -> list[int]:
        """In samples into the piece."""
        middles = ((before[1] + after[0]) / 2 for before, after in pairwise(self.speech))
        return [round((middle - self.start) * SAMPLE_RATE) for middle in middles]


def longest_pause(speech: Speech) -> int:
    """The index of the stretch that follows it."""
    return max(range(1, len(speech)), key=lambda at: speech[at][0] - speech[at - 1][1])


def cut_at_pauses(rated: Iterable[tuple[np.ndarray, np.ndarray]], margin: int = WIDE_MARGIN) -> Iterator[Piece]:
    """Turn what `VoiceActivity.rate` yields into pieces that never overlap, holding about 40 s at a time."""
    samples, probabilities = np.zeros(0, np.float32), np.zeros(0, np.float32)
    passed = 0  # frames of the recording before those held
    for block in chain(rated, [None]):
        if block is not None:
            samples, probabilities = np.concatenate([samples, block[0]]), np.concatenate([probabilities, block[1]])
        while len(probabilities) > (0 if block is None else LOOKAHEAD):
            spans = _speech_spans(probabilities[:LOOKAHEAD])
            if not spans:
                used = min(len(probabilities), LONGEST_PIECE)
            elif spans[0][0] > margin:
                used = spans[0][0] - margin
            else:
                used = _piece_length(spans, probabilities[:LOOKAHEAD], margin)
                yield _piece(passed, samples[: used * FRAME_SAMPLES], [span for span in spans if span[0] < used])
            samples, probabilities, passed = samples[used * FRAME_SAMPLES :], probabilities[used:], passed + used


def _speech_spans(probabilities: np.ndarray) -> list[Span]:
    edges = np.flatnonzero(np.diff(probabilities > SPEECH_GOES_ON, prepend=False, append=False))
    spans: list[Span] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if spans and start - spans[-1][1] < SHORTEST_PAUSE:
            start = spans.pop()[0]
        spans.append((start, end))
    return [
        (start, end)
        for start, end in spans
        if end - start >= SHORTEST_SPEECH and probabilities[start:end].max() > SPEECH_BEGINS
    ]


def _piece_length(spans: list[Span], probabilities: np.ndarray, margin: int) -> int:
    """Where to end a piece that begins at frame 0."""
    held = len(probabilities)
    horizon = held if held == LOOKAHEAD else held + 2 * margin  # silence follows the end of the recording
    pauses = {}  # where to cut: how long the pause there lasts
    for (_, begins), (ends, _) in pairwise([*spans, (horizon, horizon)]):
        cut = min(begins + margin, (begins + ends) // 2, held)  # where pieces meet, a soft word between is still heard
        needed = LONG_PAUSE if begins - spans[0][0] >= SENTENCE else 2 * margin
        if ends - begins >= needed and cut <= USUAL_PIECE + SHORT_PIECE:  # rather run a little long than leave a scrap
            return cut
        pauses[cut] = ends - begins
    for earliest, latest in ((SHORT_PIECE, USUAL_PIECE), (0, LONGEST_PIECE)):
        if cuts := [cut for cut in pauses if earliest <= cut <= latest]:
            return max(reversed(cuts), key=pauses.__getitem__)
    # No pause in 30 s. Cut where speech is least likely, and leave the next piece enough to be heard.
    return USUAL_PIECE + int(probabilities[USUAL_PIECE : LONGEST_PIECE - margin].argmin())


def _piece(first_frame: int, samples: np.ndarray, spans: list[Span]) -> Piece:
    start, seconds = first_frame * FRAME_SECONDS, len(samples) / SAMPLE_RATE
    speech = start + np.minimum(np.array(spans) * FRAME_SECONDS, seconds)
    return Piece(start, samples.copy(), tuple((begins, ends) for begins, ends in speech.tolist()))
