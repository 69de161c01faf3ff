"""Score a test set. Rates are corpus-level percentages: all the errors over all the reference words."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wl.data.readers import DATASET_ROWS, iter_rows
from wl.data.word_lists import WordList, read_hotwords
from wl.runtime.progress import progress
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.scoring.calibration import Calibration
from wl.scoring.hotword_errors import HotwordTally, Rate
from wl.scoring.hotwords import Hotwords
from wl.scoring.normalize import normalizer_named
from wl.scoring.tally import Tally, listing
from wl.scoring.uncertainty import Interval, Resampler
from wl.scoring.units import Unit, prevailing_unit
from wl.scoring.utterance import SYSTEMS, score_row

if TYPE_CHECKING:
    from wl.data.transcript_sets import Source
    from wl.scoring.pairing import PairBy

PROGRESS_EVERY_ROWS = 1_000
UNTRAINED = ("first_pass", "encoder")


@dataclass(frozen=True)
class Comparison:
    """A system against a baseline, on the same utterances."""

    change: float  # in WER points; below zero is better
    interval: Interval | None
    p_value: float | None
    helped: int  # utterances with fewer errors
    harmed: int


@dataclass(frozen=True)
class Score:
    wer: float
    interval: Interval | None
    errors: int
    substitutions: int
    deletions: int
    insertions: int
    cer: float
    match_rate: float  # the paper's ground-truth match rate: utterances with no error
    raw_wer: float  # with no normaliser
    raw_errors: int
    vs_first_pass: Comparison | None
    vs_best_untrained: Comparison | None  # for the corrected text only


@dataclass(frozen=True)
class Report:
    normalizer: str
    unit: Unit  # what `words` and every WER count
    utterances: int
    words: int
    raw_words: int
    speakers: int  # 0 when unknown
    resampled_by: str
    resampling_caveat: str | None
    reference_removed: int  # rows whose list went through the paper's protocol
    systems: dict[str, Score]
    oracle_by_length: list[float]  # the oracle's WER with lists cut to 1, 2, … hypotheses
    calibration: Calibration | None  # where rows have `confidence`
    notes: list[str]  # what a reader must know before trusting the figures
    hotwords: dict[str, dict[str, Rate]] | None = None  # for each system, on `listed` and on `other` words

    @property
    def wers(self) -> dict[str, float]:
        return {name: score.wer for name, score in self.systems.items()}

    @property
    def best_untrained(self) -> str | None:
        return best_untrained(self.wers)

    @property
    def werr(self) -> dict[str, float | None]:
        return reductions(self.wers, self.best_untrained)

    @property
    def raw_werr(self) -> dict[str, float | None]:
        """Against the same systems as `werr`."""
        return reductions({name: score.raw_wer for name, score in self.systems.items()}, self.best_untrained)

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "best_untrained": self.best_untrained, "werr": self.werr, "raw_werr": self.raw_werr}


def best_untrained(wers: Mapping[str, float]) -> str | None:
    """What a user has without training: the baseline that correction has to beat. A tie goes to the first pass."""
    return min((system for system in UNTRAINED if system in wers), key=wers.__getitem__, default=None)


def reductions(wers: Mapping[str, float], untrained: str | None) -> dict[str, float | None]:
    """WERR: the percentage of each baseline's WER that correction removes; None for a baseline with no errors."""
    baselines = {"vs_first_pass": "first_pass", "vs_oracle": "oracle", "vs_best_untrained": untrained}
    return {
        key: 100 * (wers[baseline] - wers["corrected"]) / wers[baseline] if wers[baseline] else None
        for key, baseline in baselines.items()
        if baseline and baseline in wers and "corrected" in wers
    }


def evaluate(
    rows: Source,
    normalizer: str = "basic",
    *,
    reference: Source | None = None,
    pair_by: PairBy | None = None,
    hotwords: WordList | None = None,
) -> Report:
    """Score every system that the rows hold against their references. Rows that hold their own are streamed.

    With `reference`, both sides may be plain transcripts, or lists of strings. `pair_by` says how they go together
    where they do not show it. `hotwords` adds the WER on them and on other words.
    """
    normalize = normalizer_named(normalizer)
    origin = f"{rows}: " if isinstance(rows, Path | str) else ""
    pairing_notes: list[str] = []
    if reference is not None:
        from wl.scoring.pairing import pair  # reading subtitles loads FFmpeg

        rows, pairing_notes = pair(rows, reference, normalize, pair_by)
    elif pair_by:
        raise WlError("--pair-by needs --reference")
    elif isinstance(rows, Path | str):
        rows = _rows_with_progress(Path(rows))
    tally, splits = Tally(), {}
    if hotwords is not None:
        listed = Hotwords(map(normalize, read_hotwords(hotwords)))
        splits = {system: HotwordTally(listed) for system in SYSTEMS}
    for row in rows:
        if isinstance(row, str) or row.text is None:
            name = row if isinstance(row, str) else row.id
            raise WlError(f"{origin}row {name!r} has no reference (`text`) to score against; --reference can give it")
        tally.add(row, scored := score_row(row, normalize))
        for system, split in splits.items():
            split.add(scored.reference, scored.output(system).text)
    if problem := _unscorable(tally, normalizer):
        raise WlError(origin + problem)

    words = sum(tally.words)
    systems = [system for system in SYSTEMS if tally.rows_with[system]]
    if not tally.rows_with["hypotheses"]:
        systems = [system for system in systems if system not in ("first_pass", "oracle")]
    elif reference is not None and len(tally.oracle_errors()) == 1:  # plain transcripts leave it no choice
        systems.remove("oracle")
    resampler = Resampler.over(np.asarray(tally.speakers), np.asarray(tally.words))
    untrained = best_untrained({system: tally.edits(system).errors for system in systems})
    return Report(
        normalizer=normalizer,
        unit=prevailing_unit(tally.character_units, words),
        utterances=len(tally.words),
        words=words,
        raw_words=tally.raw_words,
        speakers=len(tally.speaker_numbers),
        resampled_by=resampler.unit,
        resampling_caveat=resampler.caveat,
        reference_removed=tally.reference_removed,
        systems={system: _score(system, untrained, tally, resampler) for system in systems},
        oracle_by_length=[100 * errors / words for errors in tally.oracle_errors()] if "oracle" in systems else [],
        calibration=Calibration.of(tally.confidences, tally.right) if tally.confidences else None,
        notes=pairing_notes + _notes(systems, tally),
        hotwords={system: splits[system].rates() for system in systems} if splits else None,
    )


