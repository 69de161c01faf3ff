"""The lines of a text file, within the size limit."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from wl.schema.errors import WlError
from wl.schema.limits import MAX_LINE_BYTES


def iter_lines(path: Path) -> Iterator[str]:
    """Yield every line with its ending, which is always a plain newline."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), ""), 1):
                if (len(line) if line.isascii() else len(line.encode())) > MAX_LINE_BYTES:
                    raise WlError(f"{path}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes")
                if "\0" in line:
                    raise WlError(f"{path}, line {number}: holds a NUL byte, so it is not text; save it as UTF-8")
                yield line
    except UnicodeError:
        raise WlError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise WlError(f"{path}: {error.strerror}") from error


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, stripped, each with its number in the file."""
    for number, line in enumerate(iter_lines(path), 1):
        if stripped := line.strip():
            yield number, stripped
