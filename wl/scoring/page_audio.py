"""Where the page's player finds each clip: inside the page while there is room, and by a link after that."""

import io
import os
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

import numpy as np

from wl.data.audio import SAMPLE_RATE, load_audio, load_clips
from wl.schema.errors import WlError
from wl.schema.limits import MAX_CLIP_SECONDS
from wl.schema.rows import Row

EMBEDDED_BYTES = 32 * 1024 * 1024
BIT_RATE = 32_000  # as MP3, which every browser plays: over two hours of speech fit
BROWSER_CONTAINERS = "aac,flac,matroska,mov,mp3,ogg,wav"
BROWSER_CODECS = {"aac", "flac", "mp3", "opus", "vorbis", "pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le"}
FATES = {
    "linked": "Clips linked, not embedded: {:,}. They play only while page and audio stay in place.",
    "unplayable": "Clips left out, as they are not embedded and browsers cannot play their files: {:,}.",
    "missing": "Clips whose audio file was not found: {:,}.",
}


class AudioSources:
    def __init__(self, page: Path, embed: bool) -> None:
        self._folder = page.resolve().parent
        self._room = EMBEDDED_BYTES if embed else 0
        self._fates: Counter[str] = Counter()
        self._browsers_play = cache(_browsers_play)  # many segments share a file

    def source(self, row: Row) -> str | None:
        """Ask first for the clips that matter most."""
        if row.audio is None:
            return None
        if not row.audio.is_file():
            self._fates["missing"] += 1
            return None
        if self._room > 0 and (content := self._embedded(row, row.audio)):
            return f"data:audio/mpeg;base64,{b64encode(content).decode()}"
        if not self._browsers_play(row.audio):
            self._fates["unplayable"] += 1
            return None
        self._fates["linked"] += 1
        link = quote(Path(os.path.relpath(row.audio, self._folder)).as_posix())
        if row.end is not None:
            return f"{link}#t={row.start or 0:.3f},{row.end:.3f}"
        return f"{link}#t={row.start:.3f}" if row.start else link

    def notes(self) -> list[str]:
        """What the page does not hold."""
        return [sentence.format(self._fates[fate]) for fate, sentence in FATES.items() if self._fates[fate]]

    def _embedded(self, row: Row, path: Path) -> bytes | None:
        samples = _samples(row, path)
        seconds = len(samples) / SAMPLE_RATE
        # A long recording that does not fit leaves the room to the clips after it.
        if not seconds or (seconds > MAX_CLIP_SECONDS and seconds * BIT_RATE / 8 > self._room):
            return None
        content = _mp3(samples)
        self._room -= len(content)
        return content


def _samples(row: Row, path: Path) -> np.ndarray:
    """Empty for a clip that cannot be read, which may still play from a link."""
    [samples] = load_clips([row])
    if not isinstance(samples, WlError):
        return samples
    if not row.start and row.end is None:
        with suppress(WlError):
            return load_audio(path)  # too long for a clip, but it can be scored and heard
    return np.zeros(0, np.float32)


def _mp3(samples: np.ndarray) -> bytes:
    import av

    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None], np.float32), format="fltp", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    content = io.BytesIO()
    with av.open(content, "w", format="mp3") as container:
        stream = container.add_stream("mp3", rate=SAMPLE_RATE, layout="mono", bit_rate=BIT_RATE)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return content.getvalue()


def _browsers_play(path: Path) -> bool:
    """By content, since names mislead: TIMIT's .WAV is SPHERE, and .wav and .m4a can each hold many codecs."""
    import av

    options = {"format_whitelist": BROWSER_CONTAINERS, "protocol_whitelist": "none"}
    try:
        with path.open("rb") as file, av.open(file, "r", container_options=options) as container:
            decoder = container.streams.audio[0].codec_context
            return decoder is not None and decoder.codec.canonical_name in BROWSER_CODECS
    except av.FFmpegError, OSError, ValueError, IndexError:
        return False
