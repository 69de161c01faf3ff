"""One audio track of a file, as blocks of [samples, channels] at 16 kHz, on the clock that a player shows."""

import math
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from wl.schema.errors import WlError

SAMPLE_RATE = 16000
GAP_SECONDS = 0.1  # a smaller step in the timestamps is an encoder's padding, or jitter
SPLICE_SECONDS = 10.0  # where streams can be joined end to end, players take a larger step for a new clock
UNSTATED_SECONDS = 3600.0  # in a file that states no length, a longer gap is a damaged timestamp
OVERSHOOT_SECONDS = 0.5  # how far past the last sample a stated or rounded end may lie
MAX_STRAY_PACKETS = 8
LOSSES_NAMED = 3

# FFmpeg's names for containers that hold their own audio. Playlists and scripts, which open other files, are left out.
TIMESTAMPED = {"flac", "matroska", "mov", "mp3", "ogg"}
CONTAINERS = TIMESTAMPED | {
    *("aac", "ac3", "aiff", "amr", "ape", "asf", "au", "avi", "caf", "dss", "dts", "eac3", "flv", "ircam", "loas"),
    *("mpc", "mpc8", "mpeg", "mpegts", "mxf", "nistsphere", "nut", "rm", "shn", "sox", "tta", "voc", "w64", "wav"),
    "wv",
}
PLAIN_SAMPLES = {"aiff", "au", "nistsphere", "w64", "wav"}  # these seek by arithmetic, which only PCM makes exact
EXACT_LENGTH = {"flac", "matroska", "mov"}  # for the others, FFmpeg may guess a length from the bit rate
SPLICEABLE = {"mpeg", "mpegts", "ogg"}
SHOWS_GAPS = EXACT_LENGTH | SPLICEABLE | {"flv"}


class Loss(NamedTuple):
    """A stretch that could not be decoded, in seconds."""

    start: float
    end: float | None  # None is the rest of a file that does not state its length


class Track:
    def __init__(self, name: str, container: Any, number: int | None) -> None:
        self.name, self._container = name, container
        self._kind = container.format.name.partition(",")[0]
        self._number = _default_track(container) if number is None else number
        if number is not None and number not in range(len(container.streams.audio)):
            raise WlError(f"{name}: has no audio track {number}; it has {self._listing() or 'none'}")
        if not container.streams.audio or container.streams.audio[self._number].codec_context is None:
            raise WlError(f"{name}: has no audio track that can be decoded")
        self._stream = container.streams.audio[self._number]
        self._origin = (container.start_time or 0) / 1e6  # the timestamp that a player shows as 0:00
        self._lead: float | None = None  # the time of the first sample; known once decoding has begun
        self.losses: list[Loss] = []  # since the beginning or the last seek

    @property
    def begun(self) -> bool:
        return self._lead is not None

    @property
    def stated_seconds(self) -> float:
        """0 if the file does not say."""
        return (self._container.duration or 0) / 1e6

    @property
    def choice(self) -> str | None:
        """Which track this is, if there are others."""
        if len(self._container.streams.audio) == 1:
            return None
        return f"{self.name}: using audio track {self._number}; it has {self._listing()}"

    def blocks(self) -> Iterator[np.ndarray]:
        """The whole track, which must not have been begun. Silence stands in wherever it has no audio."""
        first, damaged, frames = self._first_frame()
        if first is None:
            if damaged:
                raise WlError(f"{self.name}: damaged, and none of its audio can be decoded")
            return iter(())
        lead = 0.0 if first.time is None else first.time - self._origin
        if lead <= (0 if damaged else GAP_SECONDS) or lead > (self.stated_seconds or UNSTATED_SECONDS):
            self._origin, lead = first.time or 0.0, 0.0
        elif damaged:
            self.losses.append(Loss(0.0, round(lead, 3)))
        self._lead = lead
        return chain(_silence(lead, first), self._blocks_from(lead, frames))

    @property
    def seekable(self) -> bool:
        plain = self._kind in PLAIN_SAMPLES and self._stream.codec_context.name.startswith("pcm_")
        return plain or self._kind in TIMESTAMPED

    def seek(self, seconds: float) -> tuple[float, Iterator[np.ndarray]]:
        """Go to `seconds` or a little earlier. Return where that is (infinity on failure) and the blocks after."""
        import av

        if self.seekable:
            self.lead()
            with suppress(av.FFmpegError, OverflowError):
                self._container.seek(int((self._origin + seconds) / self._stream.time_base), stream=self._stream)
                first, _, frames = self._first_frame()
                if first is not None:
                    landed, self.losses = (first.time or 0.0) - self._origin, []
                    return landed, self._blocks_from(landed, frames)
        return math.inf, iter(())

    def lead(self) -> float:
        """How long a player runs before the first sample."""
        if not self.begun:
            self.blocks()
        return self._lead or 0.0

    def _first_frame(self) -> tuple[Any, bool, Iterator[Any]]:
        """The next frame that decodes, whether damage precedes it, and the frames from it on."""
        frames, damaged = self._frames(), False
        for frame in frames:
            if frame is not None:
                return frame, damaged, chain([frame], frames)
            damaged = True
        return None, damaged, frames

    def _frames(self) -> Iterator[Any]:
        """None marks damage."""
        import av

        # MP3 files that were joined or tagged hold stray bytes between their frames.
        harmless, failures = MAX_STRAY_PACKETS if self._kind == "mp3" else 0, 0
        with explained(self.name):
            try:
                for packet in self._container.demux(self._stream):
                    try:
                        yield from packet.decode()
                        failures = 0
                    except av.FFmpegError:
                        failures += 1
                        if failures > harmless:
                            yield None
            except av.FFmpegError:
                yield None

    def _blocks_from(self, position: float, frames: Iterator[Any]) -> Iterator[np.ndarray]:
        with explained(self.name):
            for kind, run in groupby(self._gaps_filled(position, frames), type):
                convert = iter if kind is np.ndarray else resampled
                yield from convert(run)

    def _gaps_filled(self, position: float, frames: Iterator[Any]) -> Iterator[Any]:
        """The frames, and blocks of silence that keep them at their times. What is missing goes into `losses`."""
        damaged, expected = False, position
        longest = SPLICE_SECONDS if self._kind in SPLICEABLE else self.stated_seconds or UNSTATED_SECONDS
        for frame in frames:
            if frame is None:
                damaged = True
                continue
            time = expected if frame.time is None else frame.time - self._origin
            skipped = self._kind in SHOWS_GAPS and min(time - expected, time - position) > GAP_SECONDS
            if damaged or skipped:
                gap = time - position if 0 < time - position <= longest else 0.0
                if gap or damaged:
                    self.losses.append(Loss(round(position, 3), round(position + gap, 3)))
                yield from _silence(gap, frame)
                position, damaged = position + gap, False
            yield frame
            seconds = frame.samples / frame.sample_rate
            position, expected = position + seconds, time + seconds
        reached, end = max(position, expected), self._stated_end()
        slack = 0.001 if damaged else OVERSHOOT_SECONDS  # a tag after the last frame fails to decode, at no loss
        if damaged if end is None else end - reached > slack:
            self.losses.append(Loss(round(position, 3), end))

    def _stated_end(self) -> float | None:
        stream = self._stream
        if self._kind not in EXACT_LENGTH:
            return None
        if stream.duration:
            start = 0 if self._kind == "flac" else (stream.start_time or 0)  # FLAC counts from its first frame ever
            return round(float((start + stream.duration) * stream.time_base) - self._origin, 3)
        alone = len(self._container.streams) == 1  # beside a video, the length may be the video's
        return round(self.stated_seconds - self._origin, 3) if alone and self.stated_seconds else None

    def _listing(self) -> str:
        def label(number: int, stream: Any) -> str:
            notes = [stream.language != "und" and stream.language, " ".join(stream.metadata.get("title", "").split())]
            notes += [flag.name for flag in stream.disposition if flag.name in ("default", "comment")]
            return f"{number} ({', '.join(filter(None, notes))})" if any(notes) else str(number)

        return ", ".join(label(number, stream) for number, stream in enumerate(self._container.streams.audio))


