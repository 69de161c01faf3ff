"""The two adapters of Whispering LLaMA (Radhakrishnan et al., 2023), added inside the library's attention:

    self_attention + prompt_gate * attend(q, prompt keys, prompt values) + audio_gate * attend(q', audio keys, values)

docs/method.md gives the mapping between Whisper's and the LLM's layers and heads.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu
from transformers import AttentionInterface

from wl.asr.encoder import Frames
from wl.llm.norm import rms_normalised
from wl.models.attention import KeysValues, KvCache, attend
from wl.schema.config import AudioConfig, LlmConfig

ATTENTION = "whispering_llama"
NORM_EPSILON = 1e-5


class PromptAdapter(nn.Module):
    def __init__(self, rows: int, width: int, key_norm: bool) -> None:
        super().__init__()
        self.key_norm = key_norm
        self.rows = nn.Parameter(torch.randn(rows, width))
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, attention: Any, queries: Tensor) -> Tensor:
        batch, heads, _, head_width = queries.shape
        rows = _normalised(self.rows).to(queries.dtype)

        def project(projection: nn.Module) -> Tensor:
            grouped = projection(rows).unflatten(-1, (-1, head_width)).transpose(0, 1)  # [key heads, rows, head width]
            return grouped.repeat_interleave(heads // len(grouped), 0).expand(batch, -1, -1, -1)

        keys = project(attention.k_proj)
        if self.key_norm and hasattr(attention, "k_norm"):  # Qwen3's queries are scaled for normalised keys
            keys = attention.k_norm(keys)
        return self.gate * attend(queries, keys, project(attention.v_proj))


class Bottleneck(nn.Module):
    def __init__(self, width: int, config: AudioConfig) -> None:
        super().__init__()
        narrow = max(1, width // config.reduction)
        self.residual = config.start == "residual"
        if config.start == "identity":
            down, up = torch.eye(width, narrow), torch.eye(narrow, width)
        elif config.start == "random":
            down, up = torch.randn(width, narrow), torch.randn(narrow, width)
        else:
            down, up = torch.randn(width, narrow) / width**0.5, torch.zeros(narrow, width)
        self.down, self.up = nn.Parameter(down), nn.Parameter(up)

    def forward(self, normalised: Tensor, scale: Tensor) -> Tensor:
        # Scaling the small matrix, not the many frames, also spares the frames a gradient.
        adapted = silu(normalised @ (scale[:, None] * self.down)) @ self.up
        return adapted + normalised * scale.to(normalised.dtype) if self.residual else adapted


class AudioAdapter(nn.Module):
    def __init__(self, index: int, llm: Any, whisper: Any, config: AudioConfig) -> None:
        super().__init__()
        self.index = index
        self.whisper_layer = index * whisper.decoder_layers // llm.num_hidden_layers
        self.whisper_heads = whisper.decoder_attention_heads
        self.heads, self.head_width = llm.num_attention_heads, head_width(llm)
        self.has_template = config.start == "identity"
        self.scales = nn.Parameter(torch.ones(2, whisper.d_model))  # of the keys' and the values' RMS norms
        self.bottlenecks = nn.ModuleList(Bottleneck(whisper.d_model, config) for _ in range(1 if config.shared else 2))
        self.query_map = nn.Parameter(torch.eye(self.head_width))
        self.head_mix = nn.Parameter(torch.eye(self.heads))
        self.gate = nn.Parameter(torch.tensor(config.gate))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        mixed = (self.head_mix.T @ (queries @ self.query_map).flatten(2)).view(queries.shape)
        return self.gate * attend(mixed, keys, values, bias)

    def keys_and_values(self, whisper_keys: Tensor, whisper_values: Tensor) -> KeysValues:
        """Normalised [batch, frames, Whisper's width] -> [batch, heads, frames, head width]"""
        return (
            self._fit(self.bottlenecks[0](whisper_keys, self.scales[0])),
            self._fit(self.bottlenecks[-1](whisper_values, self.scales[1])),
        )

    def _fit(self, states: Tensor) -> Tensor:
        """Write Whisper's heads over the top-left corner of a template in the LLM's shape."""
        block = states.unflatten(-1, (self.whisper_heads, -1))  # [batch, frames, heads, head width]
        if block.shape[-1] > self.head_width:  # wider heads are cut into several
            block = pad(block, (0, -block.shape[-1] % self.head_width)).flatten(2).unflatten(-1, (-1, self.head_width))
        if block.shape[2] > self.heads:  # with too many heads, each layer hears a different run of them
            block = block.roll(-self.index * self.heads, 2)[:, :, : self.heads]
        batch, frames, heads, width = block.shape
        template = torch.eye(frames, self.head_width, dtype=block.dtype, device=block.device) * self.has_template
        fitted = template.repeat(batch, self.heads, 1, 1)
        fitted[:, :heads, :, :width] = block.transpose(1, 2)
        return fitted


class Fusion(nn.Module):
    """Every adapted layer's adapters, and the frozen Whisper projections that feed them."""

    def __init__(self, llm: Any, config: LlmConfig, audio: AudioConfig, whisper: Any | None) -> None:
        super().__init__()
        layers = range(min(config.first_layer, llm.num_hidden_layers - 1), llm.num_hidden_layers)
        self.prompts, self.audio, self.projections = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleList()
        if config.prompt_rows:
            key_norm = config.key_norm is not False
            self.prompts.update({str(i): PromptAdapter(config.prompt_rows, llm.hidden_size, key_norm) for i in layers})
        if whisper is not None:
            self.audio.update({str(i): AudioAdapter(i, llm, whisper.config, audio) for i in layers[:: audio.every]})
            for layer in whisper.model.decoder.layers:
                self.projections.append(nn.ModuleList([layer.encoder_attn.k_proj, layer.encoder_attn.v_proj]))
            self.projections.requires_grad_(False)


@dataclass
class FusedBatch:
    """The adapters, bound to one batch's audio. The model's `forward` carries it to the attention function."""

    fusion: Fusion
    frames: Frames | None
    reuse: bool = False  # keep each layer's keys and values for later passes
    _projected: dict[int, KeysValues] = field(default_factory=dict)
    _adapted: dict[int, KeysValues] = field(default_factory=dict)

    def terms(self, attention: Any, queries: Tensor) -> list[Tensor]:
        """What this layer adds to its self-attention, each [batch, heads, length, head width]."""
        terms, layer = [], str(attention.layer_idx)
        if layer in self.fusion.prompts:
            terms.append(self.fusion.prompts[layer](attention, queries))
        if layer in self.fusion.audio and self.frames is not None:
            adapter: Any = self.fusion.audio[layer]
            keys_values = self._adapted.get(adapter.index) or adapter.keys_and_values(*self._project(adapter))
            if self.reuse:
                self._adapted[adapter.index] = keys_values
            terms.append(adapter(queries, *keys_values, self.frames.bias))
        return terms

    def keep_rows(self, kept: Tensor) -> None:
        self.frames = self.frames and self.frames.select(kept)
        self._adapted = {layer: (keys[kept], values[kept]) for layer, (keys, values) in self._adapted.items()}
        self._projected = {}

    @torch.no_grad()
    def _project(self, adapter: AudioAdapter) -> KeysValues:
        assert self.frames is not None
        if adapter.whisper_layer not in self._projected:  # neighbouring layers often share one
            projections: Any = self.fusion.projections[adapter.whisper_layer]
            keys, values = (_normalised(project(self.frames.states)) for project in projections)
            self._projected = {adapter.whisper_layer: (keys, values)}
        return self._projected[adapter.whisper_layer]


def head_width(llm: Any) -> int:
    return int(getattr(llm, "head_dim", None) or llm.hidden_size // llm.num_attention_heads)


def _normalised(states: Tensor) -> Tensor:
    return rms_normalised(states, None, NORM_EPSILON)


def _fused_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    fused: FusedBatch | None = None,
    stored: tuple[KvCache, Tensor] | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Queries [batch, heads, length, head width], after the rotary embedding -> [batch, length, heads, head width]

    `stored` is a cache and the new tokens' slots in it. With no `bias`, each new token sees those before it.
    """
    if stored:
        cached = stored[0].store(module.layer_idx, stored[1], key, value)
        key, value = (key, value) if bias is None else cached
    output = attend(query, key, value, bias, causal=bias is None).transpose(1, 2)
    for term in fused.terms(module, query) if fused else ():
        output = output + term.transpose(1, 2)
    return output, None


AttentionInterface.register(ATTENTION, _fused_attention)
