"""The one rule that compares transcripts of different lengths: none may win by saying less.

The likeliest transcript wins, unless a longer one is as likely once the cost of its extra speech is set aside. Then the
shorter is cut short. New tokens are set aside at the longer transcript's own average cost, so the rule suits any
script, speaking rate and difficulty. Repeated tokens cost Whisper next to nothing, so they earn nothing, and a loop is
cut short just as an early stop is. Going on has a cost of its own, for new speech and real repetition alike. That is
set aside too, with the cost of a hard last sentence, where Whisper doubts the shorter one's end and not the longer's.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

CONTEXT = 3  # a token is new unless the same run of this many has come before
RUN_BASE = 2**20  # more than any vocabulary, and a run still fits in 64 bits
LOOKAHEAD = 4  # another spelling of the same speech may be this many tokens longer
DOUBT = 0.1  # Whisper is sure of what it doubts less than this, and gives a fair chance to odds better than this
RATHER_GO_ON = math.log(0.5)  # the end token's log-probability, below which Whisper would
DOUBTFUL_COST = 1.0  # for each token, in log-probability: Whisper's own mark of doubtful text

Array = Any  # of NumPy or torch


def cut_short(
    logprobs: Sequence[float], transcripts: Sequence[Sequence[object]], end_logprobs: Sequence[float] | None = None
) -> list[bool]:
    """For each transcript's tokens. `logprobs` are sums; `end_logprobs` are those of the end token alone, if known."""
    sums = np.array(logprobs)
    new, total = (np.array([count(tokens) for tokens in transcripts]) for count in (new_tokens, len))
    horizon = new[:, None] + LOOKAHEAD
    beaten = (new > horizon) & (sums / new * horizon > sums[:, None])  # [shorter, longer]
    if end_logprobs is not None:
        ends, extra = np.array(end_logprobs), new - new[:, None]
        is_sure = ends > math.log(1 - DOUBT)
        goes_on = (total > total[:, None] + LOOKAHEAD) & (extra >= 0) & is_sure & ~is_sure[:, None]
        beaten |= goes_on & (sums > sums[:, None] - allowance(ends[:, None], extra))
    return beaten.any(1).tolist()


def allowance(end_logprobs: Array, extra_tokens: Array) -> Array:
    """What going on past an end may cost. Where Whisper would rather go on, any new tokens that are not doubtful."""
    return -math.log(DOUBT) + (end_logprobs < RATHER_GO_ON) * (extra_tokens > LOOKAHEAD) * extra_tokens * DOUBTFUL_COST


def new_tokens(tokens: Sequence[object]) -> int:
    """How many of `tokens` are new, and one more for the end token, which they do not include."""
    return len({tuple(tokens[max(0, end - CONTEXT) : end]) for end in range(1, len(tokens) + 1)}) + 1


def extended_runs(runs: Tensor, tokens: Tensor) -> Tensor:
    """The search keeps each token's run as one number, so a token is new if its number is. An empty run is 0."""
    return runs % RUN_BASE ** (CONTEXT - 1) * RUN_BASE + tokens + 1


def last_tokens(runs: Tensor) -> Tensor:
    """-1 for an empty run."""
    return runs % RUN_BASE - 1
