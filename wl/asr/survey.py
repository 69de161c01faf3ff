"""What `wl nbest` settles from its input before it begins: its settings, and the languages that are spoken."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from wl.asr.first_pass import FirstPass, with_default_models
from wl.asr.languages import Probabilities, corpus_languages
from wl.asr.settings import NbestSettings
from wl.data.audio import load_clips
from wl.data.dataset import stored_settings
from wl.data.word_lists import read_hotwords
from wl.models.pretrained import portable_name
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.languages import language_code
from wl.schema.rows import Row

PAPER_DEFAULTS = {"asr": "openai/whisper-tiny", "spell_numbers": False}  # for its way of sampling
KEPT_SETTINGS = ("asr", "encoder", "language", "spell_numbers", "hotwords")
DIGIT = re.compile(r"\d")
REFERENCES_TO_TELL, CHARACTERS_TO_TELL = 20, 3_000  # fewer may lack digits by chance
SURVEY_STEP, MOST_SURVEYED = 16, 128  # clips


def resolve_settings(
    given: Mapping[str, Any], references: Iterable[str], out: Path, given_lists: bool
) -> NbestSettings:
    """Settle what was left open. A dataset that has been begun keeps what it began with."""
    begun = (stored_settings(out) or {}) if out.is_dir() else {}
    kept: dict[str, Any] = {key: begun[key] for key in KEPT_SETTINGS if key in begun}
    if "guards" in begun:
        kept["guards.voice"] = begun["guards"]["voice"]
    if given.get("hotwords") is not None:
        given = {**given, "hotwords": read_hotwords(given["hotwords"])}
    usual = NbestSettings().updated(PAPER_DEFAULTS if given.get("search") == "sample" else {})
    chosen = with_default_models(usual.updated(kept).updated(given))
    if chosen.hotwords and chosen.search == "sample":
        raise WlError("hotwords steer beam search, so they do not combine with --search sample")
    encoder = chosen.encoder and portable_name(chosen.encoder)
    changes: dict[str, Any] = {
        "asr": portable_name(chosen.asr),
        "encoder": encoder,
        "language": chosen.language and (language_code(chosen.language) or chosen.language),
        "spell_numbers": spells_numbers(references) if chosen.spell_numbers is None else chosen.spell_numbers,
    }
    if given_lists:
        if encoder is None:
            raise WlError("--lists adds features to another recogniser's lists, so it needs an --encoder")
        changes |= {"asr": encoder, "n": max(1, chosen.encoder_n), "given_lists": True}
    return chosen.updated(changes)


def spells_numbers(references: Iterable[str]) -> bool:
    texts = list(filter(None, references))
    enough = len(texts) >= REFERENCES_TO_TELL or sum(map(len, texts)) >= CHARACTERS_TO_TELL
    return enough and not any(map(DIGIT.search, texts))


def check_languages(first_pass: FirstPass, rows: Sequence[Row]) -> None:
    for name, row in {str(row.language): row for row in reversed(rows) if row.language}.items():
        if (code := language_code(name)) is None:
            notify(f"id {row.id}: Whisper has no language called {name!r}, so such rows count as naming none")
            continue
        try:
            for whisper in filter(None, (first_pass.asr, first_pass.encoder)):
                whisper.prompt(code)
        except WlError as error:
            raise WlError(f"id {row.id}: {error}") from None


def survey_languages(first_pass: FirstPass, rows: Sequence[Row], usual: Sequence[str]) -> Sequence[str]:
    """The languages of the rows that name none, from as few as settle it. If too few do, the `usual` ones, if any."""
    unnamed = [] if first_pass.settings.language else [row for row in rows if not language_code(row.language)]
    drawn = random.Random(0).sample(unnamed, min(len(unnamed), MOST_SURVEYED))
    sample: list[Probabilities] = []
    languages, unsettled = usual, True
    for step in batched(drawn, SURVEY_STEP, strict=False):
        clips = load_clips(step)
        sample += first_pass.detect_languages([clip for clip in clips if not isinstance(clip, WlError)])
        languages, unsettled = corpus_languages(sample) if sample else ([], True)
        if not unsettled:
            break
    if usual and (unsettled or len(sample) < SURVEY_STEP):
        return usual
    if languages:
        notify(
            f"Detected language: {', '.join(languages)}. If that is wrong, give --language, or each row a `language`."
        )
    return languages
