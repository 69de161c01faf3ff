"""ATIS2 and ATIS3 as the LDC ships them (LDC93S5, LDC94S19, LDC95S26).

A file is named for its speaker (3 characters), query (2), session, speaking mode and microphone: e000e1ss.wav.
Audio and transcripts lie on different discs, so they are joined by name.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from wl.data.folders import visible_files
from wl.data.lines import iter_lines
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.rows import Row

from .splits import hold_out

FILE_NAME = re.compile(r"\b([0-9a-z]{6}[srcv])[scx]\b")  # the group names the utterance, whatever the microphone
TEST_FOLDERS = {"nov93", "dec94"}
DEV_SHARE = 0.1

NOT_WORDS = re.compile(
    r"""
    \[[^\]]*\]          # noises and filled pauses: [door_slam>], [uh]
    | \([^)]*\)         # the unspoken part of a word: fli(ghts)-
    | [<>*!:~,?"]       # marks around words that were spoken: <restarted>, *mispronounced*, !stressed, lo:ng
    """,
    re.VERBOSE,
)


def split_rows(source: str, only: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """The two ATIS3 benchmark sets are the test split; a tenth of the rest, by speaker, is dev."""
    root = Path(source).absolute()
    files = [path for path in visible_files(root, {".wav", ".sph", ".sro", ".lsn"}) if _utterance(path)]
    # Later entries replace earlier ones, so each list is sorted with the best last.
    recordings = [path for path in files if path.suffix.lower() in (".wav", ".sph")]
    audio = {_utterance(path): path for path in sorted(recordings, key=lambda path: path.stem.lower().endswith("s"))}
    transcripts = {_utterance(path): path for path in sorted(set(files) - set(recordings), key=_authority)}
    if not audio or not transcripts:
        missing = "transcripts (.sro or .lsn)" if audio else "recordings (named like e000e1ss.wav)"
        raise WlError(f"{source}: no ATIS {missing}; give the folder that holds all the discs")

    wanted = {name for path in only for line in iter_lines(Path(path)) for name in FILE_NAME.findall(line.lower())}
    names = sorted(audio.keys() & wanted if only else audio)
    test: list[tuple[str, Row]] = []
    others: list[Row] = []
    for name in names:
        if name in transcripts and (text := clean(" ".join(iter_lines(transcripts[name])))):
            row = Row(id=audio[name].stem.lower(), audio=audio[name], speaker=name[:3], text=text)
            if TEST_FOLDERS & _folders(audio[name]):
                test.append(("test", row))
            else:
                others.append(row)
    if dropped := len(names) - len(test) - len(others):
        notify(f"left out {dropped:,} recordings with no transcript, or none with words in it")
    return chain(hold_out(others, {"dev": DEV_SHARE * len(others)}), test)


def clean(transcript: str) -> str:
    """Keep the whole words that were spoken, in lower case."""
    words = NOT_WORDS.sub("", transcript.lower()).replace(".", " ").split()
    whole = [word for word in words if not word.startswith("-") and not word.endswith("-")]
    return " ".join(whole)


def _utterance(path: Path) -> str:
    match = FILE_NAME.fullmatch(path.stem.lower())
    return match[1] if match else ""


def _folders(path: Path) -> set[str]:
    return {part.lower() for part in path.parent.parts}


def _authority(path: Path) -> tuple[bool, bool, bool, Path]:
    """Test transcripts come in up to three revisions. Only .sro files exist for every release."""
    return "final" in _folders(path), "prelim" in _folders(path), path.suffix.lower() == ".sro", path
