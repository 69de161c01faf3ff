"""Which language a clip is in. One short or accented clip often misleads Whisper, so its corpus has a say."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

Probabilities = dict[str, float]

SURE, SURE_ODDS = 0.95, 100  # a clip leaves its corpus's languages at this probability, and these odds against them
COMMON_SHARE = 0.1  # of the clips; a language that is sure in this many belongs to the corpus
CLEAR_LEAD = 3.0  # standard errors


def corpus_languages(sample: Sequence[Probabilities]) -> tuple[list[str], bool]:
    """The languages that these clips are in, the main one first, and whether more clips could change the main one."""
    codes = list(sample[0])
    logs = np.log(np.array([[clip[code] for code in codes] for clip in sample]).clip(min=1e-6))
    order = np.argsort(-logs.mean(0))
    sure = Counter(code for clip in sample for code, probability in clip.items() if probability >= SURE)
    common = [code for code, count in sure.most_common() if count >= COMMON_SHARE * len(sample)]
    leads = logs[:, order[0]] - logs[:, order[min(1, len(order) - 1)]]
    unsettled = leads.mean() < CLEAR_LEAD * leads.std() / len(sample) ** 0.5
    return list(dict.fromkeys([codes[order[0]], *common])), bool(unsettled)


def choose_language(probabilities: Probabilities, expected: Collection[str]) -> str:
    best = max(probabilities, key=probabilities.__getitem__)
    usual = max([code for code in expected if code in probabilities] or [best], key=probabilities.__getitem__)
    return best if probabilities[best] >= max(SURE, SURE_ODDS * probabilities[usual]) else usual
