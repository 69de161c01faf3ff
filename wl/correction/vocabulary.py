"""The words of a run's references. They are kept as checksums, so that a shared run does not spell them out."""

import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property

from wl.schema.settings import Settings
from wl.scoring.normalize import basic
from wl.scoring.units import has_unspaced, units

UNKNOWN_WORD_COST = 2.5  # beside a log-probability
LONGEST_RESPELLED = 40  # letters; a word's neighbours take the square of its length to list


class Vocabulary(Settings):
    words: tuple[int, ...]
    letters: str  # of the words that have a spelling to get wrong

    @classmethod
    def of(cls, references: Iterable[str], earlier: Vocabulary | None = None) -> Vocabulary:
        words = {word for text in references for word in units(basic(text))}
        known, letters = set(map(_checksum, words)), {*"".join(word for word in words if not has_unspaced(word))}
        if earlier:
            known, letters = known.union(earlier.words), letters.union(earlier.letters)
        return cls(words=tuple(sorted(known)), letters="".join(sorted(letters)))

    def unknown(self, text: str) -> int:
        """How many of its words no reference has."""
        return sum(word not in self._known for word in checksums(text))

    def score(self, texts: Iterable[str]) -> list[float]:
        return [-UNKNOWN_WORD_COST * self.unknown(text) for text in texts]

    def near(self, word: str) -> list[str]:
        """What a normalised word becomes in known words, by one letter's change or by a space."""
        if has_unspaced(word) or len(word) > LONGEST_RESPELLED:
            return []
        return [text for text in dict.fromkeys(self._neighbours(word)) if text and all(map(self._has, text.split()))]

    def _neighbours(self, word: str) -> Iterator[str]:
        for place in range(len(word) + 1):
            before, after = word[:place], word[place:]
            yield from (before + after[1:], f"{before} {after}".strip())
            yield from (before + letter + rest for letter in self.letters for rest in (after, after[1:]))

    def _has(self, word: str) -> bool:
        return _checksum(word) in self._known

    @cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.words)


def checksums(text: str) -> list[int]:
    return list(map(_checksum, units(basic(text))))


def _checksum(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace"))
