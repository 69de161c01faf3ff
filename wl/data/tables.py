"""The records of a CSV or TSV file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pydantic_core import from_json

from wl.data.lines import iter_lines
from wl.data.records import TIME_FIELDS, Located, Record, field_keys
from wl.schema.errors import WlError
from wl.schema.limits import MAX_LINE_BYTES

SEPARATORS = ",\t;|"
SUFFIX_SEPARATORS = {".csv": ",", ".tsv": "\t"}
HEADER_WITHIN_LINES = 20
MAX_HEADER_CHARACTERS = 100_000
RANKED_COLUMN = re.compile(r"hyp(?:othesis)?[ _-]?(\d{1,4})", re.IGNORECASE)
DECIMAL_COMMA = re.compile(r"\d+,\d+")
FORMULA = re.compile(r"'*(?:\s*[-=+@]|[\t\r])")  # with any apostrophes, so that adding one can always be undone
JSON_COLUMNS = ("confidence", "parts", "encoder_hypotheses", "reference_removed")  # of `wl correct`'s own tables


def inert(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def table_records(path: Path, text_suffices: bool = False) -> Iterator[Located]:
    """`text_suffices` for a table of plain transcripts, which names no audio or hypotheses."""
    header_line, separator, columns = _find_header(path, text_suffices)
    if not _known_columns(columns, text_suffices):
        wanted = "a `text`" if text_suffices else "an `audio`"
        raise WlError(f"{path}: not JSON rows, nor a table with a header that names {wanted} or `hypotheses` column")
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise WlError(f"{path}, line {header_line}: two columns are named {repeated[0]!r}")
    keys = field_keys(tuple(columns))
    ranks = {name: int(match[1]) for name in columns if (match := RANKED_COLUMN.fullmatch(name))}
    ranked = sorted(ranks, key=ranks.__getitem__)
    times = [keys[field] for field in TIME_FIELDS if field in keys]
    content = [keys[field] for field in ("audio", "text", "hypotheses", "corrected") if field in keys] + ranked
    common_voice = {"client_id", "path", "sentence"} <= {name.lower() for name in columns}
    in_clips = common_voice and (path.parent / "clips").is_dir()

    for number, cells in _split_rows(path, header_line, separator, common_voice):
        if not any(cells) or cells == columns:  # joined files repeat their header
            continue
        try:
            record = _name_cells(cells, columns, separator)
            if not any(map(record.get, content)) and ("audio" in keys or len(cells) < len(columns)):
                raise ValueError("no audio or text; remove totals and notes from the table")
            _gather_hypotheses(record, keys.get("hypotheses"), ranked)
            if "corrected" in keys:
                _parse_own_columns(record)
        except ValueError as error:
            raise WlError(f"{path}, line {number}: {error}") from None
        for key in times:
            if separator != "," and DECIMAL_COMMA.fullmatch(record.get(key, "")):
                record[key] = record[key].replace(",", ".")
        if in_clips and (name := record.get(keys["audio"])) and "/" not in name:
            record[keys["audio"]] = f"clips/{name}"
        yield f"line {number}", record


def has_header(path: Path) -> bool:
    """Outside a .tsv file, one name such as "Transcript" is more likely a title or a sentence."""
    return _known_columns(_find_header(path, True)[2], True) > (path.suffix.lower() != ".tsv")


def _find_header(path: Path, text_suffices: bool) -> tuple[int, str, list[str]]:
    """The header is the line, and the separator, that name the most fields; titles above it are passed over."""
    csv.field_size_limit(MAX_LINE_BYTES)
    candidates = [
        (number, separator, _stripped(_split(line, separator)))
        for number, line in enumerate(islice(iter_lines(path), HEADER_WITHIN_LINES), 1)
        if len(line) < MAX_HEADER_CHARACTERS
        for separator in SEPARATORS
    ]
    return max(candidates, key=lambda candidate: _known_columns(candidate[2], text_suffices), default=(0, "", []))


def _known_columns(columns: list[str], text_suffices: bool) -> int:
    fields = field_keys(tuple(columns)).keys()
    ranked = sum(bool(RANKED_COLUMN.fullmatch(name)) for name in columns)
    has_content = ranked or fields & {"audio", "hypotheses", "corrected"} or (text_suffices and "text" in fields)
    return len(fields) + ranked if has_content else 0


def _split_rows(path: Path, header_line: int, separator: str, common_voice: bool) -> Iterator[tuple[int, list[str]]]:
    lines = islice(iter_lines(path), header_line, None)
    if separator == "\t":  # most programs write TSV unquoted, so an open quotation mark must not swallow later rows
        for number, line in enumerate(lines, header_line + 1):
            # Common Voice's quotation marks belong to the sentence, unless a spreadsheet has since escaped them.
            literal = common_voice and '""' not in line and not line.startswith('"')
            yield number, _stripped(line.split(separator) if literal else _split(line, separator))
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = header_line + 1
    try:
        for cells in reader:
            yield number, _stripped(cells)
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise WlError(f"{path}, line {number}: a quoted cell is not closed properly ({error})") from None


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return line.split(separator)


def _stripped(cells: Iterable[str]) -> list[str]:
    """Without the apostrophe that `inert` adds, too."""
    stripped = (cell.strip() for cell in cells)
    return [cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell for cell in stripped]


def _name_cells(cells: list[str], columns: list[str], separator: str) -> Record:
    if any(cells[len(columns) :]):
        raise ValueError(f"{len(cells)} cells under {len(columns)} columns; quote any text that holds {separator!r}")
    if len(cells) < len(columns) and any(cell.count('"') % 2 for cell in cells):
        raise ValueError("a quoted cell runs over several lines; keep each row of a TSV file on one")
    return {name: cell for name, cell in zip(columns, cells, strict=False) if name}


def _parse_own_columns(record: Record) -> None:
    for key in record.keys() & JSON_COLUMNS:
        if not record[key]:
            del record[key]
            continue
        with suppress(ValueError):  # then it is the user's own column
            record[key] = from_json(record[key])


def _gather_hypotheses(record: Record, key: str | None, ranked: list[str]) -> None:
    """A list is spread over numbered columns, or stands in one cell as JSON."""
    if key is None and ranked:
        first, *others = (record.pop(name, "") for name in ranked)
        record["hypotheses"] = [first, *filter(None, others)]
    elif key is not None and re.match(r"""\[\s*["'{\]]""", record.get(key, "")):
        try:
            record[key] = from_json(record[key])
        except ValueError as error:
            raise ValueError(f"{key} is not a JSON list with double quotes ({error})") from None
