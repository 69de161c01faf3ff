"""`wl align`: long recordings and their transcripts in, a manifest of clips out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from wl.alignment.listening import CutRecording, Listener
from wl.alignment.matching import match
from wl.alignment.recordings import Transcribed, named_recordings
from wl.alignment.report import LEFT_OUT_TABLE, Alignment, write_omissions
from wl.alignment.script import Script
from wl.asr.first_pass import default_whisper
from wl.asr.settings import NbestSettings
from wl.asr.survey import spells_numbers
from wl.models.pretrained import portable_name
from wl.runtime import ranks
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.schema.rows import Row
from wl.storage.chunks import claimed_by_all
from wl.storage.guard import OutputKind, check_output
from wl.storage.receipts import ReceiptedRows

DATASET_WORK, DATASET_TABLE = ".alignment", "left-out.csv"
# The transcript shows where a hypothesis is wrong, so a few beams do, and no sampling after them.
LISTENING = {"encoder": None, "n": 3, "search": "beam", "given_lists": False, "guards.temperatures": ()}


def align(
    recordings: Path | str | Sequence[Path | str],
    out: Path | str,
    *,
    asr: str | None = None,
    language: str | None = None,
) -> Path:
    """Write the manifest `out`, of clips cut from recordings, or folders of them, that have a transcript beside them.

    What was left out is listed beside it. A rerun continues, and follows edits to the transcripts. Recordings that give
    no clip raise `WlError` at the end, once the others have been saved.
    """
    out = Path(out)
    if out.suffix.lower() not in (".jsonl", ".json"):
        raise WlError(f"{out}: the clips are written as JSON Lines; give a file name that ends in .jsonl")
    paths = [Path(recordings)] if isinstance(recordings, Path | str) else list(map(Path, recordings))
    work, table = out.with_name(f".{out.name}.work"), out.with_suffix(".left-out.csv")
    manifest = ReceiptedRows(out, work / "written.json")

    def check_outputs() -> None:
        check_output(out, OutputKind("a manifest of clips", lambda _: manifest.found() == manifest.written()), paths)
        check_output(table, LEFT_OUT_TABLE, paths)

    check_outputs()
    transcribed, failures = named_recordings(paths)
    if language := None if not language or language.lower() == "auto" else language_code(language) or language:
        transcribed = [each._replace(row=replace(each.row, extra={"language": language})) for each in transcribed]
    spelled = spells_numbers(cue.text for each in transcribed for cue in each.cues)
    settings = NbestSettings(asr=portable_name(asr or default_whisper()), language=language, spell_numbers=spelled)
    with claimed_by_all(work, "job.json", {}):
        alignments, unmatched = _align_recordings(transcribed, work, settings)
        clips = [clip for alignment in alignments.values() for clip in alignment.clips]
        if ranks.rank() == 0 and alignments:
            check_outputs()  # hours may have passed
            _report(table, list(alignments.values()))
            if clips:
                manifest.write(lambda: clips)
    if failures := failures + unmatched:
        for failure in failures[1:]:
            notify(failure)
        raise WlError(failures[0] + (f" (the other recordings' {len(clips):,} clips are in {out})" if clips else ""))
    return out


def cut_into_clips(
    rows: Sequence[Row], recordings: Sequence[Transcribed], dataset: Path, settings: NbestSettings
) -> tuple[list[Row], list[str]]:
    """`rows`, with the clips of those that are `recordings` in their place. Also, why any of them gave no clips."""
    if not recordings:
        return list(rows), []
    notify(f"{len(recordings):,} recordings are too long for clips, so they are aligned with their transcripts")
    check_output(dataset / DATASET_TABLE, LEFT_OUT_TABLE)
    listening = settings.updated({"asr": settings.encoder or settings.asr})  # as a rule the larger of the two
    alignments, failures = _align_recordings(recordings, dataset / DATASET_WORK, listening)
    if ranks.rank() == 0:
        _report(dataset / DATASET_TABLE, list(alignments.values()))
    clips = {row.id: alignments[row.id].clips if row.id in alignments else [] for row, _ in recordings}
    rows = [clip for row in rows for clip in clips.get(row.id, [row])]
    if repeated := [id for id, count in Counter(row.id for row in rows).items() if count > 1]:
        raise WlError(f"id {repeated[0]} names both a row and a clip that was cut from another; rename that row")
    return rows, failures


def _align_recordings(
    recordings: Sequence[Transcribed], work: Path, settings: NbestSettings
) -> tuple[dict[str, Alignment], list[str]]:
    """By the id of each recording that could be read, its alignment. Also, why any of them gave no clips."""
    cut: list[tuple[CutRecording, Transcribed]] = []
    failures = []
    for recording in recordings:
        try:
            if not recording.cues:
                raise WlError(f"{recording.row.audio}: its transcript holds no words")
            cut.append((CutRecording.open(recording.row, work), recording))
        except WlError as error:
            failures.append(f"id {recording.row.id}: {error}")
    listener = Listener(settings.updated(LISTENING), [each for each, _ in cut])
    alignments = {}
    for each, (row, cues) in cut:
        script = Script.of(cues)
        alignments[row.id] = Alignment.of(row, script, match(each.pieces, script, partial(listener.listen, each)))
        if alignments[row.id].clips:
            notify(alignments[row.id].summary)
        else:
            cause = "no speech that matches its transcript; check that they belong together, and the language"
            failures.append(
                f"id {row.id}: {row.audio}, {each.seconds:,.2f} s long, has {cause if each.pieces else 'no speech'}"
            )
    return alignments, failures


def _report(table: Path, alignments: Sequence[Alignment]) -> None:
    write_omissions(table, alignments)
    if count := sum(len(alignment.omissions) for alignment in alignments):
        notify(f"{table} lists what was left out, in {count:,} places")