def _rows_with_progress(path: Path) -> Iterator[Row]:
    rows = iter_rows(path)
    if path.is_dir():
        path /= DATASET_ROWS
    if path.suffix != ".jsonl" or not path.exists():  # only there does a quick count of lines tell the number of rows
        yield from rows
        return
    with path.open("rb") as file:
        total = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    with progress("scoring", total, "rows") as advance:
        for number, row in enumerate(rows, 1):
            yield row
            if number % PROGRESS_EVERY_ROWS == 0:
                advance(PROGRESS_EVERY_ROWS)


def _unscorable(tally: Tally, normalizer: str) -> str | None:
    if not tally.words:
        return "no rows to score"
    if not any(tally.words) or not tally.raw_words:
        return f"the references hold no words under the {normalizer} normalizer"
    if not tally.rows_with["hypotheses"] and not tally.rows_with["corrected"]:
        return "no row has `hypotheses` or `corrected` to score; `wl nbest` makes hypotheses from audio"
    if tally.rows_with["corrected"] and tally.first_uncorrected is not None:
        return f"row {tally.first_uncorrected!r} has no `corrected`, though others do"
    return None


def _score(system: str, untrained: str | None, tally: Tally, resampler: Resampler) -> Score:
    edits, errors, words = tally.edits(system), tally.errors(system), sum(tally.words)
    interval = resampler.interval(errors)

    @cache  # the two baselines are often one system
    def compared_with(baseline: str) -> Comparison:
        differences = errors - tally.errors(baseline)
        return Comparison(
            change=100 * int(differences.sum()) / words,
            interval=resampler.interval(differences),
            p_value=resampler.p_value(differences),
            helped=int(np.sum(differences < 0)),
            harmed=int(np.sum(differences > 0)),
        )

    return Score(
        wer=100 * edits.errors / words,
        interval=(max(interval[0], 0.0), interval[1]) if interval else None,
        errors=edits.errors,
        substitutions=edits.substitutions,
        deletions=edits.deletions,
        insertions=edits.insertions,
        cer=100 * edits.characters / tally.characters,
        match_rate=100 * float(np.mean(errors == 0)),
        raw_wer=100 * edits.raw / tally.raw_words,
        raw_errors=edits.raw,
        vs_first_pass=compared_with("first_pass") if system != "first_pass" and tally.rows_with["hypotheses"] else None,
        vs_best_untrained=compared_with(untrained) if system == "corrected" and untrained else None,
    )


def _notes(systems: list[str], tally: Tally) -> list[str]:
    rows = len(tally.words)
    notes = []
    if tally.character_units:
        notes.append(
            "Scripts without spaces are scored by character, and other text by word: "
            f"{tally.character_units:,} of the {sum(tally.words):,} reference units are characters."
        )
    if tally.blank_references:
        named = listing(tally.blank_reference_ids, tally.blank_references)
        notes.append(
            f"The reference is blank but words were recognised in {tally.blank_references:,} of {rows:,} rows: "
            f"{named}. Those words count as insertions; unless the clips are silent, fill in or remove the rows."
        )
    if tally.improper_confidences:
        notes.append(
            f"The confidence is not between 0 and 1 in {tally.improper_confidences:,} of {rows:,} rows: "
            "the calibration error leaves them out."
        )
    if tally.reference_removed:
        notes.append(
            f"The reference was removed from the lists ({tally.reference_removed:,} of {rows:,} rows), as in the "
            "paper. That raises the first-pass and oracle WER, and so the WERR."
        )
    if "first_pass" in systems and (empty := rows - tally.rows_with["hypotheses"]):
        notes.append(f"No hypotheses in {empty:,} of {rows:,} rows: the first pass counts as empty there.")
    notes += [
        f"No output from {SYSTEMS[system]} in {missing:,} of {rows:,} rows: the first pass stands in there."
        for system in systems
        if (missing := rows - tally.rows_with[system])
    ]
    return notes
