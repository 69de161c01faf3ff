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
import torch
from torch import Tensor

CONTEXT = 3  # a token is new unless the same run of this many has come before
LOOKAHEAD = 4  # another spelling of the same speech may be this many tokens longer
DOUBT = 0.1  # Whisper is sure of what it doubts less than this, and gives a fair chance to odds better than this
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
    return -math.log(DOUBT) + (end_logprobs < math.log(0.5)) * (extra_tokens > LOOKAHEAD) * extra_tokens * DOUBTFUL_COST


def new_tokens(tokens: Sequence[object]) -> int:
    """How many of `tokens` are new, and one more for the end token, which they do not include."""
    return len({tuple(tokens[max(0, end - CONTEXT) : end]) for end in range(1, len(tokens) + 1)}) + 1


def ends_with_a_new_token(prefixes: Tensor) -> Tensor:
    """[batch, width, length] -> [batch, width]"""
    if prefixes.shape[-1] <= CONTEXT:
        return torch.ones_like(prefixes[..., 0], dtype=torch.bool)
    runs = prefixes.unfold(-1, CONTEXT, 1)  # [batch, width, runs, CONTEXT]
    return ~(runs[:, :, :-1] == runs[:, :, -1:]).all(-1).any(-1)
