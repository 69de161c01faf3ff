"""Turning a record, under whichever names its maker chose, into a checked `Row`."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from wl.schema.errors import WlError
from wl.schema.limits import MAX_HYPOTHESES, MAX_TEXT_CHARACTERS
from wl.schema.rows import Hypothesis, Row, channel_number

Record = dict[str, Any]
Located = tuple[str, Any]  # where in its file a record stands, such as "line 3", and the record

# Each field's names, ours first. The first that a record has is used, and the others stay the user's own keys.
NAMES = {
    "id": ("id", "utt_id", "utterance_id", "segment_id"),
    "audio": ("audio", "audio_filepath", "audio_path", "audio_file", "path", "file_name", "filename", "file", "wav"),
    "start": ("start", "start_time", "begin", "begin_time", "onset"),
    "end": ("end", "end_time", "stop", "stop_time"),
    "offset": ("offset",),
    "duration": ("duration", "dur"),
    "channel": ("channel",),
    "language": ("language",),
    "speaker": ("speaker", "speaker_id", "client_id"),
    "text": ("text", "sentence", "transcript", "transcription", "reference", "ref"),
    "hypotheses": ("hypotheses", "nbest", "hypothesis", "pred_text", "hyp", "prediction", "pred"),
    "corrected": ("corrected",),
}
TIME_FIELDS = ("start", "end", "offset", "duration")
EXTRA_FIELDS = ("channel", "language")  # `Row` finds these among the user's own keys, under these names
HYPOTHESIS_TEXTS = ("text", "transcript", "transcription", "hypothesis", "sentence")
CORRECTION_KEYS = ("corrected", "source", "confidence", "parts")

URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def to_rows(records: Iterable[Located], origin: Path | str, folder: Path) -> Iterator[Row]:
    """Check the records of `origin`, whose audio paths start from `folder`."""
    folder = folder.resolve()
    name = Path(origin).stem
    places: dict[str, str] = {}
    for number, (place, record) in enumerate(records, 1):
        try:
            row = _to_row(record, folder, f"{name}-{number}")
        except ValueError as error:
            raise WlError(f"{origin}, {place}: {error}") from None
        if row.id in places:
            raise WlError(f"{origin}, {place}: duplicate id {row.id!r}, first seen at {places[row.id]}")
        places[row.id] = place
        yield row
    if not places:
        raise WlError(f"{origin}: holds no rows")


@lru_cache(maxsize=256)
def field_keys(keys: tuple[str, ...]) -> dict[str, str]:
    """Say which of `keys` holds each field, whatever its letter case and spacing."""
    spellings = {re.sub(r"[\s-]+", "_", key.strip().lower()): key for key in reversed(keys)}
    spellings |= {key: key for key in keys}
    return {field: spellings[name] for field, names in NAMES.items() for name in reversed(names) if name in spellings}


def checked_text(value: Any, name: str) -> str:
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text, not {value!r:.40}")
    if len(value) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"{name} has {len(value):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}")
    return value


def _to_row(record: Any, folder: Path, numbered_id: str) -> Row:
    """The keys we know are taken out of `record`, and what is left becomes `extra`."""
    if not isinstance(record, dict):
        raise ValueError(f"a row must be an object with named keys, not {record!r:.40}")
    keys = field_keys(tuple(record))
    if "hypotheses" not in keys and isinstance(record.get("input"), list):
        _rename_hyporadise_keys(record)
        keys = field_keys(tuple(record))

    def take_text(field: str) -> str | None:
        value = record.pop(keys.get(field, field), None)
        return None if value is None else checked_text(value, field)

    audio = (take_text("audio") or "").strip()
    if URL.match(audio):  # never opened, but a row can still be scored and corrected without it
        record["audio"], audio = audio, ""
    audio = audio.replace("\\", "/")
    start, end = _take_times(record, keys)
    correction = _take_correction(record, keys)
    for field in EXTRA_FIELDS:
        if keys.get(field, field) != field:
            record[field] = record.pop(keys[field])
    removed = record.pop("reference_removed") if isinstance(record.get("reference_removed"), bool) else None
    return Row(
        id=(take_text("id") or "").strip() or (audio and _id_from_audio(audio, start, record)) or numbered_id,
        audio=_audio_path(audio, folder) if audio else None,
        start=start,
        end=end,
        speaker=_known_speaker(take_text("speaker")),
        text=take_text("text"),
        hypotheses=_hypotheses(record.pop(keys.get("hypotheses", "hypotheses"), None)),
        reference_removed=removed,
        encoder_hypotheses=_hypotheses(record.pop("encoder_hypotheses", None)),
        extra=record,
        **correction,
    )


def _take_correction(record: Record, keys: dict[str, str]) -> Record:
    """On a row with no corrected text, or with another type, a key such as `source` is the user's own column."""
    if not isinstance(record.get(keys.get("corrected", "corrected")), str):
        return {}
    correction: Record = {"corrected": checked_text(record.pop(keys["corrected"]), "corrected")}
    if isinstance(record.get("source"), str):
        correction["source"] = record.pop("source")
    if type(record.get("confidence")) in (float, int):
        correction["confidence"] = record.pop("confidence")
    if isinstance(parts := record.get("parts"), dict) and all(isinstance(text, str) for text in parts.values()):
        correction["parts"] = {name: checked_text(text, name) for name, text in record.pop("parts").items()}
    return correction


