"""`wl transcribe` beside faster-whisper: a long recording with the models loaded, and one clip from a cold start."""

import subprocess
import sys
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import wl
from benchmarks.timing import Work, compare
from wl.data.audio import SAMPLE_RATE, load_clip
from wl.runtime.hardware import best_device
from wl.scoring.errors import corpus_wer

PAUSE = np.zeros(SAMPLE_RATE // 2, np.float32)
# faster-whisper 1.2 cannot open files with PyAV 19, so it gets the samples that follow the WAV header.
PEER_PROGRAM = """
import sys, numpy
from faster_whisper import WhisperModel
model, samples = WhisperModel(sys.argv[1], compute_type=sys.argv[2]), numpy.fromfile(sys.argv[3], "<i2", offset=44)
print("".join(segment.text for segment in model.transcribe(samples.astype("f4") / 32768, language="en")[0]))
"""


def compare_transcribing(asr: str, manifest: Path, minutes: float, repeats: int) -> None:
    """The recording is the manifest's first clips, joined. The clip is its first."""
    from ctranslate2.converters import TransformersConverter

    with TemporaryDirectory() as scratch:
        peer, long, short = (Path(scratch, name) for name in ("peer", "long.wav", "short.wav"))
        TransformersConverter(asr, copy_files=["tokenizer.json", "preprocessor_config.json"]).convert(
            str(peer), quantization=_peer_format()
        )
        reference = _write_joined(manifest, long, 60 * minutes)
        contenders = {
            "wl": partial(_with_wl, asr, long, reference),
            "faster-whisper, batched": partial(_with_peer, peer, long, reference),
        }
        compare(f"A recording of {minutes:g} minutes, {asr}", "s of audio", contenders, repeats)

        reference = _write_joined(manifest, short, 0)
        commands = {
            "wl": ["-m", "wl", "transcribe", short, "--asr", asr, "--language", "en"],
            "faster-whisper": ["-c", PEER_PROGRAM, peer, _peer_format(), short],
        }
        contenders = {name: partial(_from_cold, arguments, reference) for name, arguments in commands.items()}
        compare(f"One clip with start-up, {asr} (the peaks are not the commands')", "commands", contenders, repeats)


def _with_wl(asr: str, audio: Path, reference: str) -> Work:
    transcriber = wl.Transcriber(asr=asr, language="en")
    return _work(lambda samples: transcriber.transcribe(samples).text, audio, reference)


def _with_peer(folder: Path, audio: Path, reference: str) -> Work:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(str(folder), compute_type=_peer_format(), cpu_threads=torch.get_num_threads())
    transcribe = partial(BatchedInferencePipeline(model).transcribe, language="en", batch_size=16)
    return _work(lambda samples: "".join(segment.text for segment in transcribe(samples)[0]), audio, reference)


def _work(transcribe: Callable[[np.ndarray], str], audio: Path, reference: str) -> Work:
    samples = np.fromfile(audio, "<i2", offset=44).astype(np.float32) / 32768
    return Work(
        lambda: f"WER {corpus_wer([reference], [transcribe(samples)]):.2f}",
        len(samples) // SAMPLE_RATE,
        warm_up=lambda: transcribe(samples[: 5 * SAMPLE_RATE]),
    )


def _from_cold(arguments: list[str | Path], reference: str) -> Work:
    def run() -> str:
        text = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout
        return f"WER {corpus_wer([reference], [text]):.2f}"

    return Work(run, 1)


def _write_joined(manifest: Path, path: Path, least_seconds: float) -> str:
    """Returns what is said in it."""
    texts = []
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for row in wl.read_rows(manifest):
            file.writeframes((np.concatenate([load_clip(row), PAUSE]).clip(-1, 1) * 32767).astype("<i2").tobytes())
            texts.append(row.text or "")
            if file.getnframes() >= least_seconds * SAMPLE_RATE:
                break
    return " ".join(texts)


def _peer_format() -> str:
    return "float16" if best_device().type == "cuda" else "int8"
