"""Giving transcripts their references, when the two come in files of their own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from wl.data.records import checked_text
from wl.data.transcript_sets import Layout, Source, TranscriptSet, read_set
from wl.schema.errors import WlError
from wl.schema.rows import Hypothesis, Row
from wl.scoring import line_files
from wl.scoring.alternatives import closest_wording
from wl.scoring.ids import matched
from wl.scoring.normalize import Normalizer
from wl.scoring.recordings import as_one, by_recording, in_segments
from wl.scoring.tally import listing

PairBy = Literal["id", "line", "file"]

UNNAMED = {Layout.LINES, Layout.ORDERED}
OF_RECORDINGS = {Layout.RECORDINGS, Layout.SEGMENTS, Layout.WORDS}


class Paired(NamedTuple):
    rows: list[Row]  # in the references' order
    notes: list[str]


class _Matches(NamedTuple):
    pairs: Sequence[tuple[Row, Row]]  # a hypothesis and its reference
    unanswered: Sequence[str] = ()  # references, whose hypotheses in `pairs` are empty
    unreferenced: Sequence[str] = ()  # hypotheses
    strays: Sequence[str] = ()  # text files in a folder of recordings
    method: str | None = None  # where it is not by id


def pair(hypotheses: Source, references: Source, normalize: Normalizer, by: PairBy | None = None) -> Paired:
    """Without `by`, the two sides must show how they go together."""
    if by not in (None, *get_args(PairBy)):
        raise WlError(f"pair_by must be one of {', '.join(get_args(PairBy))}, not {by!r}")
    written, said = read_set(hypotheses, "the list of hypotheses"), read_set(references, "the list of references")
    for side in (written, said):
        if not side.rows:
            raise WlError(f"{side.name}: holds no transcripts")
    if all(row.text is None for row in said.rows):
        raise WlError(f"{said.name}: no row has a reference (`text`); the hypotheses come first, then --reference")
    if written.layout is Layout.LINES and by in (None, "id"):
        written = line_files.with_ranks_read(written, said)
    has_lists = any(row.hypotheses or row.corrected is not None for row in written.rows)
    if not has_lists and all(row.text is None for row in written.rows):
        raise WlError(f"{written.name}: no row has `hypotheses` or `text` to score")
    matches = _matches(written, said, by)

    is_corrected = any(row.corrected is not None for row in written.rows)
    rows, unreferenced = [], [*matches.unreferenced]
    for hypothesis, reference in matches.pairs:
        if reference.text is None:
            unreferenced.append(reference.id)
            continue
        try:
            if not has_lists:
                hypothesis = replace(hypothesis, hypotheses=(Hypothesis(checked_text(hypothesis.text or "", "it")),))
            elif is_corrected and not hypothesis.hypotheses:
                hypothesis = replace(hypothesis, corrected=hypothesis.corrected or "")
            text = checked_text(reference.text, "it")
            text = closest_wording(text, hypothesis.first_pass, normalize) if said.nist_markup else text
        except ValueError as error:
            raise WlError(f"{written.name} and {said.name}, transcript {reference.id!r}: {error}") from None
        clip = hypothesis if hypothesis.audio and not reference.audio else reference
        scored = replace(hypothesis, id=reference.id, text=text, speaker=reference.speaker or hypothesis.speaker)
        rows.append(replace(scored, audio=clip.audio, start=clip.start, end=clip.end, extra=clip.extra))

    remarks = {
        f"Missing from {written.name}, so every word counts as deleted": matches.unanswered,
        f"No reference in {said.name}, so left out": unreferenced,
        "No recording or hypothesis of the same name, so left out": matches.strays,
    }
    notes = [f"{remark} ({len(ids):,}): {listing(ids, len(ids))}." for remark, ids in remarks.items() if ids]
    return Paired(rows, [matches.method, *notes] if matches.method else notes)


def _matches(written: TranscriptSet, said: TranscriptSet, by: PairBy | None) -> _Matches:
    if by == "file":
        whole = [by_recording(side) if side.layout is Layout.LINES else side for side in (written, said)]
        return _as_wholes(*whole)
    if by == "line":
        return _in_order(written, said, blanks_count=True)
    if (written.layout, said.layout) == (Layout.WORDS, Layout.SEGMENTS):
        return _by_time(written, said)
    written, said = map(line_files.as_named, (written, said)) if by else line_files.with_ids_read(written, said)

    layouts = {written.layout, said.layout}
    if layouts <= {Layout.NAMED, Layout.RECORDINGS} and (matches := _by_id(written, said)):
        return matches
    names_a_recording = written.layout is Layout.LINES and Path(written.name).stem in _audio_names(said)
    if names_a_recording or (Layout.ORDERED not in layouts and not layouts.isdisjoint(OF_RECORDINGS)):
        recordings = by_recording(written), by_recording(said)
        if matches := _by_id(*recordings):
            return matches._replace(method="Each recording is scored as a whole.")
        if all(len(side.rows) == 1 for side in recordings):
            return _as_wholes(*recordings)
    if layouts.isdisjoint(UNNAMED):
        raise _no_shared_ids(written.name, [row.id for row in written.rows], said.name, [row.id for row in said.rows])
    return _in_order(written, said, blanks_count=False)


def _audio_names(side: TranscriptSet) -> set[str]:
    return {row.audio.stem for row in side.rows if row.audio}


def _by_id(written: TranscriptSet, said: TranscriptSet) -> _Matches | None:
    if not (places := matched(said.rows, written.rows)):
        return None
    among_recordings = said.layout is Layout.RECORDINGS and any(row.audio for row in said.rows)
    pairs, unanswered, strays = [], [], []
    for at, reference in enumerate(said.rows):
        if at in places:
            pairs.append((written.rows[places[at]], reference))
        elif among_recordings and not reference.audio:  # such as LICENSE.txt
            strays.append(reference.id)
        elif reference.text is not None:
            pairs.append((Row(reference.id), reference))
            unanswered.append(reference.id)
    used = set(places.values())
    return _Matches(pairs, unanswered, [row.id for at, row in enumerate(written.rows) if at not in used], strays)


def _by_time(written: TranscriptSet, said: TranscriptSet) -> _Matches:
    matches = _Matches(*in_segments(written.rows, said.rows))
    if matches.unanswered and matches.unreferenced and not any(words.text for words, _ in matches.pairs):
        raise _no_shared_ids(written.name, matches.unreferenced, said.name, matches.unanswered)
    return matches


def _in_order(written: TranscriptSet, said: TranscriptSet, blanks_count: bool) -> _Matches:
    if (pairs := line_files.in_step(written, said, blanks_count)) is None:
        raise WlError(
            f"{line_files.describe(written)}, but {line_files.describe(said)}. Give each utterance one line in both, "
            "with no title; or pass --pair-by file if they are one recording, or --pair-by id if lines start with ids"
        )
    if said.layout in UNNAMED and written.layout not in UNNAMED:
        pairs = [(hypothesis, replace(reference, id=hypothesis.id)) for hypothesis, reference in pairs]
    return _Matches(pairs, method="Hypotheses and references are paired by their order, not by ids.")


def _as_wholes(written: TranscriptSet, said: TranscriptSet) -> _Matches:
    name = said.rows[0].id
    pairs = [(as_one(name, written.rows), as_one(name, said.rows))]
    return _Matches(pairs, method="The two are scored as one whole recording.")


def _no_shared_ids(one: str, its_ids: Sequence[str], other: str, other_ids: Sequence[str]) -> WlError:
    ours, theirs = (listing(ids[:3], len(ids)) for ids in (its_ids, other_ids))
    return WlError(f"no id is in both {one} ({ours}) and {other} ({theirs})")
