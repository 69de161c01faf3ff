"""Whatever a caller gives as audio, as blocks at 16 kHz that can be read more than once."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from wl.data.decoding import SAMPLE_RATE, Loss, describe_losses, explained, open_track, resampled
from wl.runtime.progress import notify
from wl.schema.errors import WlError

Audio = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | np.ndarray | torch.Tensor

SAMPLE_RATES = range(1_000, 768_001)
MAX_ARRAY_CHANNELS = 16


@dataclass(frozen=True)
class Recording:
    path: Path | None
    blocks: Callable[[], Iterator[np.ndarray]]  # [samples, channels], from the beginning at each call
    duration: float
    channels: int
    losses: tuple[Loss, ...] = ()


@contextmanager
def open_recording(audio: Audio, sample_rate: int | None = None, track: int | None = None) -> Iterator[Recording]:
    """Reading it through once is cheap, and finds any fault before hours are spent on what precedes it."""
    if isinstance(audio, np.ndarray | torch.Tensor):
        if track is not None:
            raise WlError("`track` chooses among a file's audio tracks, and an array has none")
        blocks = partial(_array_blocks, _samples(audio), _checked_rate(sample_rate))
        yield Recording(None, blocks, *_size(blocks()))
        return
    with _encoded(audio) as source:
        if sample_rate is not None:
            raise WlError("`sample_rate` is for an array or a tensor of samples; a file states its own")
        path = source if isinstance(source, Path) else None
        opened = partial(open_track, source, track, None if path else "audio")

        def file_blocks() -> Iterator[np.ndarray]:
            with opened() as again:
                yield from again.blocks()

        with opened() as chosen:
            if chosen.choice and track is None:
                notify(f"{chosen.choice}; choose another with --track")
            duration, channels = _size(chosen.blocks())
        if chosen.losses:
            notify(describe_losses(chosen.name, chosen.losses))
        yield Recording(path, file_blocks, duration, channels, tuple(chosen.losses))


@contextmanager
def _encoded(audio: Any) -> Iterator[Path | IO[bytes]]:
    if isinstance(audio, str | os.PathLike):
        yield Path(audio)
    elif isinstance(audio, bytes | bytearray | memoryview):
        yield io.BytesIO(audio)
    elif not hasattr(audio, "read"):
        raise WlError(f"audio must be a path, bytes, a binary file, an array or a tensor, not {type(audio).__name__}")
    else:
        with tempfile.TemporaryFile() as copy:  # a pipe or an upload can be read only once
            with explained("audio"):
                if not isinstance(audio.read(0), bytes):
                    raise ValueError("the file is open as text; open it with mode 'rb'")
                shutil.copyfileobj(audio, copy)
                if not copy.tell():
                    raise ValueError("the file has nothing left to read; if it was just written, call seek(0)")
            yield copy


def _samples(audio: np.ndarray | torch.Tensor) -> np.ndarray:
    """[samples, channels]. Libraries differ on which axis comes first, so the shorter is taken for the channels."""
    if isinstance(audio, torch.Tensor):
        audio = (audio.float() if audio.is_floating_point() else audio).numpy(force=True)
    if audio.dtype.kind not in "fi":
        raise WlError(f"audio samples must be floats or signed integers, not {audio.dtype}")
    if audio.ndim == 1:
        return audio[:, None]
    if audio.ndim != 2 or not 1 <= min(audio.shape) <= MAX_ARRAY_CHANNELS:
        raise WlError(f"audio must be one recording of 1 to {MAX_ARRAY_CHANNELS} channels, not of shape {audio.shape}")
    return audio.T if audio.shape[0] < audio.shape[1] else audio


def _checked_rate(sample_rate: int | None) -> int:
    if sample_rate is None:
        return SAMPLE_RATE
    if sample_rate not in SAMPLE_RATES:
        raise WlError(f"sample_rate must be a whole number of samples a second, such as 44100, not {sample_rate!r}")
    return int(sample_rate)


def _array_blocks(samples: np.ndarray, rate: int) -> Iterator[np.ndarray]:
    import av

    scale = 2.0**15 if samples.dtype == np.int16 else 1.0  # wider integers often hold 16-bit values; levelling tells

    def frames(channel: np.ndarray) -> Iterator[Any]:
        for start in range(0, len(channel), rate):
            second = channel[None, start : start + rate].astype(np.float32, order="C") / scale
            frame = av.AudioFrame.from_ndarray(second, format="flt", layout="mono")
            frame.sample_rate = rate
            yield frame

    with explained("audio"):
        yield from map(np.hstack, zip(*(resampled(frames(channel)) for channel in samples.T), strict=True))


def _size(blocks: Iterable[np.ndarray]) -> tuple[float, int]:
    """Seconds and channels."""
    samples, channels = 0, 1
    for block in blocks:
        samples, channels = samples + len(block), max(channels, block.shape[1])
    return samples / SAMPLE_RATE, channels
