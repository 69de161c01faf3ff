"""The paper's preset at LLaMA-7B and Whisper-large-v2 shapes, with random weights and rows of fixed length.

It needs no download. A CPU runs a few layers at full width, which is enough for a ratio.
"""

import copy
from typing import Any

import torch
from transformers import AutoModelForCausalLM, WhisperForConditionalGeneration

from benchmarks.timing import Work, seconds
from wl.llm.fusion import ATTENTION
from wl.llm.model import AdaptedLlm
from wl.llm.speculative import Generation, write_greedily
from wl.models.adapters import mixed_precision, trainable
from wl.models.prefix_tree import Branches, PrefixTree
from wl.runtime.hardware import batch_budget, best_device, number_format
from wl.schema.config import load_config
from wl.training.memory import PAPER_SHAPES, training_bytes_a_token

PROMPT_TOKENS, RESPONSE_TOKENS, FRAMES = 300, 20, 300  # 15 hypotheses of a 6 s clip
CPU_LAYERS = 3


def training(audio: bool, checkpointing: bool = False, batch_tokens: int | None = None) -> Work:
    model = _model(audio).train()
    shape, device = model.base.config, best_device()
    if checkpointing:
        model.base.activation_checkpointing_enable()
    length = PROMPT_TOKENS + RESPONSE_TOKENS
    each_token = training_bytes_a_token(shape, checkpointing, model.embeddings.dtype)
    rows = max(1, (batch_tokens or batch_budget(each_token, on_cpu=768)) // length)
    optimizer = torch.optim.AdamW(trainable(model).values(), fused=True)
    batch = [Branches(_tokens(PROMPT_TOKENS), [_tokens(RESPONSE_TOKENS)]) for _ in range(rows)]
    features, peak = _features(rows) if audio else None, _matrix_rate()

    def step() -> None:
        with mixed_precision(model.embeddings):
            loss = -model.logprobs(PrefixTree.build(batch, device), model.bind_audio(features)).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    # Useful work: each frozen weight once forward and, above the first adapted layer, once backward.
    layers = [sum(weight.numel() for weight in layer.parameters()) for layer in model.base.model.layers]
    backward = sum(layers[min(map(int, model.fusion.prompts)) + 1 :])
    operations = 2 * rows * (length * (sum(layers) + backward) + 2 * RESPONSE_TOKENS * model.embeddings.numel())
    return Work(lambda: f"{len(layers)} layers, {operations / seconds(step) / peak:.0%} of the matrix rate", rows)


def correction() -> Work:
    """Random weights reject every draft, so this is the slowest case: one pass a token."""
    model = _model(audio=True)
    rows = max(1, 2 * model.inference_tokens // (PROMPT_TOKENS + RESPONSE_TOKENS))

    @torch.no_grad()
    def run() -> str:
        batch = [Generation(_tokens(PROMPT_TOKENS), [_tokens(RESPONSE_TOKENS)], RESPONSE_TOKENS) for _ in range(rows)]
        with mixed_precision(model.embeddings):
            write_greedily(model, batch, _features(rows), end=0)
        return f"{rows} rows a batch"

    return Work(run, rows)


def _model(audio: bool) -> Any:
    config = load_config("wl-m").updated({"audio.enabled": audio})
    llm, whisper = (copy.deepcopy(PAPER_SHAPES[str(name)]) for name in (config.llm.name, config.audio.encoder))
    whisper.encoder_layers = 0
    if best_device().type != "cuda":
        llm.num_hidden_layers = whisper.decoder_layers = CPU_LAYERS
        config = config.updated({"llm.first_layer": 0})
    dtype = number_format("auto")
    with best_device():
        base = AutoModelForCausalLM.from_config(llm, attn_implementation=ATTENTION, dtype=dtype)
        return AdaptedLlm(base, config, WhisperForConditionalGeneration(whisper).to(dtype) if audio else None).eval()


def _matrix_rate() -> float:
    size = 8192 if best_device().type == "cuda" else 2048
    matrix = torch.randn(size, size, device=best_device(), dtype=number_format("auto"))
    return 2 * size**3 / min(seconds(lambda: matrix @ matrix) for _ in range(10))


def _tokens(count: int) -> list[int]:
    return torch.randint(3, 30_000, (count,)).tolist()


def _features(rows: int) -> list[torch.Tensor]:
    return [torch.randn(FRAMES, 1280, dtype=torch.float16) for _ in range(rows)]
