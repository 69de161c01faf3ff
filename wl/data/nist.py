"""The trn, STM and CTM files of NIST's sclite."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from wl.data.lines import numbered_lines
from wl.data.records import Located, to_rows
from wl.schema.errors import WlError
from wl.schema.rows import Row

IGNORED = "IGNORE_TIME_SEGMENT_IN_SCORING"
UNKNOWN_SPEAKER = "unknown"

_SECONDS = r"(\d+(?:\.\d*)?|\.\d+)"
_PLACE = r"(\S+)\s+(\S+)\s+"
LINES = {
    "stm": re.compile(rf"{_PLACE}(\S+)\s+{_SECONDS}\s+{_SECONDS}(?:\s+<[^<>]*>(?!\S))?(?:\s+(.*))?"),
    "ctm": re.compile(rf"{_PLACE}{_SECONDS}\s+{_SECONDS}\s+(\S+)(?:\s+(?:[-+.\deE]+|NA)(?:\s.*)?)?"),
    "trn": re.compile(r"(.*)\(\s*([^()\s]+)(?:\s+-?[\d.]+)?\s*\)"),  # Sphinx writes a score after the id
}
EXPECTED = {
    "stm": "FILE CHANNEL SPEAKER START END words, with times such as 1.5",
    "ctm": "FILE CHANNEL START DURATION word, with times such as 1.5",
    "trn": "words (ID)",
}


def nist_format(path: Path) -> str | None:
    """By name, as in Kaldi's `stm` and `test.ctm.filt`, or else by what every line looks like."""
    if named := [part for part in path.name.lower().split(".") if part in LINES]:
        return named[-1]
    lines = [line for _, line in _content(path)]
    for form, pattern in LINES.items():
        # "utt1 dial 5 5 5" has the shape of a CTM line, and "thanks (laughs)" that of a trn line.
        telling = r"\(\S*[\d_-][^()]*\)$" if form == "trn" else r"\s\d*\.\d+\s+\d*\.\d+(?!\S)"
        if all(map(pattern.fullmatch, lines)) and sum(bool(re.search(telling, x)) for x in lines) > len(lines) / 2:
            return form
    return None


def trn_rows(path: Path) -> list[Row]:
    def records() -> Iterator[Located]:
        for number, (text, label) in _fields(path, "trn"):
            speaker, *utterance = re.split("[-_]", label, maxsplit=1)
            known = unquote(speaker) if utterance and speaker != UNKNOWN_SPEAKER else None
            yield f"line {number}", {"id": unquote(label), "speaker": known, "text": text.strip()}

    return list(to_rows(records(), path, path.parent))


def stm_rows(path: Path) -> list[Row]:
    """One a segment. That of a stretch which is not to be scored has no text."""
    rows = []
    for number, (recording, channel, speaker, start, end, text) in _fields(path, "stm"):
        if float(end) < float(start):
            raise WlError(f"{path}, line {number}: end ({end}) is before start ({start})")
        row = _timed(recording, channel, float(start), float(end), None if text.upper() == IGNORED else text)
        rows.append(replace(row, id=f"{recording}-{channel}-{start}-{end}", speaker=speaker))
    return rows


def ctm_rows(path: Path) -> list[Row]:
    """One a word."""
    return [
        _timed(recording, channel, float(start), float(start) + float(duration), word)
        for _, (recording, channel, start, duration, word) in _fields(path, "ctm")
    ]


def _timed(recording: str, channel: str, start: float, end: float, text: str | None) -> Row:
    return Row(recording, start=start, end=end, text=text, extra={"recording": recording, "channel": channel})


def _fields(path: Path, form: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    for number, line in _content(path):
        if not (match := LINES[form].fullmatch(line)):
            cause = "alternatives are not read in CTM" if "<ALT" in line.upper() else f"expected {EXPECTED[form]}"
            raise WlError(f"{path}, line {number}: {cause}, not {line!r:.60}")
        yield number, match.groups("")


def _content(path: Path) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in numbered_lines(path) if not line.startswith(";;"))
