"""N-best generation, from samples in memory to texts, by wl, CTranslate2 and transformers."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import GenerationMixin, WhisperFeatureExtractor

from benchmarks.timing import Work, spread
from wl.asr.checkpoint import Whisper
from wl.asr.encoder import speech_frames
from wl.asr.first_pass import FirstPass
from wl.asr.lists import character_limit
from wl.asr.settings import NbestSettings
from wl.asr.token_rules import TokenRules
from wl.data.audio import SAMPLE_RATE, load_clips
from wl.data.readers import read_rows
from wl.runtime.batching import map_batched
from wl.runtime.hardware import best_device, number_format
from wl.scoring.errors import word_errors
from wl.scoring.normalize import basic

N, SAMPLES = 15, 200
CHARACTERS_A_TOKEN = 4  # in English
Recognise = Callable[[Sequence[np.ndarray]], list[list[str]]]


def with_wl(asr: str, manifest: Path, count: int, **settings: Any) -> Work:
    # The peers have no temperature fallback.
    chosen = NbestSettings(asr=asr, encoder=None, n=N, language="en", spell_numbers=True)
    first_pass = FirstPass(chosen.updated({"guards.temperatures": [], **settings}))
    return _work(manifest, count, lambda clips: [[h.text for h in r.hypotheses] for r in first_pass.recognise(clips)])


def with_ctranslate2(asr: str, manifest: Path, count: int, sample: bool = False) -> Work:
    return _work(manifest, count, ctranslate2(asr, sample=sample))


def with_transformers(asr: str, manifest: Path, count: int) -> Work:
    return _work(manifest, count, transformers(asr))


def ctranslate2(name: str, sample: bool = False) -> Recognise:
    import ctranslate2 as peer

    whisper, device = Whisper.load(name, torch.device("cpu"), torch.float32), best_device().type
    with tempfile.TemporaryDirectory() as folder:
        peer.converters.TransformersConverter(name).convert(folder, force=True)
        number_type = "float16" if device == "cuda" else "int8"
        model = peer.models.Whisper(folder, device, compute_type=number_type, intra_threads=torch.get_num_threads())
    options: dict[str, Any] = {"beam_size": N, "num_hypotheses": N}
    if sample:
        options = {"beam_size": 1, "num_hypotheses": SAMPLES, "sampling_topk": 200, "sampling_temperature": 0.75}
    options |= {"suppress_tokens": TokenRules.of(whisper, True).banned.tolist(), "return_scores": True}

    def recognise(clips: Sequence[np.ndarray]) -> list[list[str]]:
        features = peer.StorageView.from_array(np.ascontiguousarray(_features(whisper, clips)))
        longest = 2 * _most_tokens(clips)  # it writes at most half of `max_length`
        results = model.generate(features, [whisper.prompt("en")] * len(clips), max_length=longest, **options)
        ranked = (sorted(zip(result.scores, result.sequences_ids, strict=True), reverse=True) for result in results)
        return [[whisper.text(written) for _, written in each] for each in ranked]

    return _in_batches(recognise, 1 if sample else 64 if device == "cuda" else 8)


def transformers(name: str, tokens: int | None = None) -> Recognise:
    """`tokens` fixes the length of the output."""
    whisper = Whisper.load(name, best_device(), number_format("auto"))
    model, banned = whisper.model, TokenRules.of(whisper, True).banned.tolist()

    def recognise(clips: Sequence[np.ndarray]) -> list[list[str]]:
        sequences = GenerationMixin.generate(  # Whisper's own `generate` returns copies of one beam
            model,
            encoder_outputs=model.model.encoder(
                torch.from_numpy(_features(whisper, clips)).to(model.device, model.dtype)
            ),
            decoder_input_ids=torch.tensor([whisper.prompt("en")] * len(clips), device=model.device),
            num_beams=N,
            num_return_sequences=N,
            suppress_tokens=banned,
            min_new_tokens=tokens,
            max_new_tokens=tokens or _most_tokens(clips),
            early_stopping=True,
        )
        return [[whisper.text(written) for written in beams.tolist()] for beams in sequences.split(N)]

    return _in_batches(recognise, 32 if model.device.type == "cuda" else 2)


def _most_tokens(clips: Sequence[np.ndarray]) -> int:
    """The peers get our limit too, or a beam that loops would hold them up."""
    return character_limit(max(map(speech_frames, clips))) // CHARACTERS_A_TOKEN


def _in_batches(recognise: Recognise, size: int) -> Recognise:
    return lambda clips: map_batched(recognise, clips, [1] * len(clips), size)


def _features(whisper: Whisper, clips: Sequence[np.ndarray]) -> np.ndarray:
    extract = WhisperFeatureExtractor(whisper.model.config.num_mel_bins)
    return extract(
        list(clips), sampling_rate=SAMPLE_RATE, return_tensors="np", device=str(best_device())
    ).input_features


def _work(manifest: Path, count: int, recognise: Recognise) -> Work:
    rows = spread(read_rows(manifest), count)
    pairs = sorted(zip(load_clips(rows), rows, strict=True), key=lambda pair: len(pair[0]))  # the peers batch in order
    clips, references = [clip for clip, _ in pairs], [basic(row.text or "") for _, row in pairs]

    def run() -> str:
        errors = [
            [word_errors(reference, text) for text in list(dict.fromkeys(map(basic, texts)))[:N]]
            for reference, texts in zip(references, recognise(clips), strict=True)
        ]
        words = sum(len(reference.split()) for reference in references) / 100
        first, oracle = sum(row[0] for row in errors) / words, sum(map(min, errors)) / words
        return f"{len(clips)} clips: WER {first:.1f}, oracle {oracle:.1f}"

    return Work(run, len(clips), warm_up=lambda: recognise(clips[:1]))
