"""What an error rate counts: words, or characters where a script has no spaces between its words."""

import re
from collections.abc import Iterable
from typing import Literal

import regex

Unit = Literal["word", "character", "mixed"]

RATE_NAMES: dict[Unit, str] = {"word": "WER", "character": "CER", "mixed": "MER"}
STRAY_SHARE = 0.05  # a few foreign names do not rename a test set's error rate

# The Unicode blocks of each script, less CJK punctuation.
UNSPACED = (
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f"  # Burmese
    "\u1780-\u17ff"  # Khmer
    "\u3041-\u312f\u31a0-\u31bf\u31f0-\u31ff\uff66-\uff9f"  # kana, bopomofo
    "\u2e80-\u2fdf\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
_FIND_UNSPACED = re.compile(f"[{UNSPACED}]").search  # `re` scans faster, but only `regex` knows grapheme clusters
_CHARACTER = regex.compile(rf"((?=[{UNSPACED}])\X)")
_NEEDLESS_SPACE = regex.compile(rf" (?:(?=(?:\p{{M}} ?)*[{UNSPACED}])|(?<=[{UNSPACED}](?: ?\p{{M}})* ))")


def units(text: str) -> list[str]:
    """White-space words, except that each character (grapheme cluster) of a script without spaces stands alone."""
    if text.isascii() or not _FIND_UNSPACED(text):
        return text.split()
    return " ".join(_CHARACTER.split(text)).split()


def joined(pieces: Iterable[str]) -> str:
    """Units as running text: a space stands only between two words."""
    text = " ".join(pieces)
    return _NEEDLESS_SPACE.sub("", text) if has_unspaced(text) else text


def has_unspaced(text: str) -> bool:
    return not text.isascii() and _FIND_UNSPACED(text) is not None


def character_units(text: str) -> int:
    """How many of the text's units are characters."""
    return len(_CHARACTER.findall(text)) if has_unspaced(text) else 0


def prevailing_unit(characters: int, total: int) -> Unit:
    """For `total` units, of which `characters` are characters."""
    if characters <= STRAY_SHARE * total:
        return "word"
    return "character" if total - characters <= STRAY_SHARE * total else "mixed"
