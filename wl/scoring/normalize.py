"""Normalisers: the differences between two transcripts that do not count as errors."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, get_args

from wl.runtime.hub import cap_hub_timeout
from wl.schema.errors import WlError
from wl.scoring.numbers import NUMBER_MARKS, with_marks_in_numbers_only
from wl.scoring.units import UNSPACED, has_unspaced, joined

Normalizer = Callable[[str], str]
NormalizerName = Literal["none", "basic", "paper", "whisper", "gigaspeech"]

APOSTROPHES = "'‘’ʼ"
ZERO_WIDTH_SPACE = "\u200b"
WHISPER_SPELLINGS = ("openai/whisper-tiny", "normalizer.json")
GIGASPEECH_FILLERS = "UH UHH UM EH MM HM AH HUH HA ER OOF HEE ACH EEE EW"
GIGASPEECH_TAGS = "<UNK> <COMMA> <PERIOD> <QUESTIONMARK> <EXCLAMATIONPOINT> <SIL> <NOISE> <MUSIC> <OTHER>"

_GIGASPEECH_UNSCORED = frozenset(f"{GIGASPEECH_FILLERS} {GIGASPEECH_TAGS}".split())
# `\w` lacks the combining marks that end many words, so any character past ASCII may stand before an inner one.
_OUTER_APOSTROPHE = re.compile(rf"'(?:(?![^\W{UNSPACED}])|(?<![\w\x80-\U0010ffff]')|(?<=[{UNSPACED}]'))")
_PAPER_DELETES = str.maketrans("", "", ".-?',")


class _Folding(dict[int, str]):
    """Folds case, Unicode forms and punctuation. As a `str.translate` table, it learns each character it meets."""

    def __init__(self, kept: Mapping[str, str]) -> None:
        super().__init__({ord(mark): written for mark, written in kept.items()})
        self.ascii = "".join(map(chr, range(128))).lower().translate(self).encode().ljust(256)

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if character in APOSTROPHES:
            character = "'"
        elif category[0] in "PZ" or category == "Cc" or character == ZERO_WIDTH_SPACE:
            character = " "
        elif category == "Cf":  # invisible: soft hyphens, direction marks, joiners
            character = ""
        self[code] = character
        return character

    def fold(self, text: str) -> str:
        if text.isascii():  # the same result as below, several times faster
            return text.encode().translate(self.ascii).decode()
        return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold().translate(self))


_WORDS = _Folding({})
_WORDS_AND_NUMBERS = _Folding(NUMBER_MARKS)


def none(text: str) -> str:
    """Keep every word as written; only white space is evened out."""
    return " ".join(text.split())


def basic(text: str) -> str:
    """Fold case, Unicode forms and white space. Punctuation becomes a space, unless it is part of a word or number.

    No space is left beside a character of a script that is written without them.
    """
    # Most English has no digits, and the pass that folds it shows that too: deleting them leaves it as long.
    plain = text.isascii() and len(folded := text.encode().translate(_WORDS.ascii, b"0123456789")) == len(text)
    text = folded.decode() if plain else _WORDS_AND_NUMBERS.fold(text)
    if "'" in text:
        text = _OUTER_APOSTROPHE.sub(" ", text)
    if plain:
        return " ".join(text.split())
    text = with_marks_in_numbers_only(text)
    if not has_unspaced(text):
        return " ".join(text.split())
    text = unicodedata.normalize("NFC", joined(text.split()))  # a mark that stood alone has met its letter
    # Compatibility forms cut the Thai and Lao vowel AM in two, and its second half would count as a character.
    return text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")


def paper(text: str) -> str:
    """The Whispering-LLaMA release's rule: lower-case, and delete `. - ? ' ,`."""
    return " ".join(text.lower().translate(_PAPER_DELETES).split())


def gigaspeech(text: str) -> str:
    """GigaSpeech's rules: upper case, no fillers or tags. Ordinary punctuation goes too, since Whisper writes it."""
    return " ".join(word for word in _WORDS.fold(text).upper().split() if word not in _GIGASPEECH_UNSCORED)


@lru_cache(maxsize=1024)  # it is slow, and a row's texts repeat
def whisper(text: str) -> str:
    """Whisper's English rules: numerals, contractions expanded, American spelling, no fillers or bracketed text."""
    return none(_whisper_rules()(text))


@cache
def _whisper_rules() -> Normalizer:
    from huggingface_hub import hf_hub_download
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    cap_hub_timeout()
    try:
        spellings = Path(hf_hub_download(*WHISPER_SPELLINGS))
    except OSError as error:
        raise WlError(
            f"the whisper normalizer needs {'/'.join(WHISPER_SPELLINGS)}, which is not cached and could not be "
            "downloaded; run it once with a connection"
        ) from error
    return EnglishTextNormalizer(json.loads(spellings.read_bytes()))


def normalizer_named(name: str) -> Normalizer:
    normalizers: dict[str, Normalizer] = {
        "none": none,
        "basic": basic,
        "paper": paper,
        "whisper": whisper,
        "gigaspeech": gigaspeech,
    }
    if name not in normalizers:
        raise WlError(f"no normalizer is called {name!r}; choose from {', '.join(get_args(NormalizerName))}")
    return normalizers[name]
