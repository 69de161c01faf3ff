"""LibriSpeech as OpenSLR ships it: PART/READER/CHAPTER/, with a FLAC file an utterance and one .trans.txt."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wl.data.folders import read_keyed
from wl.schema.errors import WlError
from wl.schema.rows import Row

PART = re.compile(r"(train|dev|test)-(clean|other)(-\d+)?")


def split_rows(source: str, subset: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """Each part goes to the split that its name starts with."""
    root = Path(source).absolute()
    folders = (root, *sorted(root.glob("*")), *sorted(root.glob("LibriSpeech/*")))
    parts = {folder.name: folder for folder in folders if PART.fullmatch(folder.name) and folder.is_dir()}
    if not parts:
        raise WlError(f"{source}: no unpacked LibriSpeech parts, such as train-clean-100 or test-clean")
    if unknown := set(subset) - parts.keys():
        raise WlError(f"{source} has no part {min(unknown)!r} (found: {', '.join(parts)})")
    chosen = [folder for name, folder in parts.items() if name in subset or not subset]
    return ((folder.name.partition("-")[0], row) for folder in chosen for row in _rows(folder))


def _rows(part: Path) -> Iterator[Row]:
    for transcripts in sorted(part.glob("*/*/[0-9]*.trans.txt")):
        for name, (number, text) in read_keyed(transcripts).items():
            audio = transcripts.parent / f"{name}.flac"
            if not audio.is_file():
                raise WlError(f"{transcripts}, line {number}: {audio.name} is missing; unpack the archive again")
            yield Row(id=name, audio=audio, speaker=name.partition("-")[0], text=text, extra={"subset": part.name})
