"""Audio files and rows in, float32 mono samples at 16 kHz out."""

import hashlib
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from wl.data.channels import downmixed, one_channel
from wl.data.decoding import OVERSHOOT_SECONDS, SAMPLE_RATE, Loss, Track, describe_losses, explained, open_track
from wl.data.levels import levelled
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.limits import CLIP_TOLERANCE_SECONDS, MAX_CLIP_SECONDS
from wl.schema.rows import Row

WARM_UP_SECONDS = 0.5  # after a seek, a lossy decoder needs some audio before its output is right
DIGEST_BLOCKS, DIGEST_BLOCK_BYTES = 64, 65_536
SURELY_SHORT_SECONDS = 20.0  # a header may understate the length, though not by half


class ClipTooLongError(WlError):
    pass


def stream_audio(path: Path) -> Iterator[np.ndarray]:
    """Yield the default audio track of any audio or video file, block by block, at the level that it has there."""
    with open_track(path) as track:
        yield from downmixed(track.blocks())
        if track.losses:
            notify(describe_losses(track.name, track.losses))


def load_audio(path: Path) -> np.ndarray:
    return levelled(_joined(stream_audio(path)))


def load_clips(rows: Sequence[Row]) -> Iterator[np.ndarray | WlError]:
    """Yield each row's samples, at most 30 s of them and at a usual level, or the reason why it has none, in order."""
    for path, run in groupby(rows, key=lambda row: row.audio):
        with ExitStack() as stack:
            reader = None
            for row in run:
                try:
                    if path is None:
                        raise WlError("no audio")
                    reader = reader or _ClipReader(path, stack.enter_context(open_track(path)))
                    clip: np.ndarray | WlError = reader.clip(row)
                except WlError as error:
                    clip = type(error)(f"id {row.id}: {error}")
                yield clip


def load_clip(row: Row) -> np.ndarray:
    (clip,) = load_clips([row])
    if isinstance(clip, WlError):
        raise clip
    return clip


def read_ahead(batches: Sequence[Sequence[Row]]) -> Iterator[list[np.ndarray | WlError]]:
    """`load_clips` for each batch, decoded while the one before is in use."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(list, load_clips(batches[0]))
        for rows in batches[1:]:
            ready, coming = coming.result(), reader.submit(list, load_clips(rows))
            yield ready
        yield coming.result()


def stream_row(row: Row) -> Iterator[np.ndarray]:
    """A row's samples, however many they are, block by block."""
    assert row.audio is not None
    first = round((row.start or 0) * SAMPLE_RATE)
    count = sys.maxsize if row.end is None else round(row.end * SAMPLE_RATE) - first
    with open_track(row.audio) as track, explained(track.name):
        yield from _cut(_mono(track.blocks(), row.channel), first, count)
        if track.losses:
            notify(describe_losses(track.name, track.losses))


def is_too_long(row: Row) -> bool:
    """Whether `load_clip` would refuse it for its length. Most rows show that they are short without being decoded."""
    if row.end is not None and row.end - (row.start or 0) <= MAX_CLIP_SECONDS:
        return False
    with suppress(WlError):
        if row.audio and row.end is None:
            with open_track(row.audio) as track:
                if 0 < track.stated_seconds <= (row.start or 0) + SURELY_SHORT_SECONDS:
                    return False
    return isinstance(next(load_clips([row])), ClipTooLongError)


