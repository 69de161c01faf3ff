"""Tuning a real Whisper on real clips, by wl and by transformers with peft."""

from itertools import batched
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import WhisperFeatureExtractor

from benchmarks.timing import Work, spread
from benchmarks.training import Inputs, peft_training, wl_training
from wl.asr.checkpoint import Whisper
from wl.asr.encoder import speech_frames
from wl.asr.tuned import TunedWhisper
from wl.data.audio import SAMPLE_RATE, load_clip
from wl.data.dataset import Utterance
from wl.data.readers import read_rows
from wl.runtime.hardware import HOST, best_device, placement
from wl.schema.config import BATCH_SIZE, Config
from wl.schema.rows import Row
from wl.training.planning import resolve
from wl.training.tasks import WhisperTask

PEER_CPU_BATCH = 2  # clips in a pass; with whole windows, more only leave the cache


def with_wl(asr: str, manifest: Path, count: int) -> Work:
    """The default recipe, augmentation included."""
    config, rows = resolve(Config().updated({"audio.encoder": asr}), None), spread(read_rows(manifest), count)
    clips = zip(rows, map(load_clip, rows), strict=True)
    utterances = [Utterance(row, frames=speech_frames(clip), samples=clip.view) for row, clip in clips]
    task = WhisperTask(TunedWhisper.load(config), utterances, list(map(_target, rows)), config)
    epoch = wl_training(task, config.decoder, config)
    return Work(lambda: epoch() or "thinned padding", len(rows))


def with_peft(asr: str, manifest: Path, count: int) -> Work:
    """Its spectrograms are ready on the device, where ours are computed in each step."""
    whisper, rows = Whisper.load(asr, *placement("auto")), spread(read_rows(manifest), count)
    extract = WhisperFeatureExtractor(whisper.model.config.num_mel_bins)

    def inputs(part: tuple[Row, ...]) -> Inputs:
        mels = extract(list(map(load_clip, part)), sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        labels = [torch.tensor(whisper.prompt("en")[1:] + whisper.tokens(_target(row))) for row in part]
        return {"input_features": mels.to(best_device()), "labels": pad_sequence(labels, True, -100).to(best_device())}

    size = PEER_CPU_BATCH if best_device() == HOST else BATCH_SIZE
    steps = [list(map(inputs, batched(batch, size, strict=False))) for batch in batched(rows, BATCH_SIZE, strict=False)]
    epoch = peft_training(whisper.model, Config().decoder.lora_rank, steps)
    return Work(lambda: epoch() or "whole window", len(rows))


def _target(row: Row) -> str:
    return (row.text or "").lower()
