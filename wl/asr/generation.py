"""`wl nbest`: audio in, an n-best dataset out, which a rerun brings up to date with its input."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wl.alignment.job import cut_into_clips
from wl.alignment.recordings import Transcribed, long_recordings
from wl.asr.first_pass import FirstPass, Recognition
from wl.asr.settings import NbestSettings
from wl.asr.survey import check_languages, resolve_settings, survey_languages
from wl.data.audio import read_ahead
from wl.data.dataset import CHUNKS_FOLDER
from wl.data.features import write_shard
from wl.data.readers import DATASET_RECORD, DATASET_ROWS, join_lists, read_clips
from wl.data.recognitions import SHARD_SUFFIX, Recognitions, Saved
from wl.runtime import ranks
from wl.runtime.progress import Advance, notify
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.schema.rows import Hypothesis, Row
from wl.scoring.normalize import basic
from wl.storage.chunks import Chunk, chunk_files, claimed_by_all, rows_in, unsaved_chunks, work_through
from wl.storage.receipts import ReceiptedRows

RECEIPT_FILE = "written.json"


class ClipsLeftOutError(WlError):
    """The dataset is whole without them."""

    def __init__(self, first: str, count: str) -> None:
        super().__init__(f"{first} ({count})")
        self.first = first  # the others have been named already


def nbest(
    source: Path | str, out: Path | str, *, split: str | None = None, lists: Path | str | None = None, **settings: Any
) -> Path:
    """Make the dataset `out` from a manifest, folder or hub dataset. `settings` are those of `NbestSettings`.

    `lists` is another recogniser's n-best file, whose hypotheses take the place of Whisper's. Long recordings that
    have transcripts are cut into clips. A rerun recognises only the audio that is new to the dataset. Clips that cannot
    be read raise `WlError` at the end, once the others have been saved.
    """
    out = Path(out)
    with ranks.first_rank_first():  # it may unpack embedded audio
        clips = read_clips(str(source), out / ".audio", split)
    return make_dataset(clips, out, settings, lists, recordings=long_recordings(clips) if lists is None else ())


def make_dataset(
    clips: Sequence[Row],
    out: Path,
    settings: Mapping[str, Any],
    lists: Path | str | None = None,
    languages: Sequence[str] = (),
    recordings: Sequence[Transcribed] = (),
) -> Path:
    """`languages` are those to expect, where the clips leave it unclear. `recordings` are the clips to align first."""
    rows = list(map(_as_input, clips))
    if lists is not None:
        rows = join_lists(rows, Path(lists))
    spoken = {row.id: [cue.text for cue in cues] for row, cues in recordings}
    references = (text for row in rows for text in spoken.get(row.id, [row.text or ""]))
    chosen = resolve_settings(settings, references, out, given_lists=lists is not None)
    first_pass = FirstPass(chosen)
    check_languages(first_pass, rows)
    record = {
        "settings": chosen.model_dump(),
        "asr_fingerprint": first_pass.asr.decoder_fingerprint,
        "encoder_fingerprint": first_pass.encoder and first_pass.encoder.encoder_fingerprint,
    }
    with claimed_by_all(out, DATASET_RECORD, record):
        rows, failures = cut_into_clips(rows, recordings, out, chosen)
        unread = _follow(rows, out, first_pass, languages) if rows else []
    if failures := failures + unread:
        for failure in failures[1:]:
            notify(failure)
        kept = len(rows) - len(unread)
        if not kept:
            raise WlError(f"{failures[0]} (no clip could be read)")
        raise ClipsLeftOutError(
            failures[0], f"{len(failures)} left out, {kept} saved in {out}; a rerun tries them again"
        )
    return out


def _as_input(row: Row) -> Row:
    return Row(row.id, row.audio, row.start, row.end, row.speaker, row.text, extra=row.extra)


def _follow(rows: Sequence[Row], out: Path, first_pass: FirstPass, languages: Sequence[str]) -> list[str]:
    """Make the dataset hold `rows` and nothing else. Returns why any of them could not be read."""
    settings, folder = first_pass.settings, out / CHUNKS_FOLDER
    saved = Recognitions(folder, rows, settings.remove_reference)
    listing = ReceiptedRows(out / DATASET_ROWS, folder / RECEIPT_FILE)

    def finished_rows() -> Iterator[Row]:
        results = ((row, saved.found[row.id]) for row in rows if row.id in saved.found)
        return (_with_lists(row, _recalled(result, settings), settings) for row, result in results)

    new = {row.id: saved.note(row) for row in rows if row.id not in saved.found}
    moving = {row.id: saved.note(row) for row in rows if row.id in saved.found and row.id not in saved.settled}
    if gone := [row for row in rows if row.id in saved.found and not saved.is_readable(row)]:
        notify(f"{len(gone):,} rows keep their lists, though their audio cannot be read now (first: {gone[0].audio})")
    if saved.count and not saved.found:  # more likely a slip than a wish to lose it all
        if not any(map(saved.is_readable, rows)):
            raise WlError(f"none of the audio can be read (first: {rows[0].audio}), so {out} stays as it is")
        raise WlError(f"{out} was made from other input, with no clip in common; use a new folder")
    if listing.holds_rows:
        # A dataset that has no receipt was written straight from its chunks.
        written = listing.written() or listing.digest_of(rows_in(chunk_files(folder)))
        wanted = listing.digest_of(finished_rows())
        if not new and not moving and wanted == written:
            return []
        if listing.found() not in (written, wanted):
            raise WlError(f"{listing.path} has been edited, and a rerun would undo that; rename it first")
        notify(
            f"Updating {out}: {len(saved.found):,} rows reuse its {saved.count:,} lists, and {len(new):,} need new ones"
        )

    ranks.gather(None)  # all have read it
    if ranks.rank() == 0:
        listing.path.unlink(missing_ok=True)
    failures: list[str] = []
    work_through(unsaved_chunks(rows, folder, moving), partial(_copy, saved, settings), "Keeping", "clips")
    expected = survey_languages(first_pass, rows, languages) if new else ()
    recognise = partial(_recognise, first_pass, expected, saved.note, failures)
    work_through(unsaved_chunks(rows, folder, new), recognise, "First pass", "clips")
    if ranks.rank() == 0:
        saved.survey()
        saved.discard_the_rest()
        listing.write(finished_rows)
    return [failure for part in ranks.gather(failures) for failure in part]


def _recognise(
    first_pass: FirstPass,
    expected: Sequence[str],
    note: Callable[[Row], str],
    failures: list[str],
    chunks: Sequence[Chunk],
    advance: Advance,
) -> Iterator[list[Row]]:
    for (path, rows), clips in zip(chunks, read_ahead([rows for _, rows in chunks]), strict=True):
        failures += [str(clip) for clip in clips if isinstance(clip, WlError)]
        readable = [(row, clip) for row, clip in zip(rows, clips, strict=True) if not isinstance(clip, WlError)]
        languages = [language_code(row.language) for row, _ in readable]
        recognitions = first_pass.recognise([clip for _, clip in readable], languages, advance, expected)
        results = [(row, result) for (row, _), result in zip(readable, recognitions, strict=True)]
        yield _chunk_rows(path, results, note, first_pass.settings)


def _copy(
    saved: Recognitions, settings: NbestSettings, chunks: Sequence[Chunk], advance: Advance
) -> Iterator[list[Row]]:
    """For results that have a new id, or that share their chunk with some that are no longer wanted."""
    for path, rows in chunks:
        results = [(row, _recalled(saved.found[row.id], settings, with_features=True)) for row in rows]
        yield _chunk_rows(path, results, saved.note, settings)
        advance(len(rows))


def _chunk_rows(
    path: Path, results: Sequence[tuple[Row, Recognition]], note: Callable[[Row], str], settings: NbestSettings
) -> list[Row]:
    """Write the chunk's shard, and return its rows. They are written last, and mark the chunk as whole."""
    path.unlink(missing_ok=True)
    features = {row.id: result.features for row, result in results if result.features is not None}
    write_shard(path.with_suffix(SHARD_SUFFIX), features, {row.id: note(row) for row, _ in results})
    return [_with_lists(row, result, settings) for row, result in results]


def _recalled(saved: Saved, settings: NbestSettings, with_features: bool = False) -> Recognition:
    row = saved.row()
    own = row.encoder_hypotheses if settings.given_lists else row.hypotheses
    features = saved.features() if with_features and settings.encoder else None
    return Recognition(own, language_code(row.language) or "", row.encoder_hypotheses, features)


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
