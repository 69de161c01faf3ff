"""The punctuation that is part of a number, and so changes what was said: `-5`, `1.5`, `10:30`, `50%`."""

import re

from wl.scoring.units import UNSPACED

# Each mark that a number can hold, and the one way in which it is written after normalising.
NUMBER_MARKS = {mark: mark for mark in "-.,:/%‰"} | dict.fromkeys("‐‒–−", "-") | {"٫": ".", "٬": ",", "٪": "%"}

_CURRENCIES = "$£€¥₹"
_OPENERS = f" ,:/=<>{_CURRENCIES}"  # what can stand right before a number
_LOOSE_MARK = re.compile(
    rf"""[-.,:/](?!
        (?<=\d.)\d                                              # between digits
      | (?<=-)(?<![^{_OPENERS}.{UNSPACED}]-)[{_CURRENCIES}]?\.?\d  # a sign
      | (?<=\.)(?<![^{_OPENERS}-]\.)\d                           # a decimal point with no zero before it
    )""",
    re.VERBOSE,
)
_BARE_POINT = re.compile(r"\.(?<!\d\.)")
_GROUPED = re.compile(r"(?<![\d,.])(?!0)\d{1,3}(?:,\d\d)*(?:,\d{3})+(?![\d,])")  # pairs are India's lakh and crore
_SPACE_BEFORE_PERCENT = re.compile(r"(?<=\d) +(?=[%‰](?!\d))")
_LOOSE_PERCENT = re.compile(r"[%‰](?<!\d.)(?!\d)")  # Turkish writes it first


def with_marks_in_numbers_only(text: str) -> str:
    """Turn the other `NUMBER_MARKS` into spaces, and write `1,000`, `.5` and `50 %` as `1000`, `0.5` and `50%`."""
    text = _LOOSE_MARK.sub(" ", text)
    if "." in text:
        text = _BARE_POINT.sub("0.", text)
    if "," in text:
        text = _GROUPED.sub(lambda number: number[0].replace(",", ""), text)
    if "%" in text or "‰" in text:
        text = _LOOSE_PERCENT.sub(" ", _SPACE_BEFORE_PERCENT.sub("", text))
    return text
