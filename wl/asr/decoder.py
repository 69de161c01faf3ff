"""Whisper's decoder over a tree of tokens.

All of a clip's beams lie along the query axis. They share one copy of the audio's keys and values, and one cache of
past tokens in which each beam sees only its own ancestors, so nothing is copied when beams are reordered.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, linear

from wl.asr.encoder import Frames, attention_output, feed_forward, keys_and_values
from wl.models.prefix_tree import PrefixTree
from wl.runtime.hardware import as_bias, batch_budget, recomputed


def decoding_size(frames: int, tokens: int) -> int:
    """What a clip takes of `decoding_budget`, with this many tokens in flight. Their logits weigh about 20 frames."""
    return frames + 20 * tokens


def decoding_budget(model: Any) -> int:
    return batch_budget(8 * model.config.decoder_layers * model.config.d_model, on_cpu=16_000)


class Decoding:
    """The decoder's state for one batch of clips."""

    def __init__(self, model: Any, frames: Frames, dropout: float = 0.0, checkpointing: bool = False) -> None:
        self.decoder = model.model.decoder
        self.dropout, self.checkpointing = dropout, checkpointing
        self.audio_bias = frames.bias
        # For each layer, keys and values of [batch, heads, frames or past tokens, head width].
        self.audio = [keys_and_values(layer.encoder_attn, frames.states) for layer in self.decoder.layers]
        self.past: list[tuple[Tensor, Tensor]] = []

    def feed(self, tokens: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """Tokens [batch, new] and what each sees [batch, 1, new, past + new] -> states [batch, new, width]."""
        states = self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[positions]
        bias = as_bias(visible, self.audio_bias.dtype)
        past = []
        for index in range(len(self.decoder.layers)):
            earlier = self.past[index] if self.past else None
            states, keys, values = recomputed(self.checkpointing, self._layer, index, states, bias, earlier)
            past.append((keys, values))
        self.past = past
        return self.decoder.layer_norm(states)

    def _layer(
        self, index: int, states: Tensor, bias: Tensor, earlier: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The new states, and the layer's KV cache."""
        layer = self.decoder.layers[index]
        normed = layer.self_attn_layer_norm(states)
        keys, values = keys_and_values(layer.self_attn, normed)
        if earlier:
            keys, values = torch.cat([earlier[0], keys], 2), torch.cat([earlier[1], values], 2)
        states = self._add(states, attention_output(layer.self_attn, normed, keys, values, bias))
        normed = layer.encoder_attn_layer_norm(states)
        states = self._add(states, attention_output(layer.encoder_attn, normed, *self.audio[index], self.audio_bias))
        return self._add(states, feed_forward(layer, states)), keys, values

    def start(self, prompts: Tensor) -> Tensor:
        """Begin again from prompts [batch, length] -> states [batch, length, width]."""
        self.past = []
        positions = torch.arange(prompts.shape[1], device=prompts.device)
        return self.feed(prompts, positions, (positions <= positions[:, None])[None, None])

    def logits(self, states: Tensor) -> Tensor:
        # On a strided input, the product would copy the weights once for each clip.
        return linear(states.contiguous(), self.decoder.embed_tokens.weight)

    def keep_clips(self, clips: Tensor) -> None:
        self.audio_bias = self.audio_bias[clips]
        self.audio = [(keys[clips], values[clips]) for keys, values in self.audio]
        self.past = [(keys[clips], values[clips]) for keys, values in self.past]

    def keep_past(self, tokens: Tensor) -> None:
        """Keep only these [batch, kept] of the past tokens."""
        clips = torch.arange(len(tokens), device=tokens.device)[:, None]
        self.past = [
            (keys[clips, :, tokens].transpose(1, 2), values[clips, :, tokens].transpose(1, 2))
            for keys, values in self.past
        ]

    def _add(self, states: Tensor, update: Tensor) -> Tensor:
        return states + (dropout(update, self.dropout) if self.dropout else update)


def tree_logits(
    model: Any, frames: Frames, tree: PrefixTree, dropout: float = 0.0, checkpointing: bool = False
) -> Tensor:
    """[predictors, vocabulary], by teacher forcing."""
    decoding = Decoding(model, frames, dropout, checkpointing)
    return decoding.logits(tree.predicting(decoding.feed(tree.tokens, tree.positions, tree.visible)))
