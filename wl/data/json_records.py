"""The records of a JSON Lines file or of one JSON array, a few at a time."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

import ijson
from pydantic_core import from_json

from wl.data.lines import numbered_lines
from wl.data.records import Located
from wl.schema.errors import WlError
from wl.schema.limits import MAX_LINE_BYTES

BLOCK_BYTES = 64 * 1024


def line_records(path: Path) -> Iterator[Located]:
    for number, line in numbered_lines(path):
        try:
            record = from_json(line, cache_strings="keys")
        except ValueError as error:
            cause = str(error).replace("line 1 ", "")
            raise WlError(f"{path}, line {number}: not one whole JSON object ({cause})") from None
        yield f"line {number}", record


def array_records(path: Path, prefix: str = "item", max_bytes: int = MAX_LINE_BYTES) -> Iterator[Located]:
    """Stream the array at ijson's `prefix`, refusing an item of more than `max_bytes`."""
    number = 0
    with path.open("rb") as file:
        if file.peek().startswith(BOM_UTF8):
            file.read(len(BOM_UTF8))
        metered = _Metered(file, max_bytes)
        try:
            for number, record in enumerate(ijson.items(metered, prefix, use_float=True, buf_size=BLOCK_BYTES), 1):
                metered.used = 0
                yield f"row {number}", record
        except (ijson.JSONError, UnicodeError) as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise WlError(f"{path}, row {number + 1}: not valid JSON ({cause.splitlines()[0]})") from None
        except OverflowError:
            raise WlError(f"{path}, row {number + 1}: longer than the limit of {max_bytes:,} bytes") from None


class _Metered:
    """A file that stops the parser before one endless item fills the memory."""

    def __init__(self, file: BufferedReader, allowance: int) -> None:
        self.file, self.allowance, self.used = file, allowance, 0

    def read(self, size: int) -> bytes:
        if self.used > self.allowance:
            raise OverflowError
        self.used += size
        return self.file.read(size)
