"""Writing to disk so that a crash, a full disk or a second job loses nothing."""

import json
import os
import reprlib
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wl.schema.errors import WlError
from wl.schema.settings import merged
from wl.storage.migrations import MIGRATIONS

FORMAT_VERSION = 3
LOCK_NAME = ".lock"
PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    partial.unlink(missing_ok=True)  # a leftover could be a link that points elsewhere
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write a JSON object stamped with the format version."""
    write_text(path, json.dumps({"format": FORMAT_VERSION, **record}, indent=2, ensure_ascii=False) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    """Read what `write_record` wrote, in the present format. A newer one is refused."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        version = int(record.pop("format"))
        for older in range(version, FORMAT_VERSION):
            if migrate := MIGRATIONS[older].get(path.name):
                migrate(record)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WlError(f"{path}: damaged, or not written by wl ({error})") from error
    if version > FORMAT_VERSION:
        raise WlError(f"{path}: format {version} is newer than this wl reads ({FORMAT_VERSION}); upgrade wl")
    return record


@contextmanager
def claimed(
    folder: Path,
    record_name: str,
    settings: Mapping[str, Any],
    refusal: str | None = None,
    restart: bool = False,
    free: Collection[str] = (),
    defaults: Mapping[str, Any] | None = None,
) -> Iterator[None]:
    """Own `folder` for one job: no second job may enter, and it may only continue work begun with `settings`.

    `restart` discards other work instead, and is for folders that hold nothing but our scratch files. `free`
    names the dotted keys that may change. `defaults` stand in for settings that did not exist when the work was begun.
    """
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / record_name
    if not record.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise WlError(f"{folder} holds other files; choose a new or empty folder")
    lock = FileLock(folder / LOCK_NAME, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise WlError(f"another job is writing to {folder}") from None
    try:
        changes = (
            _changes(merged(defaults or {}, read_record(record)), json.loads(json.dumps(settings)), free)
            if record.exists()
            else []
        )
        if changes and restart:
            for scratch in filter(Path.is_dir, folder.iterdir()):
                shutil.rmtree(scratch)
        if restart or not record.exists():
            write_record(record, settings)
        elif changes:
            reason = refusal or f"{folder} was made with other settings or input; use a new folder"
            raise WlError(f"{reason} ({'; '.join(changes)})")
        yield
    finally:
        lock.release()


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], free: Collection[str], prefix: str = "") -> list[str]:
    changes = []
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            changes += _changes(old[key], value, free, f"{prefix}{key}.")
        elif old.get(key) != value and prefix + key not in free:
            was, now = (reprlib.repr(each) if isinstance(each, list) else each for each in (old.get(key), value))
            changes.append(f"{prefix}{key} was {was}, is now {now}")
    return changes
