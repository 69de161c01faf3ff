"""The first pass over a recording's pieces, with a second try where the other pieces show it to be wrong."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from wl.asr.first_pass import FirstPass, Recognition
from wl.data.audio import SAMPLE_RATE
from wl.schema.rows import Row
from wl.transcription.pieces import Piece

SECONDS_TO_TELL_A_LANGUAGE = 5.0
SPARSE_PACE = 0.85  # of the median characters a second
RECOVERED_CHARACTERS = 10  # less new text than this is another spelling of the same speech


class Heard(NamedTuple):
    piece: Piece
    recognition: Recognition

    @property
    def characters(self) -> int:
        return len(self.recognition.hypotheses[0].text)

    @property
    def pace(self) -> float:
        return self.characters / sum(end - start for start, end in self.piece.speech)

    def as_row(self) -> Row:
        return Row(
            f"at {self.piece.start:.2f} s",
            hypotheses=self.recognition.hypotheses,
            encoder_hypotheses=self.recognition.encoder_hypotheses,
            extra={"language": self.recognition.language},
        )


class Listener:
    """Follows one recording, batch by batch."""

    def __init__(self, first_pass: FirstPass) -> None:
        self._first_pass = first_pass
        self._samples_by_language: Counter[str] = Counter()

    def hear(self, pieces: Sequence[Piece]) -> list[Heard]:
        return self._in_the_main_language(self._with_skipped_speech(_hear(self._first_pass, pieces)))

    def _with_skipped_speech(self, heard: list[Heard]) -> list[Heard]:
        """Whisper can skip all that lies on one side of a pause. A piece with little text is tried in two halves."""
        sparse = SPARSE_PACE * median(each.pace for each in heard)
        suspects = [index for index, each in enumerate(heard) if each.pace <= sparse and len(each.piece.speech) > 1]
        halves = _hear(self._first_pass, [half for index in suspects for half in heard[index].piece.halves()])
        recovered = {
            index: [first, second]
            for index, first, second in zip(suspects, halves[::2], halves[1::2], strict=True)
            if first.characters + second.characters >= heard[index].characters + RECOVERED_CHARACTERS
        }
        return [part for index, each in enumerate(heard) for part in recovered.get(index, [each])]

    def _in_the_main_language(self, heard: list[Heard]) -> list[Heard]:
        """A word or two can sound like any language, so a short piece takes the recording's main one so far."""
        for piece, recognition in heard:
            self._samples_by_language[recognition.language] += len(piece.samples)
        [(main_language, _)] = self._samples_by_language.most_common(1)
        strays = [
            index
            for index, (piece, recognition) in enumerate(heard)
            if recognition.language != main_language and len(piece.samples) < SECONDS_TO_TELL_A_LANGUAGE * SAMPLE_RATE
        ]
        pieces = [heard[index].piece for index in strays]
        again = dict(zip(strays, _hear(self._first_pass, pieces, main_language), strict=True))
        return [again.get(index, each) for index, each in enumerate(heard)]


def _hear(first_pass: FirstPass, pieces: Sequence[Piece], language: str | None = None) -> list[Heard]:
    return list(map(Heard, pieces, first_pass.recognise([piece.samples for piece in pieces], language)))
