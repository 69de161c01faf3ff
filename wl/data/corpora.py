"""Running a corpus recipe, and writing its train, dev and test manifests."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from wl.data.jsonl import dump_row
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.storage.files import claimed, replacing

CORPORA = ("atis", "gigaspeech", "librispeech")
SPLITS = ("train", "dev", "test")
RECORD = "corpus.json"
NOTIFY_EVERY_ROWS = 50_000


def prepare(
    corpus: str,
    source: str | Path,
    output: Path,
    *,
    subset: Sequence[str] = (),
    category: Sequence[str] = (),
    paper_set: str | None = None,
    only: Sequence[Path] = (),
) -> dict[Path, int]:
    """Write `corpus`'s manifests into `output`, and return each one's number of rows."""
    if corpus not in CORPORA:
        raise WlError(f"no recipe for {corpus!r}; choose from {', '.join(CORPORA)}")
    recipe = import_module(f"wl.data_prep.{corpus}").split_rows
    choices = {"subset": list(subset), "category": list(category), "paper_set": paper_set, "only": list(map(str, only))}
    accepted = inspect.signature(recipe).parameters
    for name, value in choices.items():
        if value and name not in accepted:
            raise WlError(f"--{name.replace('_', '-')} does not apply to {corpus}")
    arguments = {"audio_folder": output / "audio", **choices}
    rows = recipe(str(source), **{name: value for name, value in arguments.items() if name in accepted})
    location = str(Path(source).resolve() if Path(source).exists() else source)
    with claimed(output, RECORD, {"corpus": corpus, "source": location, **choices}):
        try:
            return _write_splits(rows, output, source)
        except WlError:
            if not any(output.glob("*.jsonl")) and not (output / "audio").exists():
                (output / RECORD).unlink()  # nothing was made, so the corrected command may use this folder
            raise


def _write_splits(rows: Iterable[tuple[str, Row]], output: Path, source: str | Path) -> dict[Path, int]:
    paths = {split: output / f"{split}.jsonl" for split in SPLITS}
    counts = dict.fromkeys(paths.values(), 0)
    with ExitStack() as stack:
        files = {}
        for number, (split, row) in enumerate(rows, 1):
            if split not in files:
                partial = stack.enter_context(replacing(paths[split]))
                files[split] = stack.enter_context(partial.open("w", encoding="utf-8", newline="\n"))
            files[split].write(dump_row(row, output))
            counts[paths[split]] += 1
            if number % NOTIFY_EVERY_ROWS == 0:
                notify(f"{number:,} rows so far")
    if not files:
        raise WlError(f"{source}: no utterances match")
    for split in SPLITS:
        if split not in files:
            notify(f"{source} gives no {split} rows, so {paths[split].name} was not written")
    return {path: count for path, count in counts.items() if count}
