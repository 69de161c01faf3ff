"""Audio files in, float32 mono samples at 16 kHz out."""

import math
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from wl.schema.errors import WlError
from wl.schema.limits import MAX_CLIP_SECONDS
from wl.schema.rows import Row

SAMPLE_RATE = 16000
WARM_UP_SECONDS = 0.5  # after a seek, a lossy decoder needs some audio before its output is right
MAX_STRAY_PACKETS = 8
OVERSHOOT_SECONDS = 0.5  # how far past the end of its file a segment's rounded end may lie

# FFmpeg's names for containers that hold their own audio. Playlists and scripts, which open other files, are left out.
TIMESTAMPED = {"flac", "matroska", "mov", "mp3", "ogg"}
CONTAINERS = TIMESTAMPED | {
    *("aac", "ac3", "aiff", "amr", "ape", "asf", "au", "avi", "caf", "dss", "dts", "eac3", "flv", "ircam", "loas"),
    *(
        "mpc",
        "mpc8",
        "mpeg",
        "mpegts",
        "mxf",
        "nistsphere",
        "nut",
        "rm",
        "shn",
        "sox",
        "tta",
        "voc",
        "w64",
        "wav",
        "wv",
    ),
}
PLAIN_SAMPLES = {"aiff", "au", "nistsphere", "w64", "wav"}  # these seek by arithmetic, which only PCM makes exact


def stream_audio(path: Path) -> Iterator[np.ndarray]:
    """Yield the first audio track of any audio or video file, block by block."""
    with _opened(path) as container, _explained(path):
        yield from _mono_blocks(_frames(container))


def load_audio(path: Path) -> np.ndarray:
    return _joined(stream_audio(path))


def load_clips(rows: Sequence[Row]) -> Iterator[np.ndarray | WlError]:
    """Yield each row's samples, or the reason why it has none, in order."""
    for path, run in groupby(rows, key=lambda row: row.audio):
        with ExitStack() as stack:
            recording = None
            for row in run:
                try:
                    if path is None:
                        raise WlError("no audio")
                    recording = recording or _Recording(path, stack.enter_context(_opened(path)))
                    clip: np.ndarray | WlError = recording.clip(row.start or 0.0, row.end)
                except WlError as error:
                    clip = WlError(f"id {row.id}: {error}")
                yield clip


class _Recording:
    """An open file that gives any stretch of itself for the cost of that stretch."""

    def __init__(self, path: Path, container: Any) -> None:
        self.path, self.container = path, container
        self.stream = container.streams.audio[0]
        kind = container.format.name.partition(",")[0]
        self.seekable = kind in TIMESTAMPED or (
            kind in PLAIN_SAMPLES and self.stream.codec_context.name.startswith("pcm_")
        )
        self.origin: float | None = None  # the timestamp of the first sample; known once decoding has begun

    def clip(self, start: float, end: float | None) -> np.ndarray:
        if end is not None and end - start > MAX_CLIP_SECONDS + 0.5 / SAMPLE_RATE:
            raise self._too_long(end - start)
        most = round(MAX_CLIP_SECONDS * SAMPLE_RATE)
        wanted = most + 1 if end is None else round((end - start) * SAMPLE_RATE)
        with _explained(self.path):
            samples = self._read(start, wanted)
        if len(samples) > most:
            raise self._too_long((self.container.duration or 0) / 1e6 - start)
        if not len(samples):
            raise WlError(f"{self.path}: " + (f"ends before the clip starts at {start:g} s" if start else "is empty"))
        if end is not None and (last := start + len(samples) / SAMPLE_RATE) < end - OVERSHOOT_SECONDS:
            raise WlError(f"{self.path}: ends at {last:.2f} s, before the clip does at {end:g} s")
        return samples

    def _read(self, start: float, count: int) -> np.ndarray:
        first = round(start * SAMPLE_RATE)
        if start <= WARM_UP_SECONDS and self.origin is None:
            self.origin, frames = _timed(_frames(self.container))
            return _cut(_mono_blocks(frames), first, count)
        landed, frames = self._seek(start - WARM_UP_SECONDS)
        if landed < WARM_UP_SECONDS:  # a seek to the beginning brings back the encoder's padding, so start afresh
            return _cut(stream_audio(self.path), first, count)
        if landed <= start:
            return _cut(_mono_blocks(frames), first - round(landed * SAMPLE_RATE), count)
        return np.array(_decoded(self.path, self.path.stat().st_mtime_ns)[first : first + count])

    def _seek(self, seconds: float) -> tuple[float, Iterator[Any]]:
        """Go to `seconds` or a little earlier. Return where that is (infinity on failure) and the frames after."""
        import av

        if seconds < WARM_UP_SECONDS:
            return 0.0, iter(())
        if self.seekable:
            if self.origin is None:
                self.origin, _ = _timed(_frames(self.container))
            with suppress(av.FFmpegError, OverflowError):
                self.container.seek(int((self.origin + seconds) / self.stream.time_base), stream=self.stream)
                time, frames = _timed(_frames(self.container))
                return time - self.origin, frames
        return math.inf, iter(())

    def _too_long(self, seconds: float) -> WlError:
        length = f"{seconds:,.2f} s long, " if seconds > MAX_CLIP_SECONDS else ""  # a header may omit or misstate it
        return WlError(
            f"{self.path}: the clip is {length}over the limit of {MAX_CLIP_SECONDS:g} s; "
            "cut it with start and end, or use `wl transcribe`"
        )


