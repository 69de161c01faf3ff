"""References that allow several wordings, in NIST's notation: `{ okay / ok / @ }`, and `(uh)` for an optional word."""

import re

import numpy as np

from wl.scoring.normalize import Normalizer
from wl.scoring.units import units

CHOICE = re.compile(r"(\{[^{}]*/[^{}]*\}|(?<!\S)\([^()\s]+\)(?!\S))")
NO_WORD = "@"


def closest_wording(reference: str, hypothesis: str, normalize: Normalizer) -> str:
    """The one with the fewest errors, found without trying every combination. A tie goes to the first."""
    pieces = CHOICE.split(reference)
    if len(pieces) == 1:
        return reference
    if any(re.search(r"(?<!\S)[{}](?!\S)", fixed) for fixed in pieces[::2]):
        raise ValueError("its braces are nested or not closed; write alternatives as { a / b }")
    slots = [_options(piece) if at % 2 else [piece.strip()] for at, piece in enumerate(pieces)]
    written = np.array(units(normalize(hypothesis)), dtype=str)
    steps = np.arange(len(written) + 1, dtype=np.int32)

    def after(errors: np.ndarray, text: str, way: int) -> np.ndarray:
        """`errors` holds the fewest against each beginning of the hypothesis, or each ending if `way` is -1."""
        for word in units(normalize(text))[::way]:
            errors = np.minimum(errors + 1, np.append(errors[0] + 1, errors[:-1] + (written[::way] != word)))
            errors = np.minimum.accumulate(errors - steps) + steps  # insertions
        return errors

    endings = [steps]
    for slot in reversed(slots[1:]):
        endings.append(np.min([after(endings[-1], option, -1) for option in slot], axis=0))
    chosen, beginning = [], steps
    for slot, ending in zip(slots, reversed(endings), strict=True):
        tried = [after(beginning, option, 1) for option in slot]
        best = int(np.argmin([(errors + ending[::-1]).min() for errors in tried]))
        chosen.append(slot[best])
        beginning = tried[best]
    return " ".join(filter(None, chosen))


def _options(choice: str) -> list[str]:
    options = choice[1:-1].split("/") if choice.startswith("{") else [choice[1:-1], NO_WORD]
    return [" ".join(word for word in option.split() if word != NO_WORD) for option in options]
