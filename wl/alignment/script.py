"""A transcript as one row of words, with how likely a speaker is to pause between each two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from wl.alignment.letters import letters
from wl.data.transcripts import Cue, joined_lines
from wl.scoring.units import has_unspaced
from wl.transcription.words import split_words

# How unlike a place is to the end of a passage.
SENTENCE_END, PHRASE_END, MID_PHRASE = 0.0, 0.5, 1.0
PUNCTUATED_SHARE = 0.1  # sentence marks for each line

_ENDS_SENTENCE = regex.compile(r"[\p{Sentence_Terminal}…]\W*$")
_ENDS_PHRASE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pd}]\W*$")


@dataclass(frozen=True)
class Script:
    """A position counts the words before it. In a script without spaces, each character is a word."""

    words: list[str]  # as written, each with any space before it
    cues: list[Cue]  # for each word, where it came from
    letters: str
    offsets: np.ndarray  # [positions]: into `letters`
    joints: np.ndarray  # [positions]: SENTENCE_END, PHRASE_END or MID_PHRASE

    @classmethod
    def of(cls, cues: Sequence[Cue]) -> Script:
        words: list[str] = []
        origins: list[Cue] = []
        for cue in cues:
            own = _spoken_words(cue.text)
            if own and words and " " not in joined_lines([words[-1].strip(), own[0].strip()]):
                own[0] = own[0].lstrip()
            words += own
            origins += [cue] * len(own)
        spellings = list(map(letters, words))
        # With no punctuation to go by, a line is the nearest thing to a sentence.
        punctuated = sum(bool(_ENDS_SENTENCE.search(word)) for word in words) > PUNCTUATED_SHARE * len(cues)
        line_end = PHRASE_END if punctuated else SENTENCE_END
        inner = [
            min(_joint(words[at - 1], words[at]), MID_PHRASE if origins[at] is origins[at - 1] else line_end)
            for at in range(1, len(words))
        ]
        joints = np.array([SENTENCE_END, *inner, SENTENCE_END][: len(words) + 1])
        return cls(words, origins, "".join(spellings), np.cumsum([0, *map(len, spellings)]), joints)

    def text(self, first: int, last: int) -> str:
        return "".join(self.words[first:last]).strip()

    def spelling(self, first: int, last: int) -> str:
        return self.letters[self.offsets[first] : self.offsets[last]]


def _spoken_words(text: str) -> list[str]:
    """A mark that stands alone goes with the word before it, or with the next if it opens something."""
    words: list[str] = []
    opening = ""
    for word in split_words(text):
        if letters(word):
            words.append(opening + word)
            opening = ""
        elif opening or not words or regex.search(r"[\p{Ps}\p{Pi}¿¡]", word):
            opening += word
        else:
            words[-1] += word
    return [*words[:-1], words[-1] + opening] if words else []


def _joint(before: str, after: str) -> float:
    if _ENDS_SENTENCE.search(before):
        return SENTENCE_END
    spaced_apart = after.startswith(" ") and has_unspaced(before) and has_unspaced(after)  # Thai's way to end a phrase
    return PHRASE_END if spaced_apart or _ENDS_PHRASE.search(before) else MID_PHRASE
