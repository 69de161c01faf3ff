"""How much `wl align` keeps, and how exactly, of a corpus that is joined into long recordings with loose transcripts.

python -m benchmarks.alignment corpus/test.jsonl --invent-from corpus/train.jsonl --language en -o scratch

A clip is exact when it has the words that are spoken in it, and no others. Their times come from Whisper's attention
on the corpus's own clips and true references, which the aligner uses neither of.
"""

import argparse
import json
import random
import wave
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import LCSseq

import wl
from wl.asr.checkpoint import Whisper
from wl.asr.timing import word_times
from wl.asr.voice_activity import VoiceActivity
from wl.data.audio import SAMPLE_RATE, load_clip
from wl.runtime.hardware import best_device, number_format
from wl.schema.rows import Row
from wl.scoring.errors import corpus_wer
from wl.scoring.normalize import basic
from wl.scoring.units import joined, units
from wl.transcription.pieces import cut_at_pauses
from wl.transcription.words import split_words

RECORDING_SECONDS = 1_200
LONGEST_GAP_SECONDS = 0.6  # of silence between two of the corpus's clips; the shortest is none
SUBTITLE_SLIP_SECONDS = 3.0
LAST_SOUND_SECONDS = 0.04  # a word is in the clip that holds the moment this long before its end
HARD_WER = 50


class Sentence(NamedTuple):
    row: Row
    start: float  # seconds into its recording
    end: float


def write_recordings(rows: Sequence[Row], folder: Path) -> dict[Path, list[Sentence]]:
    chance, left, recordings = random.Random(0), list(reversed(rows)), {}
    folder.mkdir(parents=True, exist_ok=True)
    while left:
        path = folder.resolve() / f"recording-{len(recordings) + 1}.wav"
        recordings[path] = []
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            while left and (start := file.getnframes() / SAMPLE_RATE) < RECORDING_SECONDS:
                clip = load_clip(row := left.pop())
                recordings[path].append(Sentence(row, start, start + len(clip) / SAMPLE_RATE))
                clip = np.pad(clip, (0, int(chance.uniform(0, LONGEST_GAP_SECONDS) * SAMPLE_RATE)))
                file.writeframes((clip.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return recordings


def write_transcript(
    path: Path, sentences: Sequence[Sentence], strangers: Sequence[Row], share: float, chance: random.Random
) -> set[str]:
    """Subtitles with labels and late or early times, or else one line of text. Returns the ids that it lacks."""
    count = round(share * len(sentences))
    removed = {each.row.id for each in chance.sample(sentences, count)}
    cues = [each for each in sentences if each.row.id not in removed]
    for stranger in chance.sample(strangers, count):
        at = chance.randrange(len(cues))
        cues.insert(at, cues[at]._replace(row=stranger))
    if path.suffix == ".txt":
        path.write_text(joined(str(cue.row.text) for cue in cues), encoding="utf-8")
        return removed
    slip = chance.uniform(-SUBTITLE_SLIP_SECONDS, SUBTITLE_SLIP_SECONDS)
    with path.open("w", encoding="utf-8") as file:
        for number, (row, start, end) in enumerate(cues, 1):
            times = " --> ".join(_stamp(max(0, time + slip) + number / 1000) for time in (start, end))
            label = f"Speaker {chance.randint(1, 3)}: " if chance.random() < 0.3 else ""
            file.write(f"{number}\n{times}\n{label}{row.text}\n\n")
    return removed


def word_ends(rows: Sequence[Row], judge: str, language: str, saved: Path) -> dict[str, list[tuple[str, float]]]:
    """By id, each word with the time at which it ends. Starts are no use: a word is often given the pause before it."""
    if not saved.exists():
        whisper, activity, ends = Whisper.load(judge, best_device(), number_format("auto")), VoiceActivity(), {}
        for row in rows:
            words = split_words(str(row.text))
            clip = load_clip(row)
            # With no full stop after it, the last word runs on through the closing silence.
            last = max((piece.speech[-1][1] for piece in cut_at_pauses(activity.rate([clip]))), default=np.inf)
            times = word_times(whisper, clip, words, language)
            ends[row.id] = [(word, min(end, last)) for word, (_, end) in zip(words, times, strict=True)]
        saved.write_text(json.dumps(ends))
    return json.loads(saved.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="of clips; with hypotheses, the hard sentences are also counted apart")
    parser.add_argument("--invent-from", required=True, help="a manifest of sentences that are never spoken")
    parser.add_argument("--language", required=True)
    parser.add_argument("-o", "--out", type=Path, required=True, help="a folder for the recordings and their clips")
    parser.add_argument("--asr", help="the aligner's Whisper")
    parser.add_argument("--judge", default="openai/whisper-base", help="the Whisper that times the true words")
    parser.add_argument("--transcript", choices=["srt", "txt"], default="srt")
    parser.add_argument("--share", type=float, default=0.05, help="of the sentences removed, and again invented")
    parser.add_argument("--seed", type=int, default=0, help="of the transcripts' faults")
    options = parser.parse_args()

    rows, strangers, chance = (
        wl.read_rows(options.manifest),
        wl.read_rows(options.invent_from),
        random.Random(options.seed),
    )
    recordings, removed = write_recordings(rows, options.out / "recordings"), set()
    for path, sentences in recordings.items():
        path.with_suffix(".txt").unlink(missing_ok=True)  # it would be preferred to subtitles
        removed |= write_transcript(
            path.with_suffix(f".{options.transcript}"), sentences, strangers, options.share, chance
        )
    clips = wl.read_rows(
        wl.align(list(recordings), options.out / "clips.jsonl", asr=options.asr, language=options.language)
    )
    ends = word_ends(rows, options.judge, options.language, options.out / "word-ends.json")

    exact, kept = 0, dict.fromkeys({row.id for row in rows} - removed, 0)
    for clip in clips:
        spoken = [
            (unit, row.id)
            for row, start, _ in recordings[Path(str(clip.audio)).resolve()]
            for word, end in ends[row.id]
            if (clip.start or 0) <= start + end - LAST_SOUND_SECONDS < (clip.end or 0)
            for unit in units(basic(word))
        ]
        true, written = [unit for unit, _ in spoken], units(basic(clip.text or ""))
        exact += true == written
        if true != written:
            missing, extra = Counter(true) - Counter(written), Counter(written) - Counter(true)
            print(f"{clip.id} lacks {list(missing.elements())} and adds {list(extra.elements())}: {clip.text}")
        for block in LCSseq.editops(true, written).as_matching_blocks():
            for _, id in spoken[block.a : block.a + block.size]:
                if id in kept:
                    kept[id] += 1

    hard = [row for row in rows if row.hypotheses and corpus_wer([str(row.text)], [row.first_pass]) >= HARD_WER]
    for name, group in (("matching words", rows), (f"those of sentences with a WER of {HARD_WER} or more", hard)):
        if total := sum(len(units(basic(str(row.text)))) for row in group if row.id in kept):
            found = sum(kept.get(row.id, 0) for row in group)
            print(f"Kept of {name}: {found:,} of {total:,} ({found / total:.1%})")
    print(f"Exact clips: {exact:,} of {len(clips):,} ({exact / len(clips):.1%})")


def _stamp(seconds: float) -> str:
    return f"{int(seconds // 3600):02}:{int(seconds // 60 % 60):02}:{seconds % 60:06.3f}".replace(".", ",")


if __name__ == "__main__":
    main()