@lru_cache(maxsize=4)
def _decoded(path: Path, modified: int) -> np.ndarray:
    """Decode a file that cannot seek just once, into a temporary file that goes when the cache drops it."""
    with tempfile.TemporaryFile() as file:
        file.writelines(block.tobytes() for block in stream_audio(path))
        file.flush()
        return np.memmap(file, np.float32, "r") if file.tell() else _joined([])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """FFmpeg gets an open regular file and no protocols, so no name or content can lead it anywhere else."""
    import av

    options = {"format_whitelist": ",".join(sorted(CONTAINERS)), "protocol_whitelist": "none"}
    with ExitStack() as stack:
        with _explained(path):
            if not stat.S_ISREG(path.stat().st_mode):
                raise WlError(f"{path}: not a regular file")
            file = stack.enter_context(path.open("rb"))
            container = stack.enter_context(av.open(file, "r", container_options=options))
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            raise WlError(f"{path}: has no audio track that can be decoded")
        yield container


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise WlError(f"{path}: damaged, or not an audio file ({error.strerror})") from error
    except OSError as error:
        raise WlError(f"{path}: {error.strerror}") from error
    except (ValueError, OverflowError) as error:
        raise WlError(f"{path}: {error}") from error


def _frames(container: Any) -> Iterator[Any]:
    import av

    skipped = 0
    for packet in container.demux(audio=0):
        try:
            yield from packet.decode()
            skipped = 0
        except av.InvalidDataError:
            skipped += 1  # MP3 files that were joined or tagged hold stray bytes between their frames
            if container.format.name != "mp3" or skipped > MAX_STRAY_PACKETS:
                raise


def _mono_blocks(frames: Iterable[Any]) -> Iterator[np.ndarray]:
    import av

    # Joined files and broadcasts can change their rate or channels midway.
    for _, run in groupby(frames, key=lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler(format="flt", rate=SAMPLE_RATE)
        for frame in chain(run, [None]):
            for resampled in resampler.resample(frame):
                # FFmpeg's own float downmix is √2 too loud.
                block = resampled.to_ndarray().reshape(resampled.samples, -1).mean(axis=1)
                if not np.isfinite(block).all():
                    raise ValueError("damaged: some samples are not numbers")
                yield block


def _timed(frames: Iterator[Any]) -> tuple[float, Iterator[Any]]:
    """The timestamp of the first frame, infinite if there is none, and all the frames."""
    first = next(frames, None)
    return (math.inf, frames) if first is None else (first.time or 0.0, chain([first], frames))


def _cut(blocks: Iterable[np.ndarray], skip: int, count: int) -> np.ndarray:
    kept = []
    for block in blocks:
        piece = block[max(skip, 0) :][:count]
        skip -= len(block)
        count -= len(piece)
        if len(piece):
            kept.append(piece)
        if not count:
            break
    return _joined(kept)


def _joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.float32), *blocks])
