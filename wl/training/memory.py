"""What training will take, worked out from shapes alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import AutoModelForCausalLM, LlamaConfig, WhisperConfig, WhisperForConditionalGeneration

from wl.asr.checkpoint import whisper_config
from wl.asr.ctc import CtcHead
from wl.asr.tuned import make_tunable
from wl.llm.fusion import ATTENTION
from wl.llm.model import AdaptedLlm, llm_config
from wl.models.adapters import trainable
from wl.runtime.hardware import number_format
from wl.schema.config import Config

BYTES_A_TRAINED_WEIGHT = 16  # fp32: the weight, its gradient and AdamW's two moments
BYTES_A_FOUR_BIT_WEIGHT = 0.5625  # with a 32-bit scale for each 64
TYPICAL_BATCH_TOKENS, TYPICAL_BATCH_FRAMES = 2_048, 8_000
LARGE_V2 = {"layers": 32, "attention_heads": 20, "ffn_dim": 5120}
# The presets' base models, so that planning a job needs no connection.
PAPER_SHAPES = {
    "PKU-Alignment/alpaca-7b-reproduced": LlamaConfig(),  # the class's defaults are LLaMA-7B's
    "openai/whisper-large-v2": WhisperConfig(
        d_model=1280,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in LARGE_V2.items()},
    ),
}


class Footprint(NamedTuple):
    frozen: int
    trainable: int
    gigabytes: float


def training_bytes_a_token(llm: Any, checkpointing: bool, dtype: torch.dtype) -> int:
    """Activations kept for the backward pass, and logits as if every token had a loss."""
    layer = 12 * llm.hidden_size + 4 * llm.intermediate_size
    layers = 2 * layer + llm.hidden_size * llm.num_hidden_layers if checkpointing else layer * llm.num_hidden_layers
    return int(layers * dtype.itemsize + 14 * llm.vocab_size)


def training_bytes_a_frame(whisper: Any, config: Config, dtype: torch.dtype) -> int:
    """Activations kept for the backward pass. An encoder layer keeps 16 times its width, and a decoder's under half."""
    encoder, decoder = whisper.encoder_layers * bool(config.decoder.tune_encoder), whisper.decoder_layers
    widths = 2 * 16 + encoder + 3 * decoder if config.train.checkpointing else 16 * encoder + 8 * decoder
    return int(widths * whisper.d_model * dtype.itemsize)


def weight_bytes(module: nn.Module) -> int:
    """With the gradients and the optimiser's state."""
    return sum(
        weight.numel() * (BYTES_A_TRAINED_WEIGHT if weight.requires_grad else weight.element_size())
        for weight in module.parameters()
    )


def footprints(config: Config) -> dict[str, Footprint]:
    """For each stage. The models are built on the meta device, so no weights are fetched."""
    dtype = number_format(config.train.precision)
    stages = {}
    with torch.device("meta"):

        def whisper() -> Any:
            return WhisperForConditionalGeneration(whisper_shape(config.audio.encoder)).requires_grad_(False)

        if config.decoder.enabled:
            decoder = whisper()
            make_tunable(decoder, config.decoder.lora_rank, bool(config.decoder.tune_encoder))
            if config.decoder.ctc_weight:
                decoder.add_module("ctc", CtcHead(decoder.config.d_model))
            frames = config.train.batch_tokens or TYPICAL_BATCH_FRAMES
            stages["decoder"] = _footprint(
                decoder, dtype, frames * training_bytes_a_frame(decoder.config, config, dtype)
            )
        if config.llm.enabled:
            shape = _shape(config.llm.name, llm_config)
            base = AutoModelForCausalLM.from_config(shape, attn_implementation=ATTENTION)
            tokens = config.train.batch_tokens or TYPICAL_BATCH_TOKENS
            other: float = tokens * training_bytes_a_token(shape, config.train.checkpointing, dtype)
            if config.llm.four_bit:
                other -= (dtype.itemsize - BYTES_A_FOUR_BIT_WEIGHT) * _count(base.model.layers)
            model = AdaptedLlm(base, config, whisper() if config.audio.enabled else None)
            stages["llm"] = _footprint(model, dtype, other)
    return stages


def whisper_shape(name: str | None) -> Any:
    return _shape(name, whisper_config)


def _shape(name: str | None, fetch_config: Callable[[str], Any]) -> Any:
    return PAPER_SHAPES.get(str(name)) or fetch_config(str(name))


def _footprint(module: nn.Module, dtype: torch.dtype, other_bytes: float) -> Footprint:
    trained = sum(weight.numel() for weight in trainable(module).values())
    return Footprint(_count(module) - trained, trained, (weight_bytes(module.to(dtype)) + other_bytes) / 1e9)


def _count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())
