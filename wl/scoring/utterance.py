"""Score one row: what each system wrote, and how far that is from the reference."""

from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from wl.schema.rows import Row
from wl.scoring.errors import error_kinds
from wl.scoring.normalize import Normalizer
from wl.scoring.units import units

SYSTEMS = {
    "first_pass": "first pass",
    "encoder": "encoder's Whisper, untuned",
    "decoder": "encoder's Whisper, tuned",
    "llm": "LLM alone",
    "corrected": "corrected",
    "oracle": "n-best oracle",
}


class Edits(NamedTuple):
    substitutions: int
    deletions: int
    insertions: int
    characters: int
    raw: int  # word errors before normalising

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions


class Output(NamedTuple):
    text: str  # normalised
    edits: Edits


class Utterance(NamedTuple):
    reference: str  # normalised
    words: int
    raw_words: int
    outputs: dict[str, Output]  # the first pass, the oracle, and the other systems that this row has
    best_so_far: list[int]  # the oracle's errors over the first 1, 2, … hypotheses

    def output(self, system: str) -> Output:
        """Where a part of the second pass wrote nothing for this row, the first pass stands in."""
        return self.outputs.get(system) or self.outputs["first_pass"]


def score_row(row: Row, normalize: Normalizer) -> Utterance:
    raw_words = units(row.text or "")
    reference = normalize(row.text or "")
    words = units(reference)

    def score(text: str, raw_errors: int) -> Output:
        text = normalize(text)
        if text == reference:
            return Output(text, Edits(0, 0, 0, 0, raw_errors))
        return Output(text, Edits(*error_kinds(words, units(text)), Levenshtein.distance(reference, text), raw_errors))

    written = _written(row)
    # Systems often agree, so each text is scored once.
    scored = {text: score(text, Levenshtein.distance(raw_words, units(text))) for text in {*written.values()}}
    outputs = {system: scored[text] for system, text in written.items()}

    # The two oracles choose apart: the best hypothesis as written need not be the best one normalised.
    best_text, best, best_raw = row.first_pass, outputs["first_pass"].edits.errors, outputs["first_pass"].edits.raw
    best_so_far = [best]
    for text, _ in row.hypotheses[1:]:
        if best and (errors := Levenshtein.distance(words, units(normalize(text)))) < best:
            best_text, best = text, errors
        if best_raw:
            best_raw = min(best_raw, Levenshtein.distance(raw_words, units(text)))
        best_so_far.append(best)
    known = scored.get(best_text)
    outputs["oracle"] = known if known and known.edits.raw == best_raw else score(best_text, best_raw)
    return Utterance(reference, len(words), len(raw_words), outputs, best_so_far)


def _written(row: Row) -> dict[str, str]:
    texts = {
        "first_pass": row.first_pass,
        "encoder": row.encoder_hypotheses[0].text if row.encoder_hypotheses else None,
        "decoder": row.parts.get("decoder"),
        "llm": row.parts.get("llm"),
        "corrected": row.corrected,
    }
    return {system: text for system, text in texts.items() if text is not None}