@contextmanager
def open_track(source: Path | IO[bytes], number: int | None = None, name: str | None = None) -> Iterator[Track]:
    """Open the audio track `number`, counted from 0, or the one that a player would choose.

    FFmpeg gets an open regular file and no protocols, so no name or content can lead it anywhere else.
    """
    import av

    name = name or str(source)
    options = {"format_whitelist": ",".join(sorted(CONTAINERS)), "protocol_whitelist": "none"}
    with ExitStack() as stack:
        with explained(name):
            if isinstance(source, Path):
                if not stat.S_ISREG(source.stat().st_mode):
                    raise WlError(f"{name}: not a regular file")
                source = stack.enter_context(source.open("rb"))
            source.seek(0)
            container = stack.enter_context(av.open(source, "r", container_options=options))
        yield Track(name, container, number)


def resampled(frames: Iterable[Any]) -> Iterator[np.ndarray]:
    """PyAV's frames as float32 blocks of [samples, channels] at 16 kHz."""
    import av

    # Joined files and broadcasts can change their rate or channels midway.
    for _, run in groupby(frames, key=lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler(format="flt", rate=SAMPLE_RATE)
        for frame in chain(run, [None]):
            for converted in resampler.resample(frame):
                block = converted.to_ndarray().reshape(converted.samples, -1)
                if not np.isfinite(block).all():
                    raise ValueError("damaged: some samples are not numbers")
                yield block


def describe_losses(name: str, losses: list[Loss]) -> str:
    def stretch(start: float, end: float | None) -> str:
        if end is None:
            return f"from {start:.2f} s to the end"
        return f"from {start:.2f} to {end:.2f} s" if end > start else f"at {start:.2f} s"

    more = f" and in {len(losses) - LOSSES_NAMED:,} more places" if len(losses) > LOSSES_NAMED else ""
    named = ", ".join(stretch(*loss) for loss in losses[:LOSSES_NAMED])
    return f"{name}: audio is damaged or missing {named}{more}; the rest is used"


@contextmanager
def explained(name: str) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise WlError(f"{name}: damaged, or not an audio file ({error.strerror})") from error
    except OSError as error:
        raise WlError(f"{name}: {error.strerror or error}") from error
    except (ValueError, OverflowError) as error:
        raise WlError(f"{name}: {error}") from error


def _default_track(container: Any) -> int:
    from av.stream import Disposition

    def merit(number: int) -> tuple[bool, ...]:
        stream = container.streams.audio[number]
        flags = stream.disposition
        return stream.codec_context is not None, Disposition.default in flags, Disposition.comment not in flags

    return max(range(len(container.streams.audio)), key=merit, default=0)


def _silence(seconds: float, like: Any) -> Iterator[np.ndarray]:
    for left in range(round(seconds * SAMPLE_RATE), 0, -SAMPLE_RATE):
        yield np.zeros((min(left, SAMPLE_RATE), like.layout.nb_channels), np.float32)
