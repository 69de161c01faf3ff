"""How loud audio is, and bringing it to the level that Whisper was trained on."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME_SAMPLES = 512  # 32 ms
GROUP_FRAMES = 256
INAUDIBLE_PEAK = 1e-4  # three steps of 16-bit audio
QUIET_PEAK = 0.01  # -40 dBFS; anything louder is left exactly as it is
USUAL_PEAK = 0.25
CLICK_FRAMES = 4  # a sound that fills no more frames than this does not set the level
SPEECH_CONTRAST = 3.0  # syllables rise at least this far above the troughs between them, and hiss and hum do not
OVERLOAD_PEAK = 16.0  # a float mix can pass 1, but not by this much
INTEGER_SCALES = (2.0**15, 2.0**23, 2.0**31)


def levelled(clip: np.ndarray) -> np.ndarray:
    """Mono samples at a usual level. A clip at an ordinary level, silence and steady noise come back unchanged."""
    return amplified(unit_scaled(clip))


def unit_scaled(clip: np.ndarray) -> np.ndarray:
    """Floats that hold the values of 16, 24 or 32-bit integers, brought to the range from -1 to 1."""
    if (peak := float(np.abs(clip).max(initial=0))) <= OVERLOAD_PEAK:
        return clip
    return clip / next((scale for scale in INTEGER_SCALES if peak <= 2 * scale), peak)  # resampling overshoots


def amplified(clip: np.ndarray) -> np.ndarray:
    peaks = np.sort(frame_peaks(clip))
    peaks = peaks[peaks > 0]  # digital silence around steady noise is no contrast
    if len(peaks) <= CLICK_FRAMES:
        return clip
    level, trough = float(peaks[-1 - CLICK_FRAMES]), float(peaks[len(peaks) // 10])
    if not INAUDIBLE_PEAK < level < QUIET_PEAK or level < SPEECH_CONTRAST * trough:
        return clip
    return np.clip(clip * (USUAL_PEAK / level), -1, 1)


def frame_peaks(samples: np.ndarray) -> np.ndarray:
    """[samples, ...] -> [frames, ...]"""
    return np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), FRAME_SAMPLES))


def with_envelope(blocks: Iterable[np.ndarray], reach: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the audio again, a few seconds at a time, with the peak within `reach` frames of each frame."""
    groups = ((samples, frame_peaks(samples)) for samples in regrouped(blocks, GROUP_FRAMES * FRAME_SAMPLES))
    before = None
    for current, following in pairwise(chain(groups, [None])):
        assert current is not None
        samples, peaks = current
        edge = np.zeros((reach, *peaks.shape[1:]), np.float32)
        around = np.concatenate([edge if before is None else before, peaks, following[1] if following else edge, edge])
        yield samples, sliding_window_view(around, 2 * reach + 1, axis=0)[: len(peaks)].max(-1)
        before = peaks[-reach:]


def regrouped(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same samples in blocks of `size`; the last may be shorter."""
    held: list[np.ndarray] = []
    room = size
    for block in blocks:
        while len(block):
            held.append(block[:room])
            block, room = block[room:], room - len(held[-1])
            if not room:
                yield np.concatenate(held)
                held, room = [], size
    if held:
        yield np.concatenate(held)
