"""What a text file leaves open: whether its lines start with ids, and whether a blank one is an empty transcript."""

import re
from dataclasses import replace
from pathlib import Path

from wl.data.records import to_rows
from wl.data.toolkit_lists import KALDI_KEY, kaldi_list_records
from wl.data.transcript_sets import Layout, TranscriptSet
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.scoring.ids import matched
from wl.scoring.units import has_unspaced

NUMBER = re.compile(r"\d+[.:)]?")
SPOKEN_NUMBER = re.compile(r"\W?\d+([.,:]\d+)*(st|nd|rd|th|s|[ap]m|-[a-z-]+)?\W*", re.IGNORECASE)
TELLING_LINES = 20  # so many sentences would not all start with different words that are all recognised rightly


def with_ids_read(one: TranscriptSet, other: TranscriptSet) -> tuple[TranscriptSet, TranscriptSet]:
    """A file whose lines start with ids becomes named rows. Raises where the two files do not show which it is."""
    sides = [one, other]
    for at in (0, 1, 0):  # the ids of either can show those of the other
        side, partner = sides[at], sides[1 - at]
        if side.layout is not Layout.LINES:
            continue
        is_one_recording = partner.layout is Layout.RECORDINGS and len(partner.rows) == 1  # codes are then speakers
        if _names_rows_of(side, partner) or (not is_one_recording and _starts_with_codes(side)):
            _refuse_titles(side)
            try:
                sides[at] = as_named(side)
            except WlError as error:
                raise WlError(f"{error}; if these are not ids, pass --pair-by line or --pair-by file") from None
    for side, partner in (sides, sides[::-1]):
        if side.layout is Layout.LINES and _could_have_ids(side, partner):
            raise WlError(
                f"cannot tell whether the lines of {side.name} start with ids, such as {_split(side)[0].id!r}, "
                "or with words; pass --pair-by id or --pair-by line"
            )
    return sides[0], sides[1]


def with_ranks_read(side: TranscriptSet, references: TranscriptSet) -> TranscriptSet:
    """Ids such as utt-1 and utt-2 are Kaldi's n-best list if the references know `utt`, and not them."""
    rows = _split(side)
    ranked = [KALDI_KEY.fullmatch(row.id) for row in rows]
    if not all(ranked):
        return side
    known = _split(references) if references.layout is Layout.LINES else references.rows
    utterances = [Row(name) for name in {key[1] for key in ranked if key}]
    if len(matched(utterances, known)) <= len(matched(rows, known)):
        return side
    path = Path(side.name)
    return replace(side, layout=Layout.NAMED, rows=list(to_rows(kaldi_list_records(path), path, path.parent)))


def as_named(side: TranscriptSet) -> TranscriptSet:
    if side.layout is not Layout.LINES:
        return side
    records = ((f"line {row.extra['line']}", {"id": row.id, "text": row.text}) for row in _split(side))
    return replace(side, layout=Layout.NAMED, rows=list(to_rows(records, side.name, Path())))


def in_step(one: TranscriptSet, other: TranscriptSet, blanks_count: bool) -> list[tuple[Row, Row]] | None:
    """The rows side by side, or None if their numbers differ. A blank line is a transcript if the numbers need it."""
    filled = [_filled(side) for side in (one, other)]
    without_blanks = list(zip(*filled, strict=True)) if len(filled[0]) == len(filled[1]) else None
    length = max(_length(one), _length(other))
    if length > min(len(one.rows), len(other.rows)):
        return without_blanks
    pairs = zip(one.rows[:length], other.rows[:length], strict=True)
    with_blanks = [(ours, theirs) for ours, theirs in pairs if not (_is_blank(ours, one) and _is_blank(theirs, other))]
    if without_blanks and without_blanks != with_blanks and not blanks_count:
        line = next(ours.id for ours, theirs in with_blanks if _is_blank(ours, one) != _is_blank(theirs, other))
        raise WlError(
            f"line {line} is blank in only one of {one.name} and {other.name}, and they match with or without their "
            "blank lines; remove those, or pass --pair-by line if they are empty transcripts"
        )
    return with_blanks


def describe(side: TranscriptSet) -> str:
    count = _length(side)
    blank = count - len(_filled(side))
    noun = "line" if side.layout is Layout.LINES else "transcript"
    return f"{side.name} has {count:,} {noun}{'s' * (count != 1)}" + (f" ({blank:,} blank)" if blank else "")


def _is_blank(row: Row, side: TranscriptSet) -> bool:
    return side.layout is Layout.LINES and not row.text


def _filled(side: TranscriptSet) -> list[Row]:
    return [row for row in side.rows if not _is_blank(row, side)]


def _length(side: TranscriptSet) -> int:
    """Up to the last line that is not blank."""
    return max((at for at, row in enumerate(side.rows, 1) if not _is_blank(row, side)), default=0)


def _split(side: TranscriptSet) -> list[Row]:
    """As if each line were `id text`."""
    parts = ((row.id, str(row.text).split(maxsplit=1)) for row in _filled(side))
    return [Row(first, text="".join(rest), extra={"line": line}) for line, (first, *rest) in parts]


def _is_code(word: str) -> bool:
    """As utt_a and 1272-128104-0000 are, and 21st is not."""
    return bool(re.search(r"[\d_]|\w/\w", word)) and not SPOKEN_NUMBER.fullmatch(word) and not has_unspaced(word)


def _mostly(flags: list[bool]) -> bool:
    return sum(flags) > len(flags) / 2


def _names_rows_of(side: TranscriptSet, partner: TranscriptSet) -> bool:
    if partner.layout in (Layout.LINES, Layout.ORDERED):
        return False
    firsts, names = (list({row.id: row for row in rows}.values()) for rows in (_split(side), partner.rows))
    return len(matched(firsts, names)) > min(len(_filled(side)), len(names)) / 2


def _starts_with_codes(side: TranscriptSet) -> bool:
    rows = _split(side)
    words = [word for row in rows for word in str(row.text).split()]
    if not words:
        return False
    if _mostly([_is_code(row.id) for row in rows]):
        return not _mostly(list(map(_is_code, words)))
    numbers = {row.id for row in rows if NUMBER.fullmatch(row.id)}
    return len(numbers) > max(2, 0.9 * len(rows)) and not _mostly([bool(NUMBER.fullmatch(word)) for word in words])


def _could_have_ids(side: TranscriptSet, partner: TranscriptSet) -> bool:
    rows = _split(side)
    firsts = [row.id for row in rows]
    if len(set(firsts)) < len(firsts) or not any(row.text for row in rows) or partner.layout is not Layout.LINES:
        return False
    others = [row.id for row in _split(partner)]
    if all(_is_code(first) or NUMBER.fullmatch(first) for first in firsts):
        return not set(firsts).isdisjoint(others)
    return sorted(firsts) == sorted(others) and (firsts != others or len(firsts) >= TELLING_LINES)


def _refuse_titles(side: TranscriptSet) -> None:
    """Among codes, a line that starts with a word would be scored as an utterance."""
    rows = _split(side)
    odd = [row for row in rows if not (_is_code(row.id) or NUMBER.fullmatch(row.id))]
    if 0 < len(odd) < len(rows) / 2:
        raise WlError(
            f"{side.name}, line {odd[0].extra['line']}: starts with {odd[0].id!r:.40} where other lines have an id; "
            "remove titles and notes, or pass --pair-by id if it is one"
        )
