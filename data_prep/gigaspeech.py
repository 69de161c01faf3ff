"""GigaSpeech, from the official GigaSpeech.json and its long Opus files, or from the hub's dataset of cut clips."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from wl.data import hub_datasets
from wl.data.json_records import array_records
from wl.schema.errors import WlError
from wl.schema.rows import Row

from .splits import hold_out

SUBSETS = ("xs", "s", "m", "l", "xl")
# Some categories exist twice, once with doubled spaces. Each of the paper's sets is one spelling within subset S.
PAPER_SETS = {
    "entertainment": "Entertainment",
    "people-and-blogs": "People  and  Blogs",
    "science-small": "Science  and  Technology",
    "science-medium": "Science and Technology",
}
TEST_ROWS, DEV_ROWS = 1000, 500
MAX_RECORDING_BYTES = 64 * 1024 * 1024  # one entry of GigaSpeech.json lists all the segments of hours of audio

PUNCTUATION = {"<COMMA>": ",", "<PERIOD>": ".", "<QUESTIONMARK>": "?", "<EXCLAMATIONPOINT>": "!"}
GARBAGE = {"<SIL>", "<NOISE>", "<MUSIC>", "<OTHER>"}

Filter = Callable[[str], bool]


def split_rows(
    source: str, audio_folder: Path, subset: Sequence[str], category: Sequence[str], paper_set: str | None
) -> Iterator[tuple[str, Row]]:
    """The whole corpus keeps its official dev and test. A category gets its own, from whole training recordings."""
    size = subset[0].lower() if subset else "s"
    if len(subset) > 1 or size not in SUBSETS:
        raise WlError(f"--subset takes one of {', '.join(SUBSETS)}; each holds the smaller ones")
    if paper_set and (paper_set not in PAPER_SETS or subset or category):
        raise WlError(f"--paper-set takes one of {', '.join(PAPER_SETS)}, with no --subset or --category")
    categories = set(map(_folded, category))
    official = not (paper_set or categories)
    seen = set()

    def wanted(label: str) -> bool:
        seen.add(" ".join(label.split()))
        return label == PAPER_SETS[paper_set] if paper_set else official or _folded(label) in categories

    def with_own_splits(rows: Iterator[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
        chosen = [row for _, row in rows]
        if categories - set(map(_folded, seen)) or not chosen:
            asked = paper_set or ", ".join(category)
            raise WlError(f"{source}: subset {size} lacks some of {asked}; it has {', '.join(sorted(seen))}")
        sizes = {"test": min(TEST_ROWS, 0.2 * len(chosen)), "dev": min(DEV_ROWS, 0.1 * len(chosen))}
        yield from hold_out(chosen, sizes)

    splits = ("test", "dev", "train") if official else ("train",)
    path = Path(source).absolute()
    metadata = path / "GigaSpeech.json" if path.is_dir() else path
    if metadata.is_file():
        rows = _from_metadata(metadata, size, splits, wanted)
    elif path.is_dir() or hub_datasets.HUB_ID.fullmatch(source):
        rows = _from_hub(source, size, splits, wanted, audio_folder)
    else:
        raise WlError(f"{source}: no such file or folder")
    return rows if official else with_own_splits(rows)


def clean(text: str) -> str:
    """Turn tags into punctuation. A segment with no words gives an empty string."""
    words = [PUNCTUATION.get(word, f" {word}") for word in text.split() if word not in GARBAGE]
    return re.sub(r"^[ ,.?!]+", "", "".join(words))


def _from_metadata(path: Path, size: str, splits: Sequence[str], wanted: Filter) -> Iterator[tuple[str, Row]]:
    tags = {"test": "{TEST}", "dev": "{DEV}", "train": f"{{{size.upper()}}}"}
    for place, recording in array_records(path, "audios.item", MAX_RECORDING_BYTES):
        try:
            segments = recording.get("segments") or ()
            # A recording goes to one split alone, evaluation first.
            split = next((name for name, tag in tags.items() if any(tag in s["subsets"] for s in segments)), "")
            label = recording.get("category") or "N/A"
            if split not in splits or not wanted(label):
                continue
            audio = path.parent / recording["path"]
            if not audio.is_file():
                raise WlError(f"{path}, {place}: {audio} is missing; download the subset's audio")
            for segment in segments:
                if tags[split] in segment["subsets"] and (text := clean(segment["text_tn"])):
                    times = float(segment["begin_time"]), float(segment["end_time"])
                    yield split, _row(segment["sid"], audio, text, audio.stem, label, *times)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise WlError(f"{path}, {place}: not a GigaSpeech recording ({error!r})") from error


def _from_hub(
    source: str, size: str, splits: Sequence[str], wanted: Filter, audio_folder: Path
) -> Iterator[tuple[str, Row]]:
    name, _, revision = (source, "", "") if Path(source).is_dir() else source.partition("@")
    split_of: dict[str, str] = {}
    for split in splits:
        dataset = hub_datasets.open_dataset(name, size, "validation" if split == "dev" else split, revision or None)
        if missing := {"segment_id", "text", "audio", "audio_id", "category"} - set(dataset.features or ()):
            raise WlError(f"{source}: not GigaSpeech, as it has no {', '.join(sorted(missing))}")
        for record in hub_datasets.streamed(dataset, name):
            label, recording = _label(record["category"], dataset.features["category"]), record["audio_id"]
            if wanted(label) and (text := clean(record["text"])) and split_of.setdefault(recording, split) == split:
                audio = Path(hub_datasets.unpack(record, audio_folder)["audio"])
                yield split, _row(record["segment_id"], audio, text, recording, label)


def _row(
    name: str, audio: Path, text: str, recording: str, label: str, start: float | None = None, end: float | None = None
) -> Row:
    """GigaSpeech names no speakers. The recording stands in, so that splits and intervals treat it as one unit."""
    return Row(name, audio, start, end, speaker=recording, text=text, extra={"category": " ".join(label.split())})


def _label(category: int | str, feature: Any) -> str:
    return category if isinstance(category, str) else str(feature.int2str(category))


def _folded(label: str) -> str:
    return " ".join(label.casefold().split())
