"""The case and punctuation of the training references, which the output follows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from wl.schema.settings import Settings
from wl.schema.tags import without_tags
from wl.scoring.units import has_unspaced

SENTENCE_MARK = re.compile(r"[,?!。，？！、،؟।]|\.\W*$")
# Apostrophes inside words, marks inside or before numbers and signs that are spoken are spelling, not punctuation.
LOOSE_SYMBOL = re.compile(
    r"(?!(?<=\w)['’]\w|(?<=\d).\d|(?<![\w.])\.\d"
    r"|(?<![^\W\u0e00-\U0010ffff])(?<![-‐-–%])[-‐-–][$£€¥₹]?\.?\d"  # in Thai or Chinese, a sign can follow a letter
    r")[^\w\s%‰٪&#@]"
)
INNER_MARK = re.compile(r"(?<=\w)[-./:](?=[^\W\d])")

Case = Literal["upper", "lower", "mixed"]


class Style(Settings):
    case: Case = "mixed"
    punctuated: bool = True
    inner_marks: str = ""  # those that stay inside words, as in x-ray, though there is no other punctuation

    @classmethod
    def of(cls, references: Sequence[str], transcripts: Sequence[str] = ()) -> Style:
        """`transcripts` are a recogniser's. They show which marks the references could have had, and left out."""
        if not references:
            return cls()
        references = list(map(without_tags, references))
        punctuated = sum(bool(SENTENCE_MARK.search(text)) for text in references) > 0.1 * len(references)
        written, offered = (Counter(INNER_MARK.findall(" ".join(texts))) for texts in (references, transcripts))
        marks = "".join(sorted(mark for mark, count in written.items() if 2 * count >= offered[mark]))
        return cls(case=_usual_case(references), punctuated=punctuated, inner_marks=marks)

    def target(self, text: str) -> str:
        """A reference as the models learn it. Capitals throughout would cost them tokens and tell them nothing."""
        return " ".join((text if self.case == "mixed" else text.lower()).split())

    def candidate(self, text: str) -> str:
        """A recogniser's text, written like a target."""
        return self.target(text if self.punctuated else LOOSE_SYMBOL.sub(self._without_punctuation, text))

    def output(self, text: str) -> str:
        return text.upper() if self.case == "upper" else text

    def _without_punctuation(self, symbol: re.Match[str]) -> str:
        mark, text, at = symbol[0], symbol.string, symbol.start()
        if not unicodedata.category(mark).startswith("P") or (mark in self.inner_marks and INNER_MARK.match(text, at)):
            return mark
        return "" if has_unspaced(text[at - 1 : at]) and has_unspaced(text[at + 1 : at + 2]) else " "


def has_case(text: str) -> bool:
    """A Latin name inside Chinese says nothing of a style."""
    return 2 * (sum(map(str.isupper, text)) + sum(map(str.islower, text))) > sum(map(str.isalpha, text))


def opens_with_capital(text: str) -> bool:
    return next((letter.isupper() for letter in text if letter.isupper() or letter.islower()), False)


def _usual_case(references: Sequence[str]) -> Case:
    """That of the majority. But where only names have capitals, most rows have none, and the style is still mixed."""
    cased = list(filter(has_case, references))
    upper, lower = sum(map(str.isupper, cased)), sum(map(str.islower, cased))
    with_names = sum(not text.islower() and not opens_with_capital(text) for text in cased)
    if max(upper, lower) <= len(cased) - upper - lower:
        return "mixed"
    if upper > lower:
        return "upper"
    return "lower" if with_names < 0.1 * len(cased) else "mixed"
