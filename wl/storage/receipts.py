"""Files of rows that a rerun brings up to date, and that their user may have edited in the meantime."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from wl.data.jsonl import dump_row, write_rows
from wl.data.lines import iter_lines
from wl.schema.rows import Row
from wl.storage.chunks import digest
from wl.storage.files import read_record, write_record


class ReceiptedRows(NamedTuple):
    path: Path
    receipt: Path  # holds a digest of the rows as wl last wrote them

    @property
    def holds_rows(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def found(self) -> str:
        """The digest of the file as it is."""
        return digest(iter_lines(self.path))

    def written(self) -> str | None:
        return read_record(self.receipt)["rows"] if self.receipt.exists() else None

    def digest_of(self, rows: Iterable[Row]) -> str:
        return digest(dump_row(row, self.path.parent) for row in rows)

    def write(self, rows: Callable[[], Iterable[Row]]) -> None:
        """The file goes first and comes last, so that a crash never leaves it looking edited."""
        self.path.unlink(missing_ok=True)
        write_record(self.receipt, {"rows": self.digest_of(rows())})
        write_rows(self.path, rows())
