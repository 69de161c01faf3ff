"""Long-form decoding: the first pass over a recording's pieces, with a second try where the others show it wrong."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple

from wl.asr.first_pass import FirstPass, Recognition
from wl.schema.rows import Row
from wl.transcription.pieces import SENTENCE_SECONDS, Piece

# Language identification is trusted on a long piece, and on one of a sentence's length if it leaves little doubt.
LONG_SECONDS = 4.5
CLEAR_PROBABILITY, CLEAR_ODDS = 0.5, 10.0  # of the detected language, and its odds against the main one
SPARSE_PACE = 0.85  # of the median characters a second
SLOWEST_BYTES = 9.0  # a second, for when there are too few pieces to compare; UTF-8 evens out the scripts
RECOVERED_CHARACTERS = 10  # less new text than this is another spelling of the same speech


class RecognisedPiece(NamedTuple):
    piece: Piece
    recognition: Recognition

    @property
    def characters(self) -> int:
        return len(self.recognition.hypotheses[0].text)

    @property
    def pace(self) -> float:
        return self.characters / self.piece.speech_seconds

    @property
    def too_slow(self) -> bool:
        return len(self.recognition.hypotheses[0].text.encode()) < SLOWEST_BYTES * self.piece.speech_seconds

    def may_be_in(self, language: str) -> bool:
        """Whether it could be in `language`, though another was detected."""
        speech, probabilities = self.piece.speech, self.recognition.language_probabilities
        needed = max(CLEAR_PROBABILITY, CLEAR_ODDS * probabilities.get(language, 0))
        clear = probabilities.get(self.recognition.language, 0) >= needed
        return speech[-1][1] - speech[0][0] < (SENTENCE_SECONDS if clear else LONG_SECONDS)

    def as_row(self) -> Row:
        return Row(
            f"at {self.piece.start:.2f} s",
            hypotheses=self.recognition.hypotheses,
            encoder_hypotheses=self.recognition.encoder_hypotheses,
            extra={"language": self.recognition.language},
        )


class LongFormRecogniser:
    """Follows one recording, batch by batch."""

    def __init__(self, first_pass: FirstPass, expected: Sequence[str] = ()) -> None:
        self._first_pass, self._expected = first_pass, expected
        self._seconds_by_language: defaultdict[str, float] = defaultdict(float)

    def recognise(self, pieces: Sequence[Piece]) -> list[RecognisedPiece]:
        results = self._decode(pieces)
        parts = self._with_skipped_speech(results, SPARSE_PACE * median(each.pace for each in results))
        return self._in_the_main_language(list(chain.from_iterable(parts)))

    def _decode(self, pieces: Sequence[Piece], language: str | None = None) -> list[RecognisedPiece]:
        recognitions = self._first_pass.recognise(
            [piece.samples for piece in pieces], language, expected=self._expected
        )
        return list(map(RecognisedPiece, pieces, recognitions, strict=True))

    def _with_skipped_speech(self, results: list[RecognisedPiece], sparse: float = 0) -> list[list[RecognisedPiece]]:
        """Whisper can skip all that lies on one side of a pause. A piece with little text is tried in two halves.

        Gives the parts that take each result's place.
        """
        parts = [[each] for each in results]
        suspects = [
            index
            for index, each in enumerate(results)
            if (each.pace <= sparse or each.too_slow) and len(each.piece.speech) > 1
        ]
        if suspects:
            pieces = [half for index in suspects for half in results[index].piece.halves()]
            halves = self._with_skipped_speech(self._decode(pieces))
            for index, first, second in zip(suspects, halves[::2], halves[1::2], strict=True):
                if sum(each.characters for each in first + second) >= results[index].characters + RECOVERED_CHARACTERS:
                    parts[index] = first + second
        return parts

    def _in_the_main_language(self, results: list[RecognisedPiece]) -> list[RecognisedPiece]:
        """A word or two can sound like any language, so a doubtful piece takes the recording's main one so far."""
        for piece, recognition in results:
            self._seconds_by_language[recognition.language] += piece.speech_seconds
        main_language = max(self._seconds_by_language, key=self._seconds_by_language.__getitem__)
        strays = [
            index
            for index, each in enumerate(results)
            if each.recognition.language != main_language and each.may_be_in(main_language)
        ]
        pieces = [results[index].piece for index in strays]
        again = dict(zip(strays, self._decode(pieces, main_language), strict=True))
        return [again.get(index, each) for index, each in enumerate(results)]
