"""A rough spelling of how a text sounds, in which a poor recognition still resembles its reference."""

import re

import regex
from anyascii import anyascii

from wl.schema.tags import without_tags

DIGIT_LETTERS = 4  # about as long as a digit is when it is written out

_SYMBOL = regex.compile(r"\p{S}")  # an emoji would be spelled out by name
_SILENT = re.compile(r"[^a-z0-9]+")
_DIGIT = re.compile(r"[0-9]")


def letters(text: str) -> str:
    """Small Latin letters and digits, with no spaces, whatever the script.

    So accents, Chinese homophones and Serbian's two alphabets make no difference, and a letter takes about as long to
    say in every language.
    """
    spoken = _SYMBOL.sub("", without_tags(text))
    return _DIGIT.sub(r"\g<0>" * DIGIT_LETTERS, _SILENT.sub("", anyascii(spoken).lower()))
