"""The first pass and Whisper's tuning at whisper-large-v3-turbo's shapes, with random weights and noise for speech."""

from pathlib import Path

import numpy as np
import torch
from transformers import GenerationConfig, WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

from benchmarks import first_pass
from benchmarks.random_text import random_sentence, word_tokenizer
from benchmarks.timing import Work
from benchmarks.training import peft_training, wl_training
from wl.asr.checkpoint import Whisper
from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.asr.tuned import TunedWhisper
from wl.data.audio import SAMPLE_RATE
from wl.data.dataset import Utterance
from wl.runtime.hardware import best_device, placement
from wl.schema.config import BATCH_SIZE, Config
from wl.schema.rows import Row
from wl.training.planning import CTC_WEIGHT
from wl.training.student import note_padding
from wl.training.tasks import WhisperTask

# A random model never ends, so the limit in characters stops it: after 20 of these tokens, as in 6 s of speech.
SECONDS, TOKENS, CHARACTERS_A_TOKEN = 6, 20, 16
PADDING_FRAMES, MELS = 384, 128  # as for the real checkpoint
TEXT_TOKENS, TIMESTAMPS = 50_257, 1_501
CONTROLS = ["endoftext", "startoftranscript", "en", "translate", "transcribe", "nospeech", "notimestamps"]
SHAPE = {"d_model": 1280, "num_mel_bins": MELS, "encoder_layers": 32, "decoder_layers": 4}
SHAPE |= {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in [("attention_heads", 20), ("ffn_dim", 5120)]
}


def write_checkpoint(folder: Path, **shape: int) -> None:
    controls = [f"<|{name}|>" for name in [*CONTROLS, *(f"{0.02 * number:.2f}" for number in range(TIMESTAMPS))]]
    tokenizer = word_tokenizer(TEXT_TOKENS, CHARACTERS_A_TOKEN, controls)
    ends = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], TEXT_TOKENS)
    ends["decoder_start_token_id"] = TEXT_TOKENS + 1
    with best_device():
        model = WhisperForConditionalGeneration(WhisperConfig(vocab_size=len(tokenizer), **SHAPE | shape, **ends))
    model.generation_config = GenerationConfig(is_multilingual=False, **ends)
    note_padding(Whisper(str(folder), model.bfloat16(), tokenizer.backend_tokenizer), PADDING_FRAMES)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def nbest_with_wl(checkpoint: str, count: int) -> Work:
    """The whole first pass, voice guard included. The peer has no temperature fallback, so that is off."""
    settings = NbestSettings(asr=checkpoint, encoder=None, language="en").updated({"guards.temperatures": []})
    recogniser, clips = FirstPass(settings), _noise(count)
    return Work(lambda: f"{len(recogniser.recognise(clips))} clips, thinned padding", count)


def nbest_with_transformers(checkpoint: str, count: int) -> Work:
    recognise, clips = first_pass.transformers(checkpoint, TOKENS), _noise(count)
    return Work(lambda: f"{len(recognise(clips))} clips, whole window", count)


def tune_with_wl(checkpoint: str, count: int) -> Work:
    changes = {"audio.encoder": checkpoint, "decoder.tune_encoder": True, "decoder.padding_frames": PADDING_FRAMES}
    config = Config().updated(changes | {"decoder.ctc_weight": CTC_WEIGHT})
    rows = [Utterance(Row(""), frames=50 * SECONDS, samples=clip.view) for clip in _noise(count)]
    texts = [random_sentence(TOKENS, CHARACTERS_A_TOKEN) for _ in rows]
    epoch = wl_training(WhisperTask(TunedWhisper.load(config), rows, texts, config), config.decoder, config)
    return Work(lambda: epoch() or "thinned padding", count)


def tune_with_peft(checkpoint: str, count: int) -> Work:
    """Its spectrograms are ready on the device, where ours are computed in each step."""
    whisper = Whisper.load(checkpoint, *placement("auto"))
    mels = WhisperFeatureExtractor(MELS)(_noise(BATCH_SIZE), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    inputs = {"input_features": mels.input_features, "labels": torch.randint(TEXT_TOKENS, (BATCH_SIZE, TOKENS + 2))}
    inputs = {key: value.to(best_device()) for key, value in inputs.items()}
    epoch = peft_training(whisper.model, Config().decoder.lora_rank, [[inputs]] * (count // BATCH_SIZE))
    return Work(lambda: epoch() or "whole window", count)


def _noise(count: int) -> list[np.ndarray]:
    return list(np.random.default_rng(0).normal(0, 0.1, (count, SECONDS * SAMPLE_RATE)).astype(np.float32))
