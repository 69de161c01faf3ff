"""Where the page's player finds each clip: inside the page while there is room, and by a link after that."""

import io
import os
import wave
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import numpy as np

from wl.data.audio import SAMPLE_RATE, load_clips
from wl.schema.errors import WlError
from wl.schema.rows import Row

EMBEDDED_BYTES = 32 * 1024 * 1024
PLAYABLE = {
    ".flac": "audio/flac",
    ".m4a": "audio/mp4",
    ".mp3": "audio/mpeg",
    ".ogg": "audio/ogg",
    ".opus": "audio/ogg",
    ".wav": "audio/wav",
}


class AudioSources:
    def __init__(self, page: Path, embed: bool) -> None:
        self._folder = page.resolve().parent
        self._room = EMBEDDED_BYTES if embed else 0
        self.linked = self.missing = 0

    def source(self, row: Row) -> str | None:
        if row.audio is None:
            return None
        if not row.audio.is_file():
            self.missing += 1
            return None
        if self._room > 0:
            with suppress(WlError, OSError):  # a clip that we cannot read may still play from a link
                media_type, content = _clip(row, row.audio)
                self._room -= len(content)
                return f"data:{media_type};base64,{b64encode(content).decode()}"
        self.linked += 1
        link = quote(Path(os.path.relpath(row.audio, self._folder)).as_posix())
        if row.end is not None:
            return f"{link}#t={row.start or 0:.3f},{row.end:.3f}"
        return f"{link}#t={row.start:.3f}" if row.start else link


def _clip(row: Row, path: Path) -> tuple[str, bytes]:
    """A whole file that browsers play goes in as it is. Segments and other formats are decoded to WAV."""
    media_type = PLAYABLE.get(path.suffix.lower())
    if media_type and not row.start and row.end is None and path.stat().st_size <= EMBEDDED_BYTES:
        return media_type, path.read_bytes()
    [samples] = load_clips([row])
    if isinstance(samples, WlError):
        raise samples
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
    return "audio/wav", content.getvalue()
