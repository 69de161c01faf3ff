"""Blocks of [samples, channels] in, mono samples out."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from wl.data.decoding import SAMPLE_RATE
from wl.data.levels import FRAME_SAMPLES, regrouped, with_envelope

CANCELLED_POWER = 0.2  # of what unrelated channels would sum to
CROSSTALK_GAIN = 0.1  # 20 dB down
CROSSTALK_REACH = 8  # frames; a quarter of a second bridges soft consonants and the delay of an echo


def downmixed(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The mean of the channels, with any that would cancel the others inverted. FFmpeg's own mix is √2 too loud."""
    for channels, run in groupby(blocks, key=lambda block: block.shape[1]):
        if channels == 1:
            yield from (block[:, 0] for block in run)
            continue
        signs = upright = np.ones(channels, np.float32)
        # Polarity is judged second by second, since one inverted interview can lie inside a sound programme.
        for number, second in enumerate(regrouped(run, SAMPLE_RATE)):
            if number == 0 or len(second) == SAMPLE_RATE:  # a last scrap is too short to judge
                products = second.T.astype(np.float64) @ second
                if products.sum() < CANCELLED_POWER * products.trace():
                    signs = np.where(products[products.diagonal().argmax()] < 0, -upright, upright)
                    signs *= signs[0]
                elif signs @ products @ signs < products.sum():
                    signs = upright
            yield (second * signs).mean(axis=1)


def one_channel(blocks: Iterable[np.ndarray], channel: int) -> Iterator[np.ndarray]:
    """Mono audio serves for any channel: clips that were cut from a call often keep the number of their side."""
    for block in blocks:
        if 1 < (channels := block.shape[1]) <= channel:
            raise ValueError(f"has no channel {channel}; its {channels} channels are numbered from 0")
        yield block[:, min(channel, channels - 1)]


def without_crosstalk(blocks: Iterable[np.ndarray], channel: int) -> Iterator[np.ndarray]:
    """One side of a conversation, silent where it holds only a faint copy of another. Mono audio is channel 0's."""
    for channels, run in groupby(blocks, key=lambda block: block.shape[1]):
        if channel >= channels:
            yield from (np.zeros(len(block), np.float32) for block in run)
            continue
        for samples, peaks in with_envelope(run, CROSSTALK_REACH):
            own = peaks[:, channel] >= CROSSTALK_GAIN * peaks.max(axis=1)
            yield samples[:, channel] * own.repeat(FRAME_SAMPLES)[: len(samples)]
