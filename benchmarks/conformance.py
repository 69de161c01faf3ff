"""Our first hypothesis beside transformers' ordinary decoding of the same clips with the same Whisper.

python -m benchmarks.conformance --asr openai/whisper-base --speech cs=czech/test.jsonl --noise noise/test.jsonl
"""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

from benchmarks.timing import spread
from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.data.audio import SAMPLE_RATE, load_clips
from wl.data.readers import read_rows
from wl.runtime.allocator import keep_freed_memory
from wl.runtime.hardware import best_device, number_format
from wl.schema.rows import Row
from wl.scoring.errors import corpus_wer, word_errors
from wl.scoring.normalize import basic
from wl.scoring.uncertainty import UNKNOWN_SPEAKER, Resampler

PEER_BEAMS = (1, 5)


def with_wl(asr: str, clips: Sequence[np.ndarray], language: str) -> list[str]:
    first_pass = FirstPass(NbestSettings(asr=asr, encoder=None, language=language))
    return [result.hypotheses[0].text for result in first_pass.recognise(clips)]


@torch.inference_mode()
def with_transformers(asr: str, clip: np.ndarray, language: str) -> list[str]:
    """Its transcript with each of `PEER_BEAMS`."""
    processor, model = _peer(asr)
    mel = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    encoded = model.model.encoder(mel.to(model.device, model.dtype))
    generate = partial(model.generate, language=language, task="transcribe")
    # `generate` repeats the encoder's output for each beam in place, so each call gets a copy.
    outputs = [generate(encoder_outputs=type(encoded)(**encoded), num_beams=beams)[0] for beams in PEER_BEAMS]
    return [processor.decode(tokens, skip_special_tokens=True).strip() for tokens in outputs]


@cache
def _peer(asr: str) -> tuple[WhisperProcessor, WhisperForConditionalGeneration]:
    logging.set_verbosity_error()
    model = WhisperForConditionalGeneration.from_pretrained(
        asr, dtype=number_format("auto"), attn_implementation="eager"
    )
    return WhisperProcessor.from_pretrained(asr), model.to(best_device())


def transcripts(asr: str, rows: Sequence[Row], language: str, kept: Path | None) -> list[Sequence[str]]:
    """Ours, then the peer's for each of `PEER_BEAMS`. The peer is slow and does not change, so `kept` stores its."""
    clips = list(load_clips(rows))
    known = dict(map(json.loads, kept.read_text().splitlines())) if kept and kept.exists() else {}
    theirs = []
    for row, clip in zip(rows, clips, strict=True):
        if (key := f"{asr} {language} {row.id}") not in known:
            known[key] = with_transformers(asr, clip, language)
            if kept:
                with kept.open("a") as file:
                    print(json.dumps([key, known[key]]), file=file)
        theirs.append(known[key])
    return [with_wl(asr, clips, language), *zip(*theirs, strict=True)]


def words_an_hour(rows: Sequence[Row], texts: Sequence[str]) -> float:
    hours = sum(map(len, load_clips(rows))) / SAMPLE_RATE / 3600
    return sum(len(basic(text).split()) for text in texts) / hours


def print_row(
    asr: str, manifest: Path, rows: Sequence[Row], measure: Callable[[Sequence[str]], float], systems: list
) -> None:
    figures = " | ".join(f"{measure(texts):,.2f}" for texts in systems)
    ratio = error_ratio(rows, systems[0], min(systems[1:], key=measure))
    print(f"| {asr} | {manifest.parent.name} | {len(rows)} | {figures} | {ratio} |", flush=True)


def error_ratio(rows: Sequence[Row], ours: Sequence[str], theirs: Sequence[str]) -> str:
    """With its 95 % interval. Both sides' errors are resampled together, clip by clip."""
    our_errors, their_errors = (
        np.array([word_errors(basic(row.text or ""), basic(text)) for row, text in zip(rows, texts, strict=True)])
        for texts in (ours, theirs)
    )
    if not their_errors.any():
        return ""
    interval = Resampler.over(np.full(len(rows), UNKNOWN_SPEAKER), their_errors).interval(our_errors)
    ratio = f"{our_errors.sum() / their_errors.sum():.2f}"
    return f"{ratio} ({interval[0] / 100:.2f} to {interval[1] / 100:.2f})" if interval else ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--asr", action="append", required=True)
    parser.add_argument("--speech", action="append", default=[], metavar="LANGUAGE=MANIFEST", help="gives WER")
    parser.add_argument("--noise", type=Path, metavar="MANIFEST", help="clips with no speech; gives words an hour")
    parser.add_argument("--count", type=int, default=300, help="the most clips from each manifest, evenly spaced")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="store the peer's transcripts here, and reuse them")
    options = parser.parse_args()
    keep_freed_memory()
    print("| Whisper | data | clips | wl | transformers, greedy | 5 beams | wl over the better |\n" + "|---" * 7 + "|")
    for asr in options.asr:
        for language, _, path in (speech.partition("=") for speech in options.speech):
            rows = spread(read_rows(path), options.count)
            wer = partial(corpus_wer, [row.text or "" for row in rows])
            print_row(asr, Path(path), rows, wer, transcripts(asr, rows, language, options.keep))
        if options.noise:
            rows = spread(read_rows(options.noise), options.count)
            invented = partial(words_an_hour, rows)
            print_row(asr, options.noise, rows, invented, transcripts(asr, rows, "en", options.keep))


if __name__ == "__main__":
    main()
