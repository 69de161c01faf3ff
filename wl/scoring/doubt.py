"""Which rows are most worth a transcriber's time, judged with no reference."""

import math
from collections.abc import Iterable

from wl.schema.rows import Row
from wl.scoring.normalize import basic
from wl.scoring.units import units

LEAST_CONFIDENCE = 1e-4  # the smallest that a row's four decimals can show
HANDLING_WORDS = 3  # playing and saving a clip takes about as long as checking this many words


def best_text(row: Row) -> str:
    return row.first_pass if row.corrected is None else row.corrected


def doubt(row: Row) -> float:
    """Likely errors for each word's worth of work. If errors fall at random, -log P(none) is how many to expect."""
    confidence = row.confidence if row.confidence is not None and 0 <= row.confidence <= 1 else 1.0
    return -math.log(max(confidence, LEAST_CONFIDENCE)) / (len(units(basic(best_text(row)))) + HANDLING_WORDS)


def worth_transcribing(rows: Iterable[Row]) -> list[Row]:
    """The most doubtful first. A row that repeats an earlier one's words teaches little, so it goes to the end."""
    firsts: dict[str, Row] = {}
    repeats = []
    for row in sorted(rows, key=doubt, reverse=True):
        if firsts.setdefault(basic(best_text(row)), row) is not row:
            repeats.append(row)
    return [*firsts.values(), *repeats]
