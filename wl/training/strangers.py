"""Finding references that belong to other clips, from the lists alone."""

import random
import zlib
from collections.abc import Sequence
from statistics import median

import numpy as np
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from wl.alignment.letters import letters
from wl.schema.rows import Row

FEWEST_ROWS, HYPOTHESES, CHANCE_SAMPLE = 20, 5, 32
STRANGE_FIT, UNSURE_STRANGE_FIT = 0.3, 0.2  # of the way from a chance resemblance to a good one
TELLING_FIT = 0.2  # a recogniser whose good rows beat chance by less cannot tell
COMMON_SHARE = 0.02
NUMERAL_SHARE = 0.3
LOOP_COMPRESSION = 2.4


def strangers(rows: Sequence[Row]) -> list[Row] | None:
    """The rows whose hypotheses are hardly more like their reference than like any other. None if nearly all are so.

    Speech that is merely hard looks the same, and is the most worth learning. So rows that the recogniser was unsure
    of count only if strangers are common among the others.
    """
    rows = list(filter(_can_be_judged, rows))
    if len(rows) < FEWEST_ROWS:
        return []
    sample = [letters(row.text or "") for row in random.Random(0).sample(rows, min(len(rows), CHANCE_SAMPLE))]
    own, chance = np.array([_fits(row, sample) for row in rows]).T
    good = np.quantile(own, 0.75)
    if good - np.median(chance) < TELLING_FIT:
        return None
    fit = (own - chance) / np.maximum(good - chance, TELLING_FIT)
    confidences = np.array([(row.hypotheses[0].logprob or 0.0) / len(letters(row.first_pass)) for row in rows])
    sure = confidences >= np.median(confidences)
    strange = sure & (fit < STRANGE_FIT)
    if strange.sum() > max(1, COMMON_SHARE * sure.sum()):
        strange |= fit < UNSURE_STRANGE_FIT
    return [row for row, is_strange in zip(rows, strange, strict=True) if is_strange]


def _fits(row: Row, sample: Sequence[str]) -> tuple[float, float]:
    """How like its nearest hypothesis the row's own reference is, and how like it is as a rule for another."""
    reference = letters(row.text or "")
    heard = [letters(each.text) for each in row.hypotheses[:HYPOTHESES] + row.encoder_hypotheses[:HYPOTHESES]]
    references = [reference, *(other for other in sample if other != reference)]
    own, *others = cdist(heard, references, scorer=Indel.normalized_similarity).max(axis=0).tolist()
    return own, median(others or [0.0])


def _can_be_judged(row: Row) -> bool:
    spellings = [letters(text) for text in (row.text or "", row.first_pass)]
    # A loop is likely letter for letter, and says nothing of the speech.
    if not all(spellings) or len(spellings[1]) > LOOP_COMPRESSION * len(zlib.compress(spellings[1].encode())):
        return False
    # `1967` and `nineteen sixty-seven` share nothing, and a run is meant to learn which is wanted.
    written, heard = (sum(map(str.isdigit, spelling)) / len(spelling) for spelling in spellings)
    return abs(written - heard) <= NUMERAL_SHARE
