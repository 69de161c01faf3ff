"""Long jobs over rows, saved a chunk at a time so that a rerun continues and ranks can share them.

Chunks are the same whatever the number of ranks, and so are the batches and the results.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from wl.data.jsonl import write_rows
from wl.data.readers import iter_rows
from wl.runtime import ranks
from wl.runtime.progress import Advance, progress
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.storage.files import claimed

CHUNK_ROWS = 256

Chunk = tuple[Path, Sequence[Row]]  # where its results go, and its input


def digest(items: Iterable[object]) -> str:
    """Changes when the items do, but not when rows' audio is moved."""
    state = hashlib.sha256()
    for item in items:
        movable = replace(item, audio=Path(item.audio.name)) if isinstance(item, Row) and item.audio else item
        state.update(repr(movable).encode())
    return state.hexdigest()[:16]


@contextmanager
def claimed_by_all(folder: Path, record_name: str, settings: Mapping[str, Any], **options: Any) -> Iterator[None]:
    """`files.claimed` for a job of several ranks: the first holds the lock, and all hear its answer."""
    with ExitStack() as stack:
        refusal = None
        try:
            if ranks.rank() == 0:
                stack.enter_context(claimed(folder, record_name, settings, **options))
        except WlError as error:
            refusal = str(error)
        if refusal := ranks.gather(refusal)[0]:
            raise WlError(refusal)
        yield
        ranks.gather(None)


def split_into_chunks(rows: Sequence[Row], folder: Path) -> list[Chunk]:
    starts = range(0, len(rows), CHUNK_ROWS)
    return [(folder / f"{number:06}.jsonl", rows[start : start + CHUNK_ROWS]) for number, start in enumerate(starts)]


def unsaved_chunks(
    rows: Sequence[Row], folder: Path, unsaved: Mapping[str, object], size: int | None = None
) -> list[Chunk]:
    """For a job whose input may change: the rows whose ids are in `unsaved`, which says what decides each result.

    A chunk is named after that, so it never takes the place of one that holds other work.
    """
    size = size or CHUNK_ROWS
    groups = ([row for row in rows[start : start + size] if row.id in unsaved] for start in range(0, len(rows), size))
    return [
        (folder / f"{digest((row.id, unsaved[row.id]) for row in group)}.jsonl", group) for group in groups if group
    ]


def chunk_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.jsonl"))


def work_through(
    chunks: Sequence[Chunk], work: Callable[[Sequence[Chunk], Advance], Iterator[Sequence[Row]]], label: str, unit: str
) -> None:
    """Save what `work` yields for each of this rank's share of `chunks`, then wait for the other ranks."""
    ranks.gather(None)  # nobody writes until all have decided which chunks are left
    share = chunks[ranks.rank() :: ranks.world_size()]
    if share:
        with progress(label, sum(len(rows) for _, rows in share), unit) as advance:
            for (path, _), result in zip(share, work(share, advance), strict=True):
                write_rows(path, result)
    ranks.gather(None)


def saved_rows(chunks: Sequence[Chunk]) -> Iterator[Row]:
    return rows_in(path for path, _ in chunks)


def rows_in(paths: Iterable[Path]) -> Iterator[Row]:
    for path in paths:
        if path.stat().st_size:
            yield from iter_rows(path)
