"""Writing rows as a CSV or TSV file, which a spreadsheet shows and wl reads back."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wl.data.jsonl import to_record, write_rows
from wl.data.tables import SUFFIX_SEPARATORS, inert
from wl.schema.rows import Row
from wl.storage.files import replacing

FIRST_COLUMNS = ("id", "audio", "start", "end", "speaker", "text", "first_pass", "corrected", "source", "confidence")


@contextmanager
def table_writer(path: Path, separator: str = ",") -> Iterator[Callable[[Iterable[object]], None]]:
    """Yield a function that writes one line of cells, none of which a spreadsheet will run."""
    # Without the byte order mark, Excel does not read UTF-8.
    with replacing(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)

        def write_line(cells: Iterable[object]) -> None:
            writer.writerow(_cell(value, one_line=separator == "\t") for value in cells)

        yield write_line


def write_table(path: Path, rows: Callable[[], Iterable[Row]]) -> None:
    """`rows` is called twice, since the header must name every key that any row has."""

    def records() -> Iterator[dict[str, Any]]:
        return (to_record(row, path.parent, first_pass=row.first_pass if row.hypotheses else None) for row in rows())

    keys = dict.fromkeys(key for record in records() for key in record)
    columns = [key for key in dict.fromkeys(FIRST_COLUMNS) | keys if key in keys]
    with table_writer(path, SUFFIX_SEPARATORS[path.suffix.lower()]) as write_line:
        write_line(columns)
        for record in records():
            write_line(map(record.get, columns))


def write_by_suffix(path: Path, rows: Callable[[], Iterable[Row]]) -> None:
    """As a table if the name asks for one, and otherwise as JSON Lines."""
    if path.suffix.lower() in SUFFIX_SEPARATORS:
        write_table(path, rows)
    else:
        write_rows(path, rows())


def _cell(value: object, one_line: bool) -> object:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    return inert(" ".join(value.splitlines()) if one_line else value)
