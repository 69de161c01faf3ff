"""The HTML report. Python scores and aligns; page.js draws, and puts users' text into text nodes only."""

import json
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable
from hashlib import sha256
from html import escape
from importlib.resources import files
from math import isfinite
from pathlib import Path
from string import Template
from typing import Any

from wl.runtime.progress import progress
from wl.schema.rows import Row
from wl.scoring.errors import Mistake, alignment, mistakes
from wl.scoring.normalize import Normalizer, normalizer_named
from wl.scoring.page_audio import AudioSources
from wl.scoring.report import Report
from wl.scoring.tables import summarize
from wl.scoring.units import units
from wl.scoring.utterance import SYSTEMS, Utterance, score_row
from wl.storage.files import write_text
from wl.storage.guard import OutputKind, opens_with

MAX_LISTED = 50_000  # utterances; the figures above the list always cover every row
COMMONEST = 10
REPORT_PAGE = OutputKind("a report page", opens_with(r"<!doctype html>.* · Whispering-LLaMA</title>\s*<style>"))


def write_page(
    path: Path, rows: Iterable[Row], report: Report, title: str = "Evaluation", embed_audio: bool = True
) -> None:
    """Write one page that needs no server or network. `report` is that of the same rows."""
    normalize = normalizer_named(report.normalizer)
    audio = AudioSources(path, embed_audio)
    confusions = _Confusions(compare="first_pass" in report.systems and "corrected" in report.systems)
    speakers: defaultdict[str, Counter[str]] = defaultdict(Counter)
    listed: list[dict[str, Any]] = []
    with progress("writing the page", report.utterances, "rows") as advance:
        for row in rows:
            utterance = score_row(row, normalize)
            confusions.add(utterance)
            if row.speaker:
                errors = {system: utterance.output(system).edits.errors for system in report.systems}
                speakers[row.speaker].update(errors, utterances=1, words=utterance.words)
            if len(listed) < MAX_LISTED:
                listed.append(_entry(row, utterance, report, normalize) | {"audio": audio.source(row)})
            advance(1)
    data = {
        "report": report.to_dict(),
        "summary": summarize(report)._asdict(),
        "labels": SYSTEMS,
        "speakers": [{"name": name, **counts} for name, counts in speakers.items()],
        "confusions": confusions.commonest(),
        "utterances": listed,
        "listNotes": _list_notes(report, audio),
    }
    write_text(path, _filled(title, data))


class _Confusions:
    """Counts mistakes. One counts as fixed, or introduced, only where the other pass has those words right."""

    def __init__(self, compare: bool) -> None:
        kinds = ("fixed", "introduced", "remaining") if compare else ("remaining",)
        self._counts: dict[str, Counter[tuple[str, str]]] = {kind: Counter() for kind in kinds}

    def add(self, utterance: Utterance) -> None:
        words = units(utterance.reference)
        before, after = (
            list(mistakes(words, units(utterance.output(system).text))) for system in ("first_pass", "corrected")
        )
        found = {"fixed": _apart(before, after), "introduced": _apart(after, before), "remaining": after}
        for kind, counts in self._counts.items():
            counts.update((mistake.said, mistake.written) for mistake in found[kind])

    def commonest(self) -> dict[str, list[tuple[str, str, int]]]:
        return {
            kind: [(said, written, count) for (said, written), count in counts.most_common(COMMONEST)]
            for kind, counts in self._counts.items()
        }


def _apart(these: list[Mistake], others: list[Mistake]) -> list[Mistake]:
    return [mistake for mistake in these if not any(map(mistake.touches, others))]


def _entry(row: Row, utterance: Utterance, report: Report, normalize: Normalizer) -> dict[str, Any]:
    words = units(utterance.reference)

    def aligned(text: str) -> tuple[str, str]:
        return text, alignment(words, units(text))

    return {
        "id": row.id,
        "speaker": row.speaker,
        "source": row.source,
        "confidence": row.confidence if row.confidence is not None and isfinite(row.confidence) else None,
        "reference": utterance.reference,
        "words": utterance.words,
        "outputs": {system: aligned(utterance.output(system).text) for system in report.systems},
        "hypotheses": [(*aligned(normalize(text)), _score(logprob)) for text, logprob in row.hypotheses],
    }


def _score(logprob: float | None) -> str:
    return "" if logprob is None else f"{logprob:.2f}"


def _list_notes(report: Report, audio: AudioSources) -> list[str]:
    notes = []
    if report.utterances > MAX_LISTED:
        notes.append(f"Only the first {MAX_LISTED:,} utterances are listed. The figures above cover them all.")
    if audio.linked:
        notes.append(f"Clips linked, not embedded: {audio.linked:,}. They play while page and audio stay in place.")
    if audio.missing:
        notes.append(f"Clips whose audio file was not found: {audio.missing:,}.")
    return notes


def _filled(title: str, data: dict[str, Any]) -> str:
    template, style, script = (
        (files("wl.scoring") / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    return Template(template).substitute(
        title=escape(title),
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # With no `<` in it, no transcript can end the element that holds the data.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
