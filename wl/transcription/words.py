"""The words of a piece, with their times in the recording."""

import regex
from rich.cells import cell_len

from wl.asr.checkpoint import Whisper
from wl.asr.timing import word_times
from wl.scoring.units import has_unspaced
from wl.transcription.pieces import Piece
from wl.transcription.subtitles import LINE_WIDTH
from wl.transcription.transcript import Word

# A grapheme cluster, with what no line may part from it in Thai, Lao, Khmer and Burmese, which Unicode's rule omits.
CLUSTER = regex.compile(
    r"""
    \p{Logical_Order_Exception}?                        # a vowel that is written before its consonant
    \X
    (?: \p{M}                                           # a mark with a width of its own
      | [\u0e2f\u0e30\u0e32\u0e45\u0e46\u0eb0\u0eb2\u0ec6]  # a vowel or a sign that follows
      | (?=.[\u0e34\u0e38]?\u0e4c|.\u1037?\u103a)\X     # a consonant that is marked as silent, or as final
      | (?<=[\u0e31\u0e47][\u0e48-\u0e4b]?)[\u0e01-\u0e2e](?!\p{M})  # the final consonant that these vowels need
    )*
    """,
    regex.VERBOSE,
)
CLOSING = regex.compile(r"[^\w\p{Ps}\p{Pi}]|[\p{Line_Break=NS}\p{Line_Break=CJ}]")  # never begins a line
OPENING = regex.compile(r" ?[\p{Ps}\p{Pi}]+")  # never ends one


def split_words(text: str) -> list[str]:
    """Parts that each fit a subtitle line, and that join to give the text with a space before it.

    In a script without spaces each cluster is a part, since only a dictionary could tell where its words end.
    """
    words: list[str] = []
    for phrase in text.split():
        first, *others = CLUSTER.findall(phrase)
        words.append(f" {first}")
        for cluster in others:
            if _continues(words[-1], cluster) and cell_len(words[-1].lstrip() + cluster) <= LINE_WIDTH:
                words[-1] += cluster
            else:
                words.append(cluster)
    return words


def _continues(word: str, cluster: str) -> bool:
    return bool(not has_unspaced(word + cluster) or CLOSING.match(cluster) or OPENING.fullmatch(word))


def timed_words(whisper: Whisper, piece: Piece, text: str, language: str) -> tuple[Word, ...]:
    if not (words := split_words(text)):
        return ()
    times = word_times(whisper, piece.samples, words, language)
    return tuple(
        Word(word, *_without_pauses(piece.start + start, piece.start + end, piece))
        for word, (start, end) in zip(words, times, strict=True)
    )


def _without_pauses(start: float, end: float, piece: Piece) -> tuple[float, float]:
    """Alignment gives every pause to some word. Keep only the stretch of speech that the word mostly covers."""
    overlaps = [(max(start, begins), min(end, ends)) for begins, ends in piece.speech if begins < end and start < ends]
    start, end = max(overlaps, key=lambda overlap: overlap[1] - overlap[0], default=(start, end))
    return round(start, 3), round(end, 3)
