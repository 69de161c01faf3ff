"""The names that people give languages, and Whisper's codes for them."""

import re
from functools import cache

OTHER_CODES = {"nb": "no", "jv": "jw", "iw": "he", "fil": "tl", "cmn": "zh"}


def language_code(name: object) -> str | None:
    """Whisper's code for `de`, `DE`, `de-AT` or `German`."""
    if name is None:
        return None
    words = str(name).strip("<|> ").lower()
    return _codes().get(words) or _codes().get(re.split(r"[-_ (]", words)[0])


@cache
def _codes() -> dict[str, str]:
    from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE  # slow to import

    return {**TO_LANGUAGE_CODE, **OTHER_CODES, **{code: code for code in LANGUAGES}}
