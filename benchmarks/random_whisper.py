"""The first pass at whisper-tiny's shapes with random weights, for a machine that can fetch no model.

The clips are noise and the end token is banned, so every beam is as long as real speech of that duration would make it.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import GenerationConfig, PreTrainedTokenizerFast, WhisperConfig, WhisperForConditionalGeneration

from benchmarks import first_pass
from benchmarks.timing import Work
from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding, decoding_budget, decoding_size
from wl.asr.encoder import encode, speech_frames
from wl.asr.search import search
from wl.asr.strategies import Beams
from wl.asr.token_rules import TokenRules
from wl.data.audio import SAMPLE_RATE
from wl.runtime.batching import map_batched
from wl.runtime.hardware import best_device, number_format

TOKENS_A_SECOND = 3
PADDING_FRAMES = 384  # as for the real whisper-tiny
TEXT_TOKENS, TIMESTAMPS = 50_257, 1_501
CONTROLS = ["endoftext", "startoftranscript", "en", "translate", "transcribe", "nospeech", "notimestamps"]


def beams(engine: str, seconds: int, count: int) -> Work:
    clips = list(np.random.default_rng(0).normal(0, 0.1, (count, seconds * SAMPLE_RATE)).astype(np.float32))
    tokens = TOKENS_A_SECOND * seconds
    with TemporaryDirectory() as folder:
        _write_checkpoint(Path(folder))
        recognise = ENGINES[engine](folder, tokens)
    return Work(lambda: f"{len(recognise(clips))} clips, {tokens} tokens each", count, lambda: recognise(clips[:1]))


def _wl(model: str, tokens: int) -> first_pass.Recognise:
    whisper, n = Whisper.load(model, best_device(), number_format("auto")), first_pass.N
    banned = torch.arange(whisper.end, whisper.vocabulary_size, device=best_device())
    rules = TokenRules(banned, banned)

    @torch.inference_mode()
    def decode(clips: list[np.ndarray]) -> list[list[str]]:
        decoding = Decoding(whisper.model, encode(whisper.model, clips, PADDING_FRAMES))
        prompts = torch.tensor([whisper.prompt("en")] * len(clips), device=best_device())
        found = search(whisper, decoding, Beams(whisper, len(clips), n), prompts, [tokens] * len(clips), rules, n)
        return [[whisper.text(each.tokens) for each in transcripts] for transcripts in found]

    budget = decoding_budget(whisper.model)
    return lambda clips: map_batched(decode, clips, [decoding_size(speech_frames(clip), n) for clip in clips], budget)


ENGINES = {"wl": _wl, "CTranslate2": first_pass.ctranslate2, "transformers": first_pass.transformers}


def _write_checkpoint(folder: Path) -> None:
    names = [chr(0x20000 + number) for number in range(TEXT_TOKENS)]  # any characters but digits
    names += [f"<|{name}|>" for name in CONTROLS]
    names += [f"<|{0.02 * number:.2f}|>" for number in range(TIMESTAMPS)]
    tokenizer = Tokenizer(models.BPE({name: token for token, name in enumerate(names)}, []))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|endoftext|>").save_pretrained(folder)
    ends = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], TEXT_TOKENS)
    ends["decoder_start_token_id"] = TEXT_TOKENS + 1
    torch.manual_seed(0)
    model = WhisperForConditionalGeneration(WhisperConfig(vocab_size=len(names), **ends))  # the defaults are tiny's
    model.generation_config = GenerationConfig(is_multilingual=False, **ends)
    model.save_pretrained(folder)
