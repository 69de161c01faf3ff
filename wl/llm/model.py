"""A frozen LLaMA-family model with our adapters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

from wl.asr.encoder import Frames
from wl.llm.fusion import ATTENTION, FusedBatch, Fusion, head_width
from wl.llm.norm import fuse_norms
from wl.models.adapters import add_lora, lora_layers
from wl.models.attention import KvCache, as_bias, recomputed
from wl.models.prefix_tree import PrefixTree
from wl.models.pretrained import SETTINGS_FILES, fetch, load_pretrained
from wl.runtime.hardware import batch_budget, placement
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.schema.limits import MAX_PROMPT_TOKENS

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
LORA_TARGETS = r".*\.layers\.\d+\..*_proj"


def llm_config(name: str) -> Any:
    config = AutoConfig.from_pretrained(fetch(name, SETTINGS_FILES), trust_remote_code=False)
    if config.model_type not in FAMILIES:
        raise WlError(f"{name} is a {config.model_type} model; the LLM must be one of: {', '.join(FAMILIES)}")
    return config


class AdaptedLlm(nn.Module):
    def __init__(self, base: Any, config: Config, whisper: Any | None) -> None:
        """`base` uses the attention named `ATTENTION`; `whisper` is the model whose encoder gives the features."""
        super().__init__()
        self.base = base.requires_grad_(False)
        self.checkpointing = config.train.checkpointing
        fuse_norms(base)
        if config.llm.lora_rank:
            add_lora(base, config.llm.lora_rank, LORA_TARGETS)
        self.fusion = Fusion(base.config, config.llm, config.audio, whisper)

    @classmethod
    def load(cls, config: Config, whisper: Any | None, device: torch.device | None = None) -> AdaptedLlm:
        assert config.llm.name is not None
        best, dtype = placement(config.train.precision)
        device = device or best
        options: dict[str, Any] = {"config": llm_config(config.llm.name)}
        if config.llm.four_bit:
            if find_spec("bitsandbytes") is None:
                raise WlError('llm.four_bit needs bitsandbytes: install the "4bit" extra')
            options["quantization_config"] = BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        base = load_pretrained(
            AutoModelForCausalLM,
            config.llm.name,
            dtype=dtype,
            attn_implementation=ATTENTION,
            device_map=device,
            **options,
        )
        return cls(base, config, whisper).to(device)

    @property
    def embeddings(self) -> Tensor:
        """Never quantised or sharded, so they tell the model's device and number format."""
        return self.base.get_input_embeddings().weight

    @property
    def hears_audio(self) -> bool:
        return len(self.fusion.audio) > 0

    @property
    def max_tokens(self) -> int:
        """Our masks know no sliding window, so sequences must fit inside it."""
        config = self.base.config
        window = getattr(config, "sliding_window", None) or MAX_PROMPT_TOKENS
        return int(min(MAX_PROMPT_TOKENS, config.max_position_embeddings, window))

    @property
    def inference_tokens(self) -> int:
        """How many tokens an inference batch may hold: each needs its cache, and may need logits."""
        config = self.base.config
        cache = 4 * config.num_hidden_layers * config.num_key_value_heads * head_width(config)
        return batch_budget(2 * cache + 10 * config.vocab_size, on_cpu=2_048)

    def audio_tokens(self, frames: int) -> int:
        """As many tokens' cache takes the room of these frames' keys and values."""
        config = self.base.config
        token_width = config.num_hidden_layers * config.num_key_value_heads * head_width(config)
        return int(frames * self.fusion.frame_width / token_width)

    def bind_audio(self, features: Sequence[Tensor] | None, reuse: bool = False) -> FusedBatch:
        frames = Frames.stack(features, self.embeddings.device, self.embeddings.dtype) if features else None
        return FusedBatch(self.fusion, frames, reuse)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor,
        visible: Tensor | None,
        fused: FusedBatch | None,
        cache: KvCache | None = None,
    ) -> Tensor:
        """Tokens [batch, new] -> states [batch, new, width]. In a `cache`, a token's slot is its position.

        `visible` [batch, 1, new, seen] covers the cache, or else the new tokens. With none, each sees those before it.
        """
        if fused and fused.guidance:
            fused.guidance.follow(tokens, positions, visible, cache)
        body = self.base.model
        states = body.embed_tokens(tokens)
        inputs = {
            "attention_mask": None if visible is None else as_bias(visible, states.dtype),
            "position_embeddings": body.rotary_emb(states, positions),
            "fused": fused,
            "stored": cache and (cache, positions),
        }
        for layer in body.layers:
            states = recomputed(self.checkpointing and torch.is_grad_enabled(), partial(layer, **inputs), states)
        return body.norm(states)

    def logits(self, states: Tensor) -> Tensor:
        return self.base.lm_head(states)

    def logprobs(self, tree: PrefixTree, fused: FusedBatch | None) -> Tensor:
        """[continuations]. Logits are computed only where a continuation needs them."""
        visible = tree.visible if max(tree.counts) > 1 else None  # without a mask, the fastest kernel can run
        return tree.logprobs(self.logits(tree.predicting(self(tree.tokens, tree.positions, visible, fused))))

    @contextmanager
    def without_lora(self) -> Iterator[None]:
        layers = lora_layers(self.base)
        for layer in layers:
            layer.enable_adapters(False)
        try:
            yield
        finally:
            for layer in layers:
                layer.enable_adapters(True)
