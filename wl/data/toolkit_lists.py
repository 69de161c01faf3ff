"""The n-best output of Kaldi and ESPnet, as records."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean

from rapidfuzz.distance import Indel

from wl.data.folders import read_keyed
from wl.data.lines import numbered_lines
from wl.data.records import Located, Record
from wl.schema.errors import WlError

KALDI_WORDS = "words_text"
REFERENCES = "reference"  # not `text`, which in ESPnet's folder is the recogniser's own best
KALDI_KEY = re.compile(r"(\S+)-([1-9]\d{0,5})")
ESPNET_RANK = re.compile(r"(\d+)best_recog")
ESPNET_TENSOR = re.compile(r"tensor\(([^,()]+).*\)")
JOB_FOLDERS = ("", "output.*/", "logdir/output.*/", "archives.*/")
LEAST_LIKENESS = 0.4  # the share of their words that a list's first two entries have in common, on average

Entry = tuple[str, str, int, Record]  # its place, the utterance, the rank from 1, and the hypothesis


def list_files(folder: Path) -> list[Path]:
    """Every job's files, if a toolkit wrote n-best lists into this folder."""
    for name in (KALDI_WORDS, "[0-9]*best_recog/text"):
        for jobs in JOB_FOLDERS:
            if paths := sorted(folder.glob(jobs + name)):
                return paths
    return []


def folder_records(folder: Path) -> Iterator[Located]:
    entries = (
        entry
        for path in list_files(folder)
        for entry in (_kaldi_entries if path.name == KALDI_WORDS else _espnet_entries)(path)
    )
    references = read_keyed(folder / REFERENCES) if (folder / REFERENCES).exists() else {}
    for place, record in _lists(entries):
        yield place, record | ({"text": references[record["id"]][1]} if record["id"] in references else {})


def opens_as_kaldi_lists(path: Path) -> bool:
    """`lattice-to-nbest` numbers its keys utt-1, utt-2 and so on. A title such as "batch-1" has no second."""
    keys = [line.split(maxsplit=1)[0] for _, line in islice(numbered_lines(path), 2)]
    return bool(keys) and all(map(KALDI_KEY.fullmatch, keys))


def kaldi_list_records(path: Path) -> list[Located]:
    return _lists(_kaldi_entries(path))


def vetted_kaldi_list_records(path: Path) -> list[Located]:
    """Keys such as anna-1 and anna-2 could also number one speaker's sentences, but those are not alike."""
    records = kaldi_list_records(path)
    leaders = [[entry["text"].split() for entry in record["hypotheses"][:2]] for _, record in records]
    likenesses = [Indel.normalized_similarity(*pair) for pair in leaders if len(pair) == 2]
    if path.name != KALDI_WORDS and likenesses and fmean(likenesses) < LEAST_LIKENESS:
        raise WlError(
            f"{path}: its ids end in -1, -2 as in Kaldi's n-best lists, but the lines read as different utterances; "
            f"if they are lists, name the file {KALDI_WORDS}"
        )
    return records


def _kaldi_entries(path: Path) -> Iterator[Entry]:
    entries = read_keyed(path)
    words = [word for _, text in islice(entries.values(), 100) for word in text.split()]
    if all(map(str.isdigit, words)) and any(len(word) > 1 for word in words):
        raise WlError(f"{path}: holds word numbers; turn them into words with `utils/int2sym.pl -f 2- words.txt`")
    for key, (number, text) in entries.items():
        if not (match := KALDI_KEY.fullmatch(key)):
            raise WlError(f"{path}, line {number}: expected an id with its rank, such as utt-1, not {key!r:.40}")
        yield f"{path}, line {number}", match[1], int(match[2]), {"text": text}


def _espnet_entries(path: Path) -> Iterator[Entry]:
    if not (rank := ESPNET_RANK.fullmatch(path.parent.name)):
        return
    scores = read_keyed(path.with_name("score")) if path.with_name("score").exists() else {}
    for key, (number, text) in read_keyed(path).items():
        score = ESPNET_TENSOR.sub(r"\1", scores[key][1]) if key in scores else None
        yield f"{path}, line {number}", key, int(rank[1]), {"text": text, "logprob": score}


def _lists(entries: Iterable[Entry]) -> list[Located]:
    """By rank, since a sorted file has utt-10 before utt-2."""
    lists: defaultdict[str, dict[int, tuple[str, Record]]] = defaultdict(dict)
    for place, utterance, rank, hypothesis in entries:
        if rank in lists[utterance]:
            raise WlError(f"{place}: hypothesis {rank} of {utterance!r} is also at {lists[utterance][rank][0]}")
        lists[utterance][rank] = place, hypothesis
    for utterance, ranked in lists.items():
        if 1 not in ranked:
            raise WlError(f"{ranked[min(ranked)][0]}: {utterance!r} has a hypothesis {min(ranked)}, but no first one")
    return [
        (f"id {utterance}", {"id": utterance, "hypotheses": [ranked[rank][1] for rank in sorted(ranked)]})
        for utterance, ranked in lists.items()
    ]
