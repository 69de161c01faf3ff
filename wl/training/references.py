"""References as people write them in, references that are fit to learn out. Each change is reported."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import regex

from wl.data.dataset import Dataset
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.schema.style import Style, has_case, opens_with_capital
from wl.schema.tags import without_tags
from wl.scoring.normalize import basic
from wl.scoring.units import units
from wl.training.strangers import strangers

IDS_NAMED = 5
SPOKEN_UNITS = 3  # Whisper can invent a word or two on noise
SENTENCES_SHARE = 0.95  # when this many references open with a capital, they are sentences and not fragments

_WORD = regex.compile(r"[\w'’]+")
_LONGER_WORD = regex.compile(r"\p{Lu}{2,}")
_OPENING = regex.compile(r"(?:^|\p{Sentence_Terminal}\s)\W*\w")

Findings = dict[str, list[str]]  # the ids that each thing was done to


def vetted(dataset: Dataset, only_missing: bool = False) -> tuple[Dataset, Findings]:
    """With `only_missing`, any reference that is there is learned as it is."""
    findings: Findings = {}

    def note(action: str, rows: Iterable[Row]) -> set[str]:
        if ids := [row.id for row in rows]:
            findings[action] = ids
            more = f" and {len(ids) - IDS_NAMED:,} more" if len(ids) > IDS_NAMED else ""
            named = ", ".join(ids[:IDS_NAMED]) + more
            notify(f"{dataset.path}: {len(ids):,} of {len(dataset.rows):,} rows {action}: {named}")
        return set(ids)

    given = [row for row in dataset.rows if row.text is not None]
    if not given:
        raise WlError(f"{dataset.path}: no row has a reference `text` to learn from")
    note("have no reference, and are left out", (row for row in dataset.rows if row.text is None))
    if only_missing:
        return replace(dataset, utterances=[each for each in dataset.utterances if each.row.text is not None]), findings
    rows = [replace(row, text=without_tags(row.text or "")) for row in given]
    note("lose tags such as [noise]", (row for row, before in zip(rows, given, strict=True) if row != before))

    left_out = note("have speech but a blank reference, and are left out", filter(_is_blank_beside_speech, rows))
    if (misplaced := strangers(rows)) is None:
        notify(f"{dataset.path}: the hypotheses are unlike nearly all the references; check their pairing and language")
    left_out |= note("have a reference that is not what is said, and are left out", misplaced or [])
    if not (rows := [row for row in rows if row.id not in left_out]):
        raise WlError(f"{dataset.path}: every reference is blank, so there is nothing to learn from")

    recased = _in_the_usual_case(rows)
    note("are in another case than most, and are learned in the usual one", recased)
    final = {row.id: row for row in rows + recased}
    utterances = [replace(each, row=final[each.row.id]) for each in dataset.utterances if each.row.id in final]
    return replace(dataset, utterances=utterances), findings


def vetted_where_labelled(dataset: Dataset) -> Dataset:
    """Rows with no reference stay, in their places."""
    if not (labelled := [each for each in dataset.utterances if each.row.text is not None]):
        return dataset
    sound = {each.row.id: each for each in vetted(replace(dataset, utterances=labelled))[0].utterances}
    kept = (each for each in dataset.utterances if each.row.text is None or each.row.id in sound)
    return replace(dataset, utterances=[sound.get(each.row.id, each) for each in kept])


def _is_blank_beside_speech(row: Row) -> bool:
    return not (row.text or "").strip() and len(units(basic(without_tags(row.first_pass)))) >= SPOKEN_UNITS


def _in_the_usual_case(rows: Sequence[Row]) -> list[Row]:
    """The rows whose case is not that of the others, as they are to be learned."""
    rows = [row for row in rows if has_case(row.text or "")]
    texts = [row.text or "" for row in rows]
    style = Style.of(texts)
    if style.case != "mixed":  # the style's own targets see to these
        return [row for row, text in zip(rows, texts, strict=True) if style.output(text.lower()) != text]
    mixed = [text for text in texts if text not in (text.lower(), text.upper())]
    sentences = sum(map(opens_with_capital, mixed)) >= SENTENCES_SHARE * len(mixed)
    usual = _usual_forms(mixed)
    recased = []
    for row, text in zip(rows, texts, strict=True):
        # "NASA" and "J O H N" are no other style, and a clip that was cut from a recording may begin mid-sentence.
        if (text.isupper() and len(_LONGER_WORD.findall(text)) > 1) or (text.islower() and sentences and not row.start):
            forms = ChainMap(usual, _usual_forms([row.first_pass]))
            if (mended := _recased(text, forms, sentences)) != text:
                recased.append(replace(row, text=mended))
    return recased


def _usual_forms(texts: Iterable[str]) -> dict[str, str]:
    """How each word is most often written where it opens no sentence."""
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        openings = {opening.end() - 1 for opening in _OPENING.finditer(text)}
        for word in _WORD.finditer(text):
            if word.start() not in openings:
                forms[word[0].lower()][word[0]] += 1
    return {word: counts.most_common(1)[0][0] for word, counts in forms.items()}


def _recased(text: str, forms: Mapping[str, str], sentences: bool) -> str:
    text = _WORD.sub(lambda word: forms.get(word[0], word[0]), text.lower())
    return _OPENING.sub(lambda opening: opening[0].upper(), text) if sentences else text
