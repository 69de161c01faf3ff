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
from wl.llm.guide import Guidance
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
        self.whisper_layer = _whisper_layer(index, llm, whisper)
        self.whisper_heads = whisper.decoder_attention_heads
        self.heads, self.head_width = llm.num_attention_heads, head_width(llm)
        self.has_template = config.start == "identity"
        self.scales = nn.Parameter(torch.ones(2, whisper.d_model))  # of the keys' and the values' RMS norms
        self.bottlenecks = nn.ModuleList(Bottleneck(whisper.d_model, config) for _ in range(1 if config.shared else 2))
        self.query_map = nn.Parameter(torch.eye(self.head_width))
        self.head_mix = nn.Parameter(torch.eye(self.heads))
        self.gate = nn.Parameter(torch.tensor(config.first_gate))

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


class GuidedAudioAdapter(nn.Module):
    """Starts from one Whisper layer's own cross-attention. It adapts no frame, so long clips are cheap."""

    def __init__(self, index: int, llm: Any, whisper: Any, config: AudioConfig) -> None:
        super().__init__()
        self.whisper_layer = _whisper_layer(index, llm, whisper)
        width, narrow = llm.num_attention_heads * head_width(llm), max(1, whisper.d_model // config.reduction)
        self.query_down = nn.Parameter(torch.randn(width, narrow) / width**0.5)
        self.query_up = nn.Parameter(torch.zeros(narrow, whisper.d_model))
        self.output = nn.Parameter(torch.randn(whisper.d_model, width) / whisper.d_model**0.5)
        self.gate = nn.Parameter(torch.tensor(config.first_gate))

    def forward(self, queries: Tensor, guide: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """`queries` and the result have the LLM's heads. The `guide` queries, keys and values have Whisper's."""
        own = _normalised(_joined(queries)) @ self.query_down @ self.query_up
        heard = _joined(attend(guide + _split(own, guide), keys, values, bias))
        return self.gate * _split(_normalised(heard) @ self.output, queries)


class Fusion(nn.Module):
    """Every adapted layer's adapters, and the frozen parts of Whisper that feed them."""

    def __init__(self, llm: Any, config: LlmConfig, audio: AudioConfig, whisper: Any | None) -> None:
        super().__init__()
        layers = range(min(config.first_layer, llm.num_hidden_layers - 1), llm.num_hidden_layers)
        self.prompts, self.audio, self.projections = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleList()
        self.frame_width = 0  # of all the keys that are held for a frame of audio
        if config.prompt_rows:
            key_norm = config.key_norm is not False
            self.prompts.update({str(i): PromptAdapter(config.prompt_rows, llm.hidden_size, key_norm) for i in layers})
        if whisper is None:
            return
        adapter = GuidedAudioAdapter if audio.guided else AudioAdapter
        self.audio.update({str(i): adapter(i, llm, whisper.config, audio) for i in layers[:: audio.every]})
        decoder = whisper.model.decoder.requires_grad_(False)
        if audio.guided:
            self.guide = decoder  # so that it goes to the same device
            self.frame_width = len(decoder.layers) * whisper.config.d_model
        else:
            self.frame_width = len(self.audio) * llm.num_attention_heads * head_width(llm)
            self.projections.extend(
                nn.ModuleList([layer.encoder_attn.k_proj, layer.encoder_attn.v_proj]) for layer in decoder.layers
            )


@dataclass
class FusedBatch:
    """The adapters, bound to one batch's audio. The model's `forward` carries it to the attention function."""

    fusion: Fusion
    frames: Frames | None
    reuse: bool = False  # keep each layer's keys and values for later passes
    guidance: Guidance | None = None  # for guided adapters
    _projected: dict[int, KeysValues] = field(default_factory=dict)
    _adapted: dict[int, KeysValues] = field(default_factory=dict)

    def terms(self, attention: Any, queries: Tensor) -> list[Tensor]:
        """What this layer adds to its self-attention, each [batch, heads, length, head width]."""
        terms, layer = [], str(attention.layer_idx)
        if layer in self.fusion.prompts:
            terms.append(self.fusion.prompts[layer](attention, queries))
        if layer in self.fusion.audio and self.frames is not None:
            adapter: Any = self.fusion.audio[layer]
            terms.append(adapter(queries, *self._audio_for(adapter), self.frames.bias))
        return terms

    def keep_rows(self, kept: Tensor) -> None:
        self.frames = self.frames and self.frames.select(kept)
        self._adapted = {layer: (keys[kept], values[kept]) for layer, (keys, values) in self._adapted.items()}
        self._projected = {}
        if self.guidance:
            self.guidance.keep_rows(kept)

    def _audio_for(self, adapter: Any) -> tuple[Tensor, ...]:
        if self.guidance:
            return self.guidance.cross_attention(adapter.whisper_layer)
        keys_values = self._adapted.get(adapter.index) or adapter.keys_and_values(*self._project(adapter))
        if self.reuse:
            self._adapted[adapter.index] = keys_values
        return keys_values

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


def _whisper_layer(index: int, llm: Any, whisper: Any) -> int:
    return int(index * whisper.decoder_layers // llm.num_hidden_layers)


def _joined(heads: Tensor) -> Tensor:
    """[batch, heads, length, head width] -> [batch, length, width]"""
    return heads.transpose(1, 2).flatten(2)


def _split(states: Tensor, like: Tensor) -> Tensor:
    """The reverse, into as many heads as `like` has."""
    return states.unflatten(-1, (like.shape[1], -1)).transpose(1, 2)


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
