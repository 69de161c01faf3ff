"""The HTML report. Python scores and aligns; page.js draws, and puts users' text into text nodes only."""

import json
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from html import escape
from importlib.resources import files
from math import isfinite
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from wl.runtime.progress import progress
from wl.schema.rows import Row
from wl.scoring.alignments import alignment
from wl.scoring.confusions import Confusions
from wl.scoring.doubt import best_text, worth_transcribing
from wl.scoring.normalize import Normalizer, normalizer_named
from wl.scoring.page_audio import AudioSources
from wl.scoring.report import Report
from wl.scoring.tables import UNIT_NOUNS, summarize
from wl.scoring.units import RATE_NAMES, UNSPACED, units
from wl.scoring.utterance import SYSTEMS, Utterance, score_row
from wl.storage.files import write_text
from wl.storage.guard import OutputKind, opens_with

MAX_LISTED = 50_000  # utterances; the figures above the list always cover every row
REPORT_PAGE = OutputKind("a report page", opens_with(r"<!doctype html>.* · Whispering-LLaMA</title>\s*<style>"))


def write_page(
    path: Path, rows: Iterable[Row], report: Report, title: str = "Evaluation", embed_audio: bool = True
) -> list[str]:
    """Write one page that needs no server or network, and say what it leaves out. `report` is that of the same rows."""
    normalize = normalizer_named(report.normalizer)
    confusions = Confusions(compare="first_pass" in report.systems and "corrected" in report.systems)
    speakers: defaultdict[str, Counter[str]] = defaultdict(Counter)
    listed: list[dict[str, Any]] = []
    clips: list[_Clip] = []
    with progress("writing the page", report.utterances, "rows") as advance:
        for number, row in enumerate(rows):
            utterance = score_row(row, normalize)
            confusions.add(utterance, number if number < MAX_LISTED else None)
            errors = {system: utterance.output(system).edits.errors for system in report.systems}
            if row.speaker:
                speakers[row.speaker].update(errors, utterances=1, words=utterance.words)
            if number < MAX_LISTED:
                listed.append(_entry(row, utterance, report.systems, normalize))
                if row.audio:
                    clips.append(_Clip((errors.get("corrected", 0), errors.get("first_pass", 0)), row, listed[-1]))
            advance(1)
    notes = _add_audio(sorted(clips, key=lambda clip: clip.errors, reverse=True), AudioSources(path, embed_audio))
    if report.utterances > MAX_LISTED:
        notes.insert(0, f"Only the first {MAX_LISTED:,} utterances are listed. The figures cover them all.")
    data = {
        "report": report.to_dict(),
        "summary": summarize(report)._asdict(),
        "labels": SYSTEMS,
        "rate": RATE_NAMES[report.unit],
        "unitNoun": UNIT_NOUNS[report.unit],
        "unspaced": UNSPACED,
        "speakers": [{"name": name, **counts} for name, counts in speakers.items()],
        "confusions": confusions.commonest(),
        "utterances": listed,
        "listNotes": notes,
    }
    write_text(path, _filled(title, data))
    return notes


def write_review_page(path: Path, rows: Iterable[Row], title: str, normalizer: str, embed_audio: bool) -> list[str]:
    """For rows with no reference: the most doubtful first, with their other readings aligned to the best one."""
    normalize, ranked = normalizer_named(normalizer), worth_transcribing(rows)
    drafts = [replace(row, text=best_text(row)) for row in ranked[:MAX_LISTED]]
    listed = [_entry(row, score_row(row, normalize), ["first_pass"], normalize) for row in drafts]
    clips = [_Clip((0, 0), row, entry) for row, entry in zip(drafts, listed, strict=True) if row.audio]
    notes = _add_audio(clips, AudioSources(path, embed_audio))
    if len(ranked) > MAX_LISTED:
        notes.insert(0, f"Only the {MAX_LISTED:,} most doubtful utterances are listed.")
    data = {
        "report": None,
        "summary": {"heading": f"{len(ranked):,} utterances with no reference, so nothing is scored"},
        "labels": SYSTEMS,
        "rate": "",
        "unspaced": UNSPACED,
        "speakers": [{"name": name} for name in {row.speaker: None for row in drafts} if name],
        "confusions": {},
        "utterances": listed,
        "listNotes": notes,
    }
    write_text(path, _filled(title, data))
    return notes


class _Clip(NamedTuple):
    errors: tuple[int, int]  # after correction, and before
    row: Row
    entry: dict[str, Any]


def _add_audio(clips: list[_Clip], audio: AudioSources) -> list[str]:
    """The room in the page goes to the first clips: those with the most errors are the ones that people listen to."""
    with progress("adding audio", len(clips), "clips") as advance:
        for clip in clips:
            clip.entry["audio"] = audio.source(clip.row)
            advance(1)
    return audio.notes()


def _entry(row: Row, utterance: Utterance, systems: Iterable[str], normalize: Normalizer) -> dict[str, Any]:
    """Its texts have a space between every two units, which is how the page finds the steps of an alignment."""
    words = units(utterance.reference)

    def aligned(text: str) -> tuple[str, str]:
        written = units(text)
        return " ".join(written), alignment(words, written)

    return {
        "id": row.id,
        "speaker": row.speaker,
        "source": row.source,
        "confidence": row.confidence if row.confidence is not None and isfinite(row.confidence) else None,
        "reference": " ".join(words),
        "words": utterance.words,
        "outputs": {system: aligned(utterance.output(system).text) for system in systems},
        "hypotheses": [(*aligned(normalize(text)), _score(logprob)) for text, logprob in row.hypotheses],
    }


def _score(logprob: float | None) -> str:
    return "" if logprob is None else f"{logprob:.2f}"


def _filled(title: str, data: dict[str, Any]) -> str:
    template, style, script = (
        (files("wl.scoring") / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    return Template(template).substitute(
        title=escape(title),
        rate=data["rate"],
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no transcript can end the element that holds the data.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
