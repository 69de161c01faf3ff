"""`wl correct`: audio or n-best data and a run in, corrected rows out."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from wl.asr.generation import ClipsLeftOutError, make_dataset
from wl.correction.corrector import Corrector, load
from wl.correction.drafts import check_drafts, write_drafts
from wl.data.dataset import Dataset, Utterance
from wl.data.readers import holds_lists, iter_rows, read_clips
from wl.data.recognitions import audio_stamp
from wl.data.table_output import write_by_suffix
from wl.data.word_lists import WordList
from wl.runtime import ranks
from wl.runtime.batching import map_batched
from wl.runtime.hardware import best_device
from wl.runtime.progress import Advance, notify
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.storage.chunks import Chunk, claimed_by_all, digest, saved_rows, split_into_chunks, work_through
from wl.storage.guard import OutputKind, check_output

PROGRESS_CHARACTERS = 4_000  # of first-pass text, between updates of the progress bar on a CPU

Control = Literal["features", "audio"]


def _opens_with_a_corrected_row(path: Path) -> bool:
    try:
        return next(iter_rows(path)).source is not None
    except WlError:
        return False


CORRECTED_ROWS = OutputKind("a file of corrected rows", _opens_with_a_corrected_row)


def correct(
    data: Path | str,
    model: Path | str | None,
    out: Path | str,
    *,
    llm: str | None = None,
    encoder: str | None = None,
    all_parts: bool = False,
    hotwords: WordList | None = None,
    control: Control | None = None,
    to_transcribe: Path | str | None = None,
    how_many: int = 100,
    overwrite: bool = False,
) -> Path:
    """Write one corrected row to `out` for each row of `data`, which has lists or audio, in order. A rerun continues.

    `out` is a table if it ends in .csv or .tsv, and JSON Lines otherwise. `control` gives each utterance another's
    features, or all that the encoder made of another's audio. `to_transcribe` gets a manifest of the `how_many` rows
    that are most worth transcribing next.
    """
    for path in filter(None, (out, to_transcribe)):
        if Path(path).is_dir() or str(path).endswith(("/", os.sep)):
            raise WlError(f"{path} is a folder; give a file name for the rows")
    out = Path(out)
    check_output(out, CORRECTED_ROWS, taken=[data])
    if to_transcribe:
        if model is None:
            raise WlError("--to-transcribe goes by a run's confidence, so it needs --model")
        check_drafts(Path(to_transcribe), taken=[data, out])
    corrector = load(model, llm=llm, encoder=encoder, all_parts=all_parts, hotwords=hotwords)
    left_out = _correct_into(out, data, corrector, all_parts, control, overwrite)
    if to_transcribe and ranks.rank() == 0:
        write_drafts(Path(to_transcribe), iter_rows(out), how_many)
    if left_out:
        raise WlError(f"{out} lacks the {left_out:,} clips that could not be read; mend them, and pass --overwrite")
    return out


def _correct_into(
    out: Path, data: Path | str, corrector: Corrector, all_parts: bool, control: Control | None, overwrite: bool
) -> int:
    """Returns how many clips could not be read."""
    if dataset := Dataset.open(data, corrector.run.language) if holds_lists(data) else None:
        corrector.check(dataset)
        rows, stamps = dataset.rows, []
    else:
        first_pass = corrector.nbest_settings.model_dump()
        with ranks.first_rank_first():  # it may unpack embedded audio
            rows = read_clips(str(data), out.with_name(f".{out.name}.audio"))
        stamps = [audio_stamp(row) for row in rows if row.has_audio]  # two corpora can name their files alike

    # The record stays after the job, so that a later one can tell whether `out` is its own.
    folder = out.with_name(f".{out.name}.work")
    settings = {"input": digest([*rows, *stamps]), "run": corrector.run.digest, "parts": all_parts, "control": control}
    settings["hotwords"] = corrector.hotwords and digest(corrector.hotwords)
    refusal = f"{out} was made from other input or settings; choose another name, or pass --overwrite"
    state = [out.exists() and out.stat().st_size > 0, folder.exists(), (folder / "chunks").exists()]
    exists, begun, unfinished = ranks.gather(state)[0]
    if exists and not begun and not overwrite:
        raise WlError(refusal)
    with claimed_by_all(folder, "job.json", settings, refusal=refusal, restart=overwrite or not (exists or unfinished)):
        if exists and not unfinished and not overwrite:
            return 0
        (folder / "chunks").mkdir(exist_ok=True)  # marks the job as unfinished
        if dataset is None:
            try:
                languages = corrector.run.outcome.expected_languages
                make_dataset(rows, folder / "chunks/dataset", first_pass, languages=languages)
            except ClipsLeftOutError as error:
                notify(error.first)
            dataset = Dataset.open(folder / "chunks/dataset")
            corrector.check(dataset)
        chunks = _correct_chunks(corrector, dataset, folder / "chunks", control)
        if ranks.rank() == 0:
            write_by_suffix(out, lambda: saved_rows(chunks))
            shutil.rmtree(folder / "done", ignore_errors=True)
            shutil.rmtree(
                (folder / "chunks").rename(folder / "done")
            )  # half of it must never pass for work to continue
    return len(rows) - len(dataset.rows)


def _correct_chunks(corrector: Corrector, dataset: Dataset, folder: Path, control: Control | None) -> list[Chunk]:
    utterances = _with_anothers(dataset.utterances, control) if control else dataset.utterances
    by_id = {utterance.row.id: utterance for utterance in utterances}

    def work(chunks: Sequence[Chunk], advance: Advance) -> Iterator[list[Row]]:
        for _, rows in chunks:
            sizes = [len(row.first_pass) + 1 for row in rows]
            budget = PROGRESS_CHARACTERS if best_device().type == "cpu" else len(rows) * max(sizes)
            corrected = map_batched(
                corrector.correct_utterances, [by_id[row.id] for row in rows], sizes, budget, advance
            )
            yield [
                replace(new, encoder_hypotheses=old.encoder_hypotheses)
                for new, old in zip(corrected, rows, strict=True)
            ]

    chunks = split_into_chunks(dataset.rows, folder)
    work_through([chunk for chunk in chunks if not chunk[0].exists()], work, "Correcting", "rows")
    return chunks


def _with_anothers(utterances: Sequence[Utterance], control: Control) -> list[Utterance]:
    half = len(utterances) // 2  # far enough to be another speaker and another sentence
    swapped = []
    for own, other in zip(utterances, [*utterances[half:], *utterances[:half]], strict=True):
        heard = other if control == "audio" else own
        swapped.append(replace(other, row=replace(own.row, encoder_hypotheses=heard.row.encoder_hypotheses)))
    return swapped
