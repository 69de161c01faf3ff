"""Whisper checkpoints side by side on one manifest, to see what distilling one buys."""

import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.timing import Work, spread
from wl.asr import lists
from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.data.audio import SAMPLE_RATE, load_clips
from wl.data.readers import read_rows
from wl.models.pretrained import fetch
from wl.scoring.errors import corpus_wer

BEAMS = 5


def transcribing(model: str, manifest: Path, count: int) -> Work:
    rows = spread(read_rows(manifest), count)
    clips: Any = list(load_clips(rows))
    audio_seconds = sum(map(len, clips)) / SAMPLE_RATE
    first_pass = FirstPass(NbestSettings(asr=model, encoder=None, n=BEAMS, language="en", spell_numbers=True))
    megabytes = sum(path.stat().st_size for path in fetch(model).glob("*.safetensors")) / 1e6
    decoding = _time_decoding()

    def run() -> str:
        decoding.clear()
        started = time.perf_counter()
        outputs = [heard.hypotheses[0].text for heard in first_pass.recognise(clips)]
        whole = time.perf_counter() - started
        wer = corpus_wer([row.text or "" for row in rows], outputs)
        return (
            f"{megabytes:.0f} MB, WER {wer:.2f}; seconds an audio second: "
            f"{whole / audio_seconds:.4f}, of which the decoder {sum(decoding) / audio_seconds:.4f}"
        )

    return Work(run, len(rows), warm_up=lambda: first_pass.recognise(clips[:8]))


def _time_decoding() -> list[float]:
    """From now on, each batch adds its decoder's seconds to the list. Each contender has a process of its own."""
    spent, decode = [], lists.NbestDecoder.lists

    def timed(*arguments: Any) -> Any:
        if torch.cuda.is_available():
            torch.cuda.synchronize()  # or the encoder's work would count
        started = time.perf_counter()
        result = decode(*arguments)
        spent.append(time.perf_counter() - started)
        return result

    lists.NbestDecoder.lists = timed
    return spent
