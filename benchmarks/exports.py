"""The WER of a run's exports, each in its own library, beside the same Whisper's in wl. faster-whisper is in int8.

python -m benchmarks.exports run corpus/test.jsonl --count 130
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import transformers
from rapidfuzz.distance import Levenshtein

import wl
from benchmarks.timing import spread
from wl.asr.tuned import TunedWhisper
from wl.correction.run import Run, weights_path
from wl.data.audio import SAMPLE_RATE, load_clip
from wl.data.dataset import Dataset, Utterance
from wl.data.readers import holds_lists
from wl.models.adapters import merge_lora
from wl.runtime.hardware import best_device, number_format
from wl.scoring.errors import corpus_wer
from wl.scoring.normalize import basic
from wl.scoring.units import units

PAUSE = np.zeros(SAMPLE_RATE, np.float32)  # between the clips of a joined recording

Clips = Sequence[np.ndarray]


def in_wl(run: Run, utterances: Sequence[Utterance]) -> list[str]:
    tuned = TunedWhisper.load(run.plan.config)
    tuned.restore(weights_path(run.folder, "decoder"))
    merge_lora(tuned.whisper.model)
    return [beams[0].text for beams in tuned.propose(utterances, run.plan.config.decoder.beams)]


def in_transformers(folder: Path, clips: Clips) -> list[str]:
    recognise = transformers.pipeline(
        "automatic-speech-recognition", str(folder), dtype=number_format("auto"), device=best_device()
    )
    return [recognise(clip)["text"] for clip in clips]


def in_peft(folder: Path, clips: Clips) -> list[str]:
    from peft import PeftConfig, PeftModel

    name = PeftConfig.from_pretrained(folder).base_model_name_or_path
    base = transformers.WhisperForConditionalGeneration.from_pretrained(
        name, generation_config=transformers.GenerationConfig.from_pretrained(folder), dtype=number_format("auto")
    )
    model = PeftModel.from_pretrained(base, folder).merge_and_unload().to(best_device())
    processor = transformers.WhisperProcessor.from_pretrained(name)
    mels = (processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features for clip in clips)
    return [
        processor.decode(model.generate(mel.to(model.device, model.dtype))[0], skip_special_tokens=True) for mel in mels
    ]


def in_faster_whisper(folder: Path, clips: Clips, compute_type: str = "int8", **options: Any) -> list[str]:
    from faster_whisper import WhisperModel

    model = WhisperModel(str(folder), compute_type=compute_type)
    return ["".join(segment.text for segment in model.transcribe(clip, **options)[0]) for clip in clips]


def as_one_recording(folder: Path, clips: Clips, cut: bool = False, **options: Any) -> list[str]:
    from faster_whisper.vad import get_speech_timestamps

    audio = np.concatenate([part for clip in clips for part in (clip, PAUSE)])
    spans = get_speech_timestamps(audio, min_silence_duration_ms=1000) if cut else [{"start": 0, "end": len(audio)}]
    return [" ".join(in_faster_whisper(folder, [audio[span["start"] : span["end"]] for span in spans], **options))]


SYSTEMS: dict[str, tuple[str, Callable[..., list[str]]]] = {
    "transformers": ("transformers", in_transformers),
    "peft": ("peft", in_peft),
    "faster-whisper": ("ctranslate2", in_faster_whisper),
    "float32": ("ctranslate2", partial(in_faster_whisper, compute_type="float32")),
    "no-timestamps": ("ctranslate2", partial(in_faster_whisper, without_timestamps=True)),
    "recording": ("ctranslate2", as_one_recording),
    "recording-cut": ("ctranslate2", partial(as_one_recording, cut=True)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("data", type=Path, help="a manifest; or a dataset, which a frozen encoder's run needs")
    parser.add_argument("--count", type=int, default=10**9, help="the most clips, evenly spaced")
    parser.add_argument("--system", action="append", choices=SYSTEMS, help="by default, the first three")
    parser.add_argument("--language", help="to tell faster-whisper, which then encodes each clip once, not twice")
    options = parser.parse_args()
    run = Run.open(options.run)
    if holds_lists(options.data):
        utterances = Dataset.open(options.data, run.language).utterances
    else:
        utterances = [Utterance.of(row, run.language) for row in wl.read_rows(options.data)]
    utterances = spread(utterances, options.count)
    references, clips = [each.row.text or "" for each in utterances], [load_clip(each.row) for each in utterances]
    ours = in_wl(run, utterances)
    words = len(units(basic(" ".join(references))))
    print(f"{len(clips):,} clips, {words:,} words\n\n| system | WER | errors | words unlike wl's | CPU seconds |")
    print("|---" * 5 + "|")

    def show(name: str, texts: list[str], seconds: str = "") -> None:
        wer = corpus_wer(references if len(texts) == len(references) else [" ".join(references)], texts)
        unlike = Levenshtein.distance(*(units(basic(" ".join(each))) for each in (ours, texts)))
        print(f"| {name} | {wer:.2f} | {wer * words / 100:.0f} | {unlike} | {seconds} |", flush=True)

    show("wl", ours)
    with TemporaryDirectory() as scratch:
        exported = cache(lambda form: wl.export(options.run, Path(scratch, form), format=form))
        for name in options.system or list(SYSTEMS)[:3]:
            form, recognise = SYSTEMS[name]
            folder, started = exported(form), time.process_time()
            told = {"language": options.language} if form == "ctranslate2" else {}
            show(name, recognise(folder, clips, **told), f"{time.process_time() - started:.0f}")


if __name__ == "__main__":
    main()
