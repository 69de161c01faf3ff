"""`wl correct`: n-best data and a run in, corrected rows out."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from wl.correction.corrector import load
from wl.data.dataset import Dataset, Utterance
from wl.data.jsonl import write_rows
from wl.runtime import ranks
from wl.runtime.batching import map_batched
from wl.runtime.hardware import best_device
from wl.runtime.progress import Advance
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.storage.chunks import Chunk, claimed_by_all, digest, saved_rows, split_into_chunks, work_through

PROGRESS_CHARACTERS = 4_000  # of first-pass text, between updates of the progress bar on a CPU

Control = Literal["features", "audio"]


def correct(
    data: Path | str,
    model: Path | str,
    out: Path | str,
    *,
    llm: str | None = None,
    encoder: str | None = None,
    all_parts: bool = False,
    control: Control | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one corrected row to `out` for each row of `data`, in order. A rerun continues.

    `control` gives each utterance another's features, or all that the encoder made of another's audio.
    """
    out, dataset = Path(out), Dataset.open(data)
    corrector = load(model, llm=llm, encoder=encoder, all_parts=all_parts)
    corrector.check(dataset)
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

    # The record stays after the job, so that a later one can tell whether `out` is its own.
    folder, run = out.with_name(f".{out.name}.work"), corrector.run
    settings = {
        "input": digest(dataset.rows),
        "run": digest([run.plan.data, run.plan.config.train, run.outcome]),
        "parts": all_parts,
        "control": control,
    }
    refusal = f"{out} was made from other input or settings; choose another name, or pass --overwrite"
    exists, begun, unfinished = ranks.gather([path.exists() for path in (out, folder, folder / "chunks")])[0]
    if exists and not begun and not overwrite:
        raise WlError(refusal)
    with claimed_by_all(folder, "job.json", settings, refusal=refusal, restart=overwrite or not (exists or unfinished)):
        if exists and not unfinished and not overwrite:
            return out
        (folder / "chunks").mkdir(exist_ok=True)  # marks the job as unfinished
        chunks = split_into_chunks(dataset.rows, folder / "chunks")
        work_through([chunk for chunk in chunks if not chunk[0].exists()], work, "Correcting", "rows")
        if ranks.rank() == 0:
            write_rows(out, saved_rows(chunks))
            shutil.rmtree(folder / "chunks")
    return out


def _with_anothers(utterances: Sequence[Utterance], control: Control) -> list[Utterance]:
    half = len(utterances) // 2  # far enough to be another speaker and another sentence
    swapped = []
    for own, other in zip(utterances, [*utterances[half:], *utterances[:half]], strict=True):
        heard = other if control == "audio" else own
        swapped.append(replace(other, row=replace(own.row, encoder_hypotheses=heard.row.encoder_hypotheses)))
    return swapped
