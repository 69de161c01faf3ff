"""The records of a Parquet or hub dataset, with embedded audio written out as files."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wl.data.folders import AUDIO_SUFFIXES, visible_files
from wl.data.records import Located, Record, field_keys
from wl.runtime.hub import cap_hub_timeout
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.storage.files import replacing

HUB_ID = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(?::(?P<config>[\w.-]+))?(?:@(?P<revision>[\w./-]+))?")
SPLIT_IN_PATH = re.compile(r"(?<![a-z])(train|validation|valid|dev|test)(?![a-z])")
BATCH_ROWS = 64


def parquet_files(source: Path, split: str | None) -> list[Path]:
    """The files of one split, which is known by its name in their paths."""
    if not source.is_dir():
        return [source]
    names = {path: path.relative_to(source).as_posix() for path in visible_files(source, {".parquet"})}
    splits = sorted({found for name in names.values() for found in SPLIT_IN_PATH.findall(name)})
    if split is None:
        if len(splits) > 1:
            raise WlError(f"{source} holds several splits ({', '.join(splits)}); choose one with --split")
        return list(names)
    files = [path for path, name in names.items() if re.search(rf"(?<![a-z]){re.escape(split)}(?![a-z])", name)]
    if not files:
        raise WlError(f"{source} has no split {split!r} (found: {', '.join(splits) or 'none'})")
    return files


def parquet_records(files: Iterable[Path]) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    for path in files:
        try:
            with path.open("rb") as file:
                for batch in ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(BATCH_ROWS):
                    yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise WlError(f"{path}: not a readable Parquet file ({_first_line(error)})") from error


def open_dataset(name: str, config: str | None, split: str | None, revision: str | None = None) -> Any:
    """Stream one split with its audio left encoded, since `datasets` needs torchcodec to decode it."""
    import datasets

    cap_hub_timeout()
    with _explained(name):
        splits = datasets.load_dataset(name, config, revision=revision, streaming=True)
    if split not in splits and (split is not None or len(splits) > 1):
        raise WlError(f"{name}: choose one of its splits with --split: {', '.join(splits)}")
    dataset = splits[split or next(iter(splits))]
    for column, feature in (dataset.features or {}).items():
        if isinstance(feature, datasets.Audio):
            dataset = dataset.cast_column(column, datasets.Audio(decode=False))
    return dataset


def hub_records(source: re.Match[str], split: str | None) -> Iterator[Record]:
    return streamed(open_dataset(source["name"], source["config"], split, source["revision"]), source["name"])


def streamed(dataset: Any, name: str) -> Iterator[Record]:
    """A repository of loose audio files names each clip rather than embedding it, so fetch those."""
    from huggingface_hub import HfFileSystem

    own_files = f"hf://datasets/{name}@", f"hf://datasets/{name}/"
    with _explained(name):
        for record in dataset:
            for audio in record.values():
                if isinstance(audio, dict) and not audio.get("bytes") and str(audio.get("path")).startswith(own_files):
                    audio["bytes"] = HfFileSystem().read_bytes(audio["path"])
            yield record


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client, its HTTP library and Arrow share no base class
        cause = "not readable as a dataset" if Path(name).exists() else "no such file, and not readable from the hub"
        raise WlError(f"{name}: {cause} ({_first_line(error)})") from error


def unpacked(records: Iterable[Record], audio_folder: Path) -> Iterator[Located]:
    """A user cannot edit a published dataset, so ids that repeat in one are numbered rather than refused."""
    uses: Counter[str] = Counter()
    for number, packed in enumerate(records, 1):
        record = unpack(packed, audio_folder)
        key = field_keys(tuple(record)).get("id")
        if key and record[key] is not None:
            name = str(record[key])
            uses[name] += 1
            record[key] = name if uses[name] == 1 else f"{name}#{uses[name]}"
        elif any(map(_is_embedded, packed.values())) and record["audio"]:
            record["id"] = f"{number}-{Path(record['audio']).stem}"
        yield f"row {number}", record
    if repeats := uses.total() - len(uses):
        notify(f"{repeats:,} rows repeat an earlier id, such as {uses.most_common(1)[0][0]!r}; added #2, #3 and so on")


def unpack(record: Record, audio_folder: Path) -> Record:
    """Swap a record's embedded audio for the path of a file, and put its other values as JSON would hold them."""
    keys = field_keys(tuple(record))
    embedded = [key for key, value in record.items() if _is_embedded(value)]
    if embedded:
        audio = record["audio" if "audio" in embedded else embedded[0]]
        content, name = (audio, None) if isinstance(audio, bytes) else (audio["bytes"], audio.get("path"))
        record = {key: value for key, value in record.items() if key not in embedded}
        record["audio"] = str(_store(content, name or "", audio_folder)) if content else name
        if content:  # the clip is cut already: any times are those of the recording it came from
            for field in ("start", "end", "offset"):
                if field in keys:
                    record[f"input_{field}"] = record.pop(keys[field])
    return dict(json.loads(json.dumps(record, default=str), parse_constant=lambda _: None))


def _is_embedded(value: Any) -> bool:
    return isinstance(value, bytes) or (isinstance(value, dict) and "bytes" in value)


def _store(content: bytes, name: str, audio_folder: Path) -> Path:
    """The name is the content's hash after a few safe letters, so a rerun reuses the file and none is overwritten."""
    stem, suffix = re.sub(r"[^A-Za-z0-9_-]", "_", Path(name).stem)[:60], Path(name).suffix.lower()
    digest = hashlib.sha256(content).hexdigest()[:16]
    path = audio_folder.absolute() / f"{stem or 'clip'}-{digest}{suffix if suffix in AUDIO_SUFFIXES else '.audio'}"
    if not path.exists():
        with replacing(path) as partial:
            partial.write_bytes(content)
    return path


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
