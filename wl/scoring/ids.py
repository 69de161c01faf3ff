"""Finding one utterance in two files that name it a little differently."""

import re
from collections.abc import Callable, Sequence
from itertools import product

from wl.data.folders import AUDIO_SUFFIXES
from wl.data.nist import UNKNOWN_SPEAKER
from wl.schema.rows import Row


def matched(these: Sequence[Row], those: Sequence[Row]) -> dict[int, int]:
    """Places in `those`, by place in `these`. One way of naming serves a whole file, so no leftovers pair by chance."""
    if exact := _shared(_places(these, _as_written), _places(those, _as_written)):
        if len(exact) == min(len(these), len(those)):
            return exact
        namings = NAMINGS[:1]  # the files agree on how to name, so looser ways could only find strangers
    else:
        namings = NAMINGS
    ours, theirs = ([_places(rows, naming) for naming in namings] for rows in (these, those))
    return max([exact, *(_shared(*pair) for pair in product(ours, theirs))], key=len)


def _as_written(row: Row) -> str:
    return row.id


def _loosely(name: str) -> str:
    """`wl transcribe` names the transcript of Monday/talk.wav Monday-talk.wav.txt when there is another talk."""
    name = re.sub(r"[/\\]", "-", name.casefold())
    stem, _, suffix = name.rpartition(".")
    return stem if f".{suffix}" in AUDIO_SUFFIXES else name


def _file_name(row: Row) -> str:
    """Without folders, or a language as in talk.en.srt."""
    return re.sub(r"\.[a-z]{2}(-\w+)?$", "", _loosely(re.split(r"[/\\]", row.id)[-1]))


NAMINGS: tuple[Callable[[Row], str], ...] = (
    lambda row: _loosely(row.id),
    _file_name,
    lambda row: _loosely(row.audio.stem if row.audio else row.id),
    lambda row: _loosely(f"{row.speaker or UNKNOWN_SPEAKER}-{row.id}"),  # the label in a trn file
)


def _places(rows: Sequence[Row], naming: Callable[[Row], str]) -> dict[str, int]:
    """Empty if two rows get one name."""
    places = {naming(row): at for at, row in enumerate(rows)}
    return places if len(places) == len(rows) else {}


def _shared(ours: dict[str, int], theirs: dict[str, int]) -> dict[int, int]:
    return {at: theirs[name] for name, at in ours.items() if name in theirs}
