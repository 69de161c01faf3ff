"""A user's list of names and terms, and finding them in a text whatever its case and punctuation."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import regex

from wl.scoring.units import UNSPACED

LETTER = rf"(?:(?![{UNSPACED}])[\p{{L}}\p{{M}}\p{{N}}])"
# An apostrophe joins `don't` into one word, but `'s` stands apart, so that `Ann's` holds `Ann`.
WORD = regex.compile(rf"(?=[{UNSPACED}])\X|{LETTER}+(?:['’](?![sS]\b){LETTER}+)*[+#]*")
# Where a recogniser may break a spelling that has no space: `Open|AI`, `B|12`.
INNER_BREAK = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{L})(?=\p{N})|(?<=\p{N})(?=\p{L})")
SENTENCE_START = regex.compile(r"(?:^|[.?!])\W*\Z", regex.REVERSE)
CLAUSE_BREAK = regex.compile(r"[,;:.?!]\s|[。，？！、]")


class Word(NamedTuple):
    key: str
    start: int  # in the text's characters
    end: int


class Entry(NamedTuple):
    spelling: str
    breaks: frozenset[int]  # the places in its key at which one word may end and another begin


class Mention(NamedTuple):
    start: int  # in the text's characters
    end: int
    key: str


class Hotwords:
    def __init__(self, spellings: Iterable[str]) -> None:
        self.entries: dict[str, Entry] = {}  # by key: its letters and digits, case folded
        for spelling in spellings:
            parts = [word.key for word in words(INNER_BREAK.sub(" ", spelling))]
            self.entries.setdefault("".join(parts), Entry(spelling, frozenset(accumulate(map(len, parts)))))
        self._openings = {key[:end] for key, entry in self.entries.items() for end in entry.breaks}

    def mentions(self, text: str) -> Iterator[Mention]:
        """From left to right, the longest first, and none within another."""
        found, index = words(text), 0
        while index < len(found):
            key, breaks, longest = "", set[int](), None
            for last in range(index, len(found)):
                key += found[last].key
                if key not in self._openings:
                    break
                breaks.add(len(key))
                mention = Mention(found[index].start, found[last].end, key)
                if (entry := self.entries.get(key)) and breaks <= entry.breaks and _reads_as_one(text, mention, entry):
                    longest = mention, last
            if longest:
                yield longest[0]
            index = (longest[1] if longest else index) + 1

    def respelled(self, text: str) -> str:
        return self.replaced(text, self.mentions(text))

    def replaced(self, text: str, mentions: Iterable[Mention]) -> str:
        """With the list's spelling at each place. A word in lower case keeps the capital that opens a sentence."""
        pieces, done = [], 0
        for start, end, key in mentions:
            spelling = self.entries[key].spelling
            if spelling.islower() and text[start].isupper() and SENTENCE_START.search(text, endpos=start):
                spelling = spelling[0].upper() + spelling[1:]
            first, *_, last = 2 * words(spelling)
            # Marks at its edges, as in `.NET` or `Inc.`, may be there already.
            pieces += [text[done:start].removesuffix(spelling[: first.start]), spelling]
            done = end + len(spelling[last.end :]) * text.startswith(spelling[last.end :], end)
        return "".join(pieces) + text[done:]


def words(text: str) -> list[Word]:
    return [
        Word(unicodedata.normalize("NFKC", match[0]).casefold().replace("’", "'"), *match.span())
        for match in WORD.finditer(text)
    ]


def _reads_as_one(text: str, mention: Mention, entry: Entry) -> bool:
    return not CLAUSE_BREAK.search(text, mention.start, mention.end) or bool(CLAUSE_BREAK.search(entry.spelling))
