"""The case and punctuation of the training references, which the output follows."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from wl.schema.settings import Settings

SENTENCE_MARK = re.compile(r"[,?!。，？！、،؟।]|\.\W*$")
# Apostrophes inside words, marks inside or before numbers and signs that are spoken are spelling, not punctuation.
LOOSE_SYMBOL = re.compile(
    r"(?!(?<=\w)['’]\w|(?<=\d).\d|(?<![\w.])\.\d"
    r"|(?<![^\W\u0e00-\U0010ffff])(?<![-‐-–%])[-‐-–][$£€¥₹]?\.?\d"  # in Thai or Chinese, a sign can follow a letter
    r")[^\w\s%‰٪&#@]"
)


class Style(Settings):
    case: Literal["upper", "lower", "mixed"] = "mixed"
    punctuated: bool = True

    @classmethod
    def of(cls, references: Sequence[str]) -> "Style":
        if not references:
            return cls()
        cased = [text for text in references if text.lower() != text.upper()]
        case: Literal["upper", "lower", "mixed"] = "mixed"
        if sum(map(str.isupper, cased)) > 0.9 * len(cased):
            case = "upper"
        elif sum(map(str.islower, cased)) > 0.9 * len(cased):
            case = "lower"
        return cls(case=case, punctuated=sum(bool(SENTENCE_MARK.search(t)) for t in references) > 0.1 * len(references))

    def target(self, text: str) -> str:
        """A reference as the models learn it. Capitals throughout would cost them tokens and tell them nothing."""
        return " ".join((text if self.case == "mixed" else text.lower()).split())

    def candidate(self, text: str) -> str:
        """A recogniser's text, written like a target."""
        return self.target(text if self.punctuated else LOOSE_SYMBOL.sub(_space_for_punctuation, text))

    def output(self, text: str) -> str:
        return text.upper() if self.case == "upper" else text


def _space_for_punctuation(symbol: re.Match[str]) -> str:
    return " " if unicodedata.category(symbol[0]).startswith("P") else symbol[0]
