"""Making splits for corpora that lack them."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from wl.schema.errors import WlError
from wl.schema.rows import Row


def hold_out(rows: Sequence[Row], sizes: Mapping[str, float]) -> Iterator[tuple[str, Row]]:
    """Give each split in `sizes` whole speakers until it has that many rows. The rest is train."""
    counts = Counter(str(row.speaker) for row in rows)
    if 0 < len(counts) <= len(sizes):
        raise WlError(f"only {len(counts)} speakers or recordings match: too few to hold out {' and '.join(sizes)}")
    # A hash shuffles alike on every machine, and whatever order the rows came in.
    speakers = sorted(counts, key=lambda speaker: hashlib.sha256(speaker.encode()).digest())
    held = {}
    for done, (split, size) in enumerate(sizes.items()):
        while size > 0 and len(speakers) > len(sizes) - done:  # leave one for each later split, train included
            speaker = speakers.pop()
            held[speaker] = split
            size -= counts[speaker]
    return ((held.get(str(row.speaker), "train"), row) for row in rows)
