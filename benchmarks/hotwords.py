"""Errors on listed and other words with no hotwords, with them, and with the list as Whisper's prompt.

python -m benchmarks.hotwords corpus/test.jsonl --common corpus/train.jsonl --asr openai/whisper-base --size 1000

A rare word takes Whisper two tokens or more. The list has those in the clips that `--common` lacks, up to half its
size, and is filled with words that occur once in `--common` and are never spoken.
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperProcessor

from benchmarks.timing import spread
from wl.asr.checkpoint import Whisper
from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.data.audio import SAMPLE_RATE, load_clips
from wl.data.readers import read_rows
from wl.runtime.allocator import keep_freed_memory
from wl.runtime.hardware import placement
from wl.schema.rows import Row
from wl.scoring.hotword_errors import hotword_errors
from wl.scoring.hotwords import Hotwords
from wl.scoring.normalize import basic

PROMPT_TOKENS = 223  # all that Whisper has room for; faster-whisper cuts its hotwords there

Recognise = Callable[[Sequence[np.ndarray]], list[str]]


def rare_words(rows: Sequence[Row], common: Sequence[Row], whisper: Whisper, size: int) -> list[str]:
    spoken, known = (Counter(basic(" ".join(row.text or "" for row in each)).split()) for each in (rows, common))

    def shuffled_rare(words: set[str]) -> list[str]:
        rare = sorted(word for word in words if word.isalpha() and len(whisper.tokens(word)) > 2)
        return random.Random(0).sample(rare, len(rare))

    listed = shuffled_rare(spoken.keys() - known.keys())[: (size - 1) // 2]
    unspoken = shuffled_rare({word for word, count in known.items() if count == 1} - spoken.keys())
    chosen = (listed + unspoken)[:size]
    print(f"{len(chosen):,} listed words, of which {len(listed):,} are spoken")
    return random.Random(0).sample(chosen, len(chosen))


def with_wl(asr: str, language: str, hotwords: Sequence[str] | None) -> Recognise:
    first_pass = FirstPass(NbestSettings(asr=asr, encoder=None, language=language, hotwords=hotwords))
    return lambda clips: [result.hypotheses[0].text for result in first_pass.recognise(clips)]


def as_prompt(whisper: Whisper, language: str, hotwords: Sequence[str]) -> Recognise:
    """By transformers, with 5 beams."""
    processor, model = WhisperProcessor.from_pretrained(whisper.name), whisper.model
    prompt = processor.get_prompt_ids(" ".join(hotwords), return_tensors="pt")[: 1 + PROMPT_TOKENS].to(model.device)

    @torch.inference_mode()
    def recognise(clip: np.ndarray) -> str:
        mel = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features.to(
            model.device, model.dtype
        )
        tokens = model.generate(mel, prompt_ids=prompt, language=language, task="transcribe", num_beams=5)
        return processor.decode(tokens[0], skip_special_tokens=True)

    return lambda clips: list(map(recognise, clips))


def print_row(name: str, rows: Sequence[Row], texts: Sequence[str], hotwords: Hotwords, seconds: float) -> None:
    errors = hotword_errors(hotwords, [basic(row.text or "") for row in rows], map(basic, texts))
    listed, other = (f"{part.wer:.2f} ({part.errors} of {part.words:,})" for part in errors.values())
    print(f"| {name} | {listed} | {other} | {seconds:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--common", type=Path, required=True)
    parser.add_argument("--asr", required=True)
    parser.add_argument("--language", default="en")
    parser.add_argument("--size", type=int, default=1_000)
    parser.add_argument("--count", type=int, default=10**9, help="the most clips, evenly spaced")
    parser.add_argument("--prompt", action="store_true", help="also try the list as the prompt, which is slow")
    options = parser.parse_args()
    keep_freed_memory()
    rows, whisper = spread(read_rows(options.manifest), options.count), Whisper.load(options.asr, *placement("auto"))
    listed, clips = rare_words(rows, read_rows(options.common), whisper, options.size), list(load_clips(rows))
    systems = {"no hotwords": with_wl(options.asr, options.language, None)}
    systems["--hotwords"] = with_wl(options.asr, options.language, listed)
    if options.prompt:
        systems["as the prompt"] = as_prompt(whisper, options.language, listed)
    print("| | WER on listed words | on other words | processor seconds |\n|---|---|---|---|")
    for name, recognise in systems.items():
        started = time.process_time()
        texts = recognise(clips)
        print_row(name, rows, texts, Hotwords(listed), time.process_time() - started)


if __name__ == "__main__":
    main()
