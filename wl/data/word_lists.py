"""Reading hotwords: one word or phrase a line."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from wl.data.lines import numbered_lines
from wl.schema.errors import WlError
from wl.schema.limits import MAX_HOTWORD_CHARACTERS, MAX_HOTWORDS
from wl.scoring.hotwords import words

WordList = Path | str | Iterable[str]  # a file, or the words themselves

SEPARATORS = ",;\t"


def read_hotwords(source: WordList) -> tuple[str, ...]:
    is_file = isinstance(source, Path | str)
    lines = numbered_lines(Path(source)) if isinstance(source, Path | str) else enumerate(source, 1)
    origin = source if is_file else "hotwords"
    hotwords: dict[str, None] = {}
    for number, line in lines:
        if not (cell := line.strip().strip(SEPARATORS).strip()):  # a spreadsheet pads its rows
            continue
        place = f"{origin}, {'line' if is_file else 'entry'} {number}"
        if len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', ""):
            cell = cell[1:-1].replace('""', '"')
        elif is_file and any(separator in cell for separator in SEPARATORS):
            raise WlError(f'{place}: give one word or phrase a line. Put "quotes" round one that holds a comma.')
        if len(cell) > MAX_HOTWORD_CHARACTERS:
            raise WlError(f"{place}: longer than the limit of {MAX_HOTWORD_CHARACTERS} characters for a word or phrase")
        if not words(cell):
            raise WlError(f"{place}: {cell!r} has no letter or digit")
        hotwords[unicodedata.normalize("NFC", " ".join(cell.split()))] = None
        if len(hotwords) > MAX_HOTWORDS:
            raise WlError(f"{origin}: more than the limit of {MAX_HOTWORDS:,} words or phrases")
    if not hotwords:
        raise WlError(f"{origin}: there are no words in it")
    return tuple(hotwords)
