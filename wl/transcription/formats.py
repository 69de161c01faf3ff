"""A transcript as the text of a file."""

import html
import json
import re
from collections.abc import Callable
from dataclasses import asdict

from wl.schema.errors import WlError
from wl.transcription.subtitles import LINE_WIDTH, Cue, cues
from wl.transcription.transcript import Format, Segment, Transcript

# SubRip has no escapes. A word joiner, which is invisible, keeps a player from reading a tag, a style or a time line.
SUBRIP_MARKUP = re.compile(r"[<{\\]|--(?=>)")
WORD_JOINER = "\u2060"


def render(transcript: Transcript, form: Format | str) -> str:
    return RENDERERS[Format(form)](transcript)


def _txt(transcript: Transcript) -> str:
    return "".join(f"{_label(segment.channel)}{segment.text}\n" for segment in transcript.segments if segment.text)


def _json(transcript: Transcript) -> str:
    """One line, so that several transcripts in a row are JSON Lines."""
    record = {
        "audio": transcript.audio and str(transcript.audio),
        "duration": transcript.duration,
        "lost": transcript.lost,
        "asr": transcript.asr,
        "text": transcript.text,
        "segments": [_segment_record(segment) for segment in transcript.segments],
    }
    return json.dumps(record, ensure_ascii=False) + "\n"


def _segment_record(segment: Segment) -> dict[str, object]:
    words = [{**word._asdict(), "text": word.text.strip()} for word in segment.words]
    return {**asdict(segment), "text": segment.text, "words": words}


def _srt(transcript: Transcript) -> str:
    def escape(line: str) -> str:
        return SUBRIP_MARKUP.sub(rf"\g<0>{WORD_JOINER}", line)

    width = LINE_WIDTH - max((len(_label(segment.channel)) for segment in transcript.segments), default=0)
    blocks = (_block(cue, ",", _label(cue.channel), escape) for cue in _cues(transcript, width))
    return "".join(f"{number}\n{block}" for number, block in enumerate(blocks, 1))


def _vtt(transcript: Transcript) -> str:
    def escape(line: str) -> str:
        return html.escape(line, quote=False)

    blocks = (_block(cue, ".", _label(cue.channel, "<v {}>"), escape) for cue in _cues(transcript, LINE_WIDTH))
    return "WEBVTT\n\n" + "".join(blocks)


def _label(channel: int | None, pattern: str = "[{}] ") -> str:
    return "" if channel is None else pattern.format(f"channel {channel}")


def _cues(transcript: Transcript, width: int) -> list[Cue]:
    if any(segment.text and not segment.words for segment in transcript.segments):
        raise WlError("subtitles need word times: transcribe with word_times=True")
    return cues(transcript.segments, transcript.duration, width)


def _block(cue: Cue, decimal_mark: str, label: str, escape: Callable[[str], str]) -> str:
    times = f"{_clock(cue.start)} --> {_clock(cue.end)}".replace(".", decimal_mark)
    return f"{times}\n{label}" + "\n".join(map(escape, cue.lines)) + "\n\n"


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"


RENDERERS = {Format.TXT: _txt, Format.JSON: _json, Format.SRT: _srt, Format.VTT: _vtt}
