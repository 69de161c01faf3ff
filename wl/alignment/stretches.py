"""A stretch of a recording between two pauses."""

from dataclasses import dataclass

from wl.transcription.pieces import Speech, longest_pause


@dataclass(frozen=True)
class Stretch:
    """A piece, or a part of one, without its samples."""

    start: float
    end: float
    speech: Speech
    piece: int  # which one it is, or is part of

    @property
    def speech_seconds(self) -> float:
        return sum(end - start for start, end in self.speech)

    @property
    def has_pause(self) -> bool:
        return len(self.speech) > 1

    def halves(self) -> tuple[Stretch, Stretch]:
        at = longest_pause(self.speech)
        cut = round((self.speech[at - 1][1] + self.speech[at][0]) / 2, 3)
        return Stretch(self.start, cut, self.speech[:at], self.piece), Stretch(
            cut, self.end, self.speech[at:], self.piece
        )