def file_digest(path: Path) -> str:
    """Knows a recording under any name or date.

    A file over 4 MiB has two parts, joined by a dash: of that much, evenly spread, which is all that some datasets
    noted, and of the whole.
    """
    with explained(str(path)):
        if not path.is_file():
            raise ValueError("not a regular file" if path.exists() else "No such file or directory")
        size = path.stat().st_size
        state = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(DIGEST_BLOCK_BYTES, size // DIGEST_BLOCKS)):
                file.seek(offset)
                state.update(file.read(DIGEST_BLOCK_BYTES))
            file.seek(0)
            whole = [hashlib.file_digest(file, "sha256")] if size > DIGEST_BLOCKS * DIGEST_BLOCK_BYTES else []
    return "-".join(each.hexdigest()[:16] for each in (state, *whole))


def spool_unseekable(rows: Sequence[Row]) -> dict[int, np.ndarray]:
    """By index, the segments of files that cannot seek, in a temporary file. Read in any order, they cost nothing."""
    paths = set(filter(_is_unseekable, {row.audio for row in rows if row.audio and row.start}))
    indices = [index for index, row in enumerate(rows) if row.audio in paths]
    indices.sort(key=lambda index: (str(rows[index].audio), rows[index].channel or 0))
    with tempfile.TemporaryFile() as file:
        ends = np.cumsum([file.write(load_clip(rows[index]).tobytes()) // 4 for index in indices], dtype=int)
        file.flush()
        return dict(zip(indices, np.split(np.memmap(file, np.float32, "r"), ends), strict=False)) if indices else {}


def _is_unseekable(path: Path) -> bool:
    with open_track(path) as track:
        return not track.seekable


class _ClipReader:
    """An open file that gives any stretch of itself for the cost of that stretch."""

    def __init__(self, path: Path, track: Track) -> None:
        self.path, self.track = path, track
        if track.choice:
            _notify_once(track.choice)

    def clip(self, row: Row) -> np.ndarray:
        start, end = row.start or 0.0, row.end
        most = round((MAX_CLIP_SECONDS + CLIP_TOLERANCE_SECONDS) * SAMPLE_RATE)
        if end is not None and (end - start) * SAMPLE_RATE > most + 0.5:
            raise self._too_long(end - start)
        with explained(str(self.path)):
            wanted = most + 1 if end is None else round((end - start) * SAMPLE_RATE)
            samples, losses = self._read(start, wanted, row.channel)
        if len(samples) > most:
            raise self._too_long(self.track.stated_seconds - start)
        if not len(samples):
            raise WlError(f"{self.path}: " + (f"ends before the clip starts at {start:g} s" if start else "is empty"))
        if end is not None and (last := start + len(samples) / SAMPLE_RATE) < end - OVERSHOOT_SECONDS:
            raise WlError(f"{self.path}: ends at {last:.2f} s, before the clip does at {end:g} s")
        if inside := [loss for loss in losses if loss.start < (end or np.inf) and start < (loss.end or np.inf)]:
            notify(f"id {row.id}: {describe_losses(self.track.name, inside)}")
        return levelled(samples[: round(MAX_CLIP_SECONDS * SAMPLE_RATE)])

    def _read(self, start: float, count: int, channel: int | None) -> tuple[np.ndarray, list[Loss]]:
        first, track = round(start * SAMPLE_RATE), self.track
        if start <= WARM_UP_SECONDS and not track.begun:
            return _joined(_mono(_cut(track.blocks(), first, count), channel)), track.losses
        earliest = track.lead() + WARM_UP_SECONDS  # a seek to the beginning brings back the encoder's padding
        landed, blocks = track.seek(start - WARM_UP_SECONDS) if start - WARM_UP_SECONDS >= earliest else (0, iter(()))
        if landed < earliest:
            with open_track(self.path) as afresh:
                return _joined(_mono(_cut(afresh.blocks(), first, count), channel)), afresh.losses
        if landed <= start:
            return _joined(_mono(_cut(blocks, first - round(landed * SAMPLE_RATE), count), channel)), track.losses
        samples, losses = _decoded(self.path, channel, self.path.stat().st_mtime_ns)
        return np.array(samples[first : first + count]), losses

    def _too_long(self, seconds: float) -> WlError:
        length = f"{seconds:,.2f} s long, " if seconds > MAX_CLIP_SECONDS else ""  # a header may omit or misstate it
        return ClipTooLongError(
            f"{self.path}: the clip is {length}over the limit of {MAX_CLIP_SECONDS:g} s; "
            "cut it with start and end or with `wl align`, or use `wl transcribe`"
        )


@lru_cache(maxsize=256)
def _notify_once(message: str) -> None:
    """A recording is opened again for each run of its segments."""
    notify(message)


@lru_cache(maxsize=4)
def _decoded(path: Path, channel: int | None, modified: int) -> tuple[np.ndarray, list[Loss]]:
    """Decode a file that cannot seek just once, into a temporary file that goes when the cache drops it."""
    with open_track(path) as track, tempfile.TemporaryFile() as file:
        file.writelines(block.tobytes() for block in _mono(track.blocks(), channel))
        file.flush()
        return np.memmap(file, np.float32, "r") if file.tell() else _joined([]), track.losses


def _mono(blocks: Iterable[np.ndarray], channel: int | None) -> Iterator[np.ndarray]:
    return downmixed(blocks) if channel is None else one_channel(blocks, channel)


def _cut(blocks: Iterable[np.ndarray], skip: int, count: int) -> Iterator[np.ndarray]:
    for block in blocks:
        piece = block[max(skip, 0) :][:count]
        skip -= len(block)
        count -= len(piece)
        if len(piece):
            yield piece
        if not count:
            break


def _joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.float32), *blocks])
