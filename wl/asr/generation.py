"""`wl nbest`: audio in, an n-best dataset out."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wl.asr.first_pass import FirstPass, Recognition
from wl.asr.settings import NbestSettings
from wl.asr.survey import check_languages, resolve_settings, survey_languages
from wl.data.audio import load_clips
from wl.data.dataset import CHUNKS_FOLDER
from wl.data.features import write_shard
from wl.data.jsonl import write_rows
from wl.data.readers import DATASET_RECORD, DATASET_ROWS, iter_rows, join_lists, read_clips
from wl.data.tensors import read_notes
from wl.runtime import ranks
from wl.runtime.progress import Advance, notify
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.schema.rows import Hypothesis, Row
from wl.scoring.normalize import basic
from wl.storage.chunks import Chunk, claimed_by_all, digest, saved_rows, split_into_chunks, work_through

STAMP_BYTES = 65_536


class ClipsLeftOutError(WlError):
    """The dataset is whole without them."""

    def __init__(self, first: str, count: str) -> None:
        super().__init__(f"{first} ({count})")
        self.first = first  # the others have been named already


def nbest(
    source: Path | str, out: Path | str, *, split: str | None = None, lists: Path | str | None = None, **settings: Any
) -> Path:
    """Make the dataset `out` from a manifest, folder or hub dataset. `settings` are those of `NbestSettings`.

    `lists` is another recogniser's n-best file, whose hypotheses take the place of Whisper's.
    A rerun continues. Clips that cannot be read raise `WlError` at the end, once the others have been saved.
    """
    out = Path(out)
    with ranks.first_rank_first():  # it may unpack embedded audio
        clips = read_clips(str(source), out / ".audio", split)
    return make_dataset(clips, out, settings, lists)


def make_dataset(
    clips: Sequence[Row],
    out: Path,
    settings: Mapping[str, Any],
    lists: Path | str | None = None,
    languages: Sequence[str] = (),
) -> Path:
    """`languages` are those to expect, where the clips leave it unclear."""
    rows = [Row(row.id, row.audio, row.start, row.end, row.speaker, row.text, extra=row.extra) for row in clips]
    if lists is not None:
        rows = join_lists(rows, Path(lists))
    chosen = resolve_settings(settings, rows, out, given_lists=lists is not None)
    first_pass = FirstPass(chosen)
    check_languages(first_pass, rows)
    record = {
        "settings": chosen.model_dump(),
        "asr_fingerprint": first_pass.asr.decoder_fingerprint,
        "encoder_fingerprint": first_pass.encoder and first_pass.encoder.encoder_fingerprint,
        "input": digest(rows),
    }
    with claimed_by_all(out, DATASET_RECORD, record):
        chunks = split_into_chunks(rows, out / CHUNKS_FOLDER)
        failures: list[str] = []
        unfinished = [chunk for chunk in chunks if not _is_finished(chunk)]
        if unfinished and _is_edited(out / DATASET_ROWS, chunks):
            raise WlError(f"{out / DATASET_ROWS} has been edited, and a rerun would undo that; rename it first")
        if ranks.gather(bool(unfinished))[0]:
            (out / DATASET_ROWS).unlink(missing_ok=True)
            expected = survey_languages(first_pass, rows, languages)
            work_through(unfinished, partial(_recognise, first_pass, expected, failures), "First pass", "clips")
        failures = [failure for part in ranks.gather(failures) for failure in part]
        if ranks.rank() == 0 and not _holds_rows(out / DATASET_ROWS):
            write_rows(out / DATASET_ROWS, saved_rows(chunks))
    if failures:
        for failure in failures[1:]:
            notify(failure)
        kept = len(rows) - len(failures)
        if not kept:
            raise WlError(f"{failures[0]} (no clip could be read)")
        raise ClipsLeftOutError(
            failures[0], f"{len(failures)} left out, {kept} saved in {out}; a rerun tries them again"
        )
    return out


def _recognise(
    first_pass: FirstPass, expected: Sequence[str], failures: list[str], chunks: Sequence[Chunk], advance: Advance
) -> Iterator[list[Row]]:
    for (path, rows), clips in zip(chunks, _read_ahead(chunks), strict=True):
        failures += [str(clip) for clip in clips if isinstance(clip, WlError)]
        readable = [(row, clip) for row, clip in zip(rows, clips, strict=True) if not isinstance(clip, WlError)]
        languages = [language_code(row.language) for row, _ in readable]
        recognitions = first_pass.recognise([clip for _, clip in readable], languages, advance, expected)
        results = [(row, result) for (row, _), result in zip(readable, recognitions, strict=True)]
        path.unlink(missing_ok=True)  # the rows are written last, and mark the chunk as whole
        features = {row.id: result.features for row, result in results if result.features is not None}
        write_shard(path.with_suffix(".safetensors"), features, {row.id: audio_stamp(row) for row, _ in results})
        yield [_with_lists(row, result, first_pass.settings) for row, result in results]


def _read_ahead(chunks: Sequence[Chunk]) -> Iterator[list[np.ndarray | WlError]]:
    """Each chunk's audio, decoded while the one before is recognised."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(list, load_clips(chunks[0][1]))
        for _, rows in chunks[1:]:
            ready, coming = coming.result(), reader.submit(list, load_clips(rows))
            yield ready
        yield coming.result()


def _with_lists(row: Row, result: Recognition, settings: NbestSettings) -> Row:
    if row.hypotheses:  # another recogniser's; Whisper's list is then the encoder's own
        row = replace(row, encoder_hypotheses=result.hypotheses)
    else:
        row = replace(row, hypotheses=result.hypotheses, encoder_hypotheses=result.encoder_hypotheses)
    if settings.language is None and not language_code(row.language):
        stepped_aside = {"input_language": row.language} if row.language else {}
        row = replace(row, extra={**row.extra, **stepped_aside, "language": result.language})
    if settings.remove_reference and row.text is not None:
        others = tuple(hypothesis for hypothesis in row.hypotheses if basic(hypothesis.text) != basic(row.text))
        row = replace(row, hypotheses=others or (Hypothesis(""),), reference_removed=True)
    return row


def _holds_rows(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _is_edited(path: Path, chunks: Sequence[Chunk]) -> bool:
    """Whether the user has changed the dataset's rows. They are removed before any chunk changes."""
    if not _holds_rows(path) or not all(chunk.exists() for chunk, _ in chunks):
        return False
    return digest(iter_rows(path)) != digest(saved_rows(chunks))


def _is_finished(chunk: Chunk) -> bool:
    path, rows = chunk
    if not path.exists():
        return False
    stamps = read_notes(path.with_suffix(".safetensors"))
    for row in rows:
        if row.id in stamps and stamps[row.id] != audio_stamp(row):
            raise WlError(f"{row.audio} (id {row.id}) has changed since {path.parents[1]} was begun; use a new folder")
    return len(stamps) == len(rows)


def audio_stamp(row: Row) -> list[int]:
    """Enough to notice a replaced file without reading hours of audio again. Unlike a date, it survives copying."""
    assert row.audio is not None
    size = row.audio.stat().st_size
    with row.audio.open("rb") as file:
        file.seek(max(0, (size - STAMP_BYTES) // 2))
        return [size, zlib.crc32(file.read(STAMP_BYTES))]
