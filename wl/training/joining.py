"""Training on several clips as one. A Whisper that has met only single utterances stops after the first of several."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from wl.data.audio import SAMPLE_RATE
from wl.models.prefix_tree import Branches
from wl.schema.limits import MAX_CLIP_SECONDS
from wl.training.loop import Example

JOINED_SHARE = 0.4  # of the micro-batches; all the clips of one are joined alike, so that it has little padding
MOST_JOINED = 4
LONGEST_PAUSE = 0.5  # seconds


def sometimes_joined(batch: Sequence[Example], max_tokens: int) -> list[Example]:
    if torch.rand(()) >= JOINED_SHARE:
        return list(batch)
    count = int(torch.randint(2, MOST_JOINED + 1, ()))
    joined: list[Example] = []
    for index, example in enumerate(batch):
        if index % count and (both := _join(joined[-1], example, max_tokens)):
            joined[-1] = both
        else:
            joined.append(example)
    return joined


def _join(first: Example, second: Example, max_tokens: int) -> Example | None:
    """None if they are in two languages, or too long together."""
    (prompt, (opening,)), (other_prompt, (ending,)) = first.tokens, second.tokens
    pause = np.zeros(int(torch.rand(()) * LONGEST_PAUSE * SAMPLE_RATE), np.float32)
    samples = np.concatenate([first.utterance.load_samples(), pause, second.utterance.load_samples()])
    tokens = [*opening[:-1], *ending]
    if prompt != other_prompt or len(tokens) > max_tokens or len(samples) > MAX_CLIP_SECONDS * SAMPLE_RATE:
        return None
    return Example(Branches(prompt, [tokens]), replace(first.utterance, samples=samples.view))