def _rename_hyporadise_keys(record: Record) -> None:
    texts = record.pop("input")
    for key in ("am_score", "score"):
        if isinstance(record.get(key), list):
            scores = record.pop(key)
            if len(scores) != len(texts):
                raise ValueError(f"{len(texts)} hypotheses in input, but {len(scores)} values in {key}")
            texts = [{"text": text, "logprob": score} for text, score in zip(texts, scores, strict=True)]
            break
    record["hypotheses"] = texts
    if "output" in record and "text" not in record:
        record["text"] = record.pop("output")


def _hypotheses(entries: Any) -> tuple[Hypothesis, ...]:
    if entries is None:
        return ()
    if not isinstance(entries, list) or list(map(type, entries[:3])) == [str, float]:  # one hypothesis, or one pair
        entries = [entries]
    if len(entries) > MAX_HYPOTHESES:
        raise ValueError(f"{len(entries):,} hypotheses; the limit is {MAX_HYPOTHESES:,}")
    hypotheses: list[Hypothesis] = []
    for entry in entries:  # the inner loop of `wl evaluate`: the usual entry passes without a function call
        text, logprob = (entry.get("text"), entry.get("logprob")) if type(entry) is dict else (entry, None)
        if type(text) is not str or len(text) > MAX_TEXT_CHARACTERS:
            text, logprob = _unusual_hypothesis(entry, f"hypothesis {len(hypotheses) + 1}")
        if logprob is not None and not (type(logprob) is float and -math.inf < logprob < math.inf):
            logprob = _number(logprob, "logprob")
        hypotheses.append(tuple.__new__(Hypothesis, (text, logprob)))
    return tuple(hypotheses)


def _unusual_hypothesis(entry: Any, name: str) -> tuple[str, Any]:
    """The text and score of a [text, score] pair, or of an object with another name for its text."""
    text, logprob = entry, None
    if isinstance(entry, dict):
        text, logprob = next((entry[key] for key in HYPOTHESIS_TEXTS if key in entry), entry), entry.get("logprob")
    elif isinstance(entry, list) and len(entry) == 2:
        text, logprob = entry
    return checked_text(text, name), logprob


def _take_times(record: Record, keys: dict[str, str]) -> tuple[float | None, float | None]:
    """A duration alone describes the whole file, as in NeMo's manifests. After a start, it gives the end."""

    def take(field: str) -> float | None:
        return _number(record.pop(keys[field]), keys[field]) if field in keys else None

    start, end = take("start"), take("end")
    if start is None:
        start = take("offset")
    if start is not None and end is None and "duration" in keys:
        duration = _number(record[keys["duration"]], keys["duration"])
        end = round(start + duration, 6) if duration else None
    if start is not None and start < 0:
        raise ValueError(f"start is negative ({start:g})")
    if end is not None and end <= (start or 0):
        raise ValueError(f"end ({end:g}) is not after start ({start or 0:g})")
    return start, end


def _number(value: Any, name: str) -> float | None:
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        number = math.nan
    if isinstance(value, bool) or not math.isfinite(number):
        raise ValueError(f"{name} must be a number such as 1.5, not {value!r:.40}")
    return number


def _audio_path(audio: str, folder: Path) -> Path:
    if "\0" in audio:
        raise ValueError(f"audio is not a file name: {audio!r:.40}")
    path = folder / audio
    return path.parent.resolve() / path.name if ".." in audio else path


def _id_from_audio(audio: str, start: float | None, record: Record) -> str:
    name = re.sub(r"^\./|\.\w+$", "", audio)
    if channel := channel_number(record.get("channel")):  # the two sides of a call share a file
        name += f"-channel{channel}"
    return name if start is None else f"{name}-{start * 1000:08.0f}"


def _known_speaker(speaker: str | None) -> str | None:
    """GigaSpeech writes N/A on every row, which would make its speakers one person in splits and intervals."""
    speaker = (speaker or "").strip()
    return None if speaker in ("", "N/A") else speaker
