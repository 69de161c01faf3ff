"""What a piped command in wav.scp would play, read from its words. No command is ever run."""

import getopt
import re
import shlex
from pathlib import PurePosixPath

from wl.data.records import Record

SHELL_SYNTAX = re.compile(r"[|;&<>$`]")  # a second command could change the audio in any way


def read_command(line: str) -> Record:
    """The `audio`, and any `channel`, `start` and `end`, of a `flac … |` or `sph2pipe … |` line.

    Any option that is not known to leave the audio as it is raises `ValueError`.
    """
    command = line.removesuffix("|")
    if SHELL_SYNTAX.search(re.sub(r"'[^']*'", "", command)):
        raise ValueError("it needs a shell")
    program, *arguments = shlex.split(command) or [""]
    match PurePosixPath(program).name:
        case "flac":
            return _parsed(arguments, "cdsf", ["stdout", "decode", "silent", "totally-silent", "force"])[0]
        case "sph2pipe":
            return _sph2pipe(arguments)
    raise ValueError("only flac and sph2pipe are known")


def _sph2pipe(arguments: list[str]) -> Record:
    record, options = _parsed(arguments, "pauf:c:t:", [])
    if (channel := options.get("-c")) is not None:
        if channel not in ("1", "2"):
            raise ValueError(f"-c must be 1 or 2, not {channel!r}")
        record["channel"] = int(channel) - 1
    start, _, end = options.get("-t", "").partition(":")
    return record | {field: time for field, time in (("start", start), ("end", end)) if time}


def _parsed(arguments: list[str], letters: str, words: list[str]) -> tuple[Record, dict[str, str]]:
    try:
        options, files = getopt.gnu_getopt(arguments, letters, words)
    except getopt.GetoptError as error:
        raise ValueError(error.msg) from None
    if len(files) != 1:
        raise ValueError(f"it names {len(files)} files")
    return {"audio": files[0]}, dict(options)
