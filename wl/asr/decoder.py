"""Whisper's decoder over a tree of tokens.

All of a clip's beams lie along the query axis. They share one copy of the audio's keys and values, and one cache of
past tokens in which each beam sees only its own ancestors, so nothing is copied when beams are reordered.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import dropout, linear

from wl.asr.encoder import Frames, attention_output, feed_forward, keys_and_values, normalised, split_heads
from wl.models.attention import KvCache, as_bias, recomputed
from wl.models.prefix_tree import PrefixTree
from wl.runtime.hardware import batch_budget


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
        # For each layer, keys and values of [batch, heads, frames, head width].
        self.audio = [keys_and_values(layer.encoder_attn, frames.states) for layer in self.decoder.layers]
        self.cache = KvCache(0)

    def start(self, prompts: Tensor) -> Tensor:
        """Begin again from prompts [batch, length] -> states [batch, length, width]."""
        self.cache = KvCache(prompts.shape[1])
        positions = torch.arange(prompts.shape[1], device=prompts.device)[None]
        return self.feed(prompts, positions, None, slots=positions)

    def feed(self, tokens: Tensor, positions: Tensor, visible: Tensor | None, slots: Tensor | None = None) -> Tensor:
        """Tokens [batch, new] -> states [batch, new, width].

        With `slots` [1, new] they go into the cache, and `visible` [batch, 1, new, seen] covers all of it. Without,
        it covers only them. With no `visible`, each sees those before it.
        """
        states = self.decoder.embed_tokens(tokens) + self.decoder.embed_positions.weight[positions]
        bias = None if visible is None else as_bias(visible, self.audio_bias.dtype)
        for index in range(len(self.decoder.layers)):
            states = recomputed(self.checkpointing, self._layer, index, states, bias, slots)
        return normalised(self.decoder.layer_norm, states)

    def _layer(self, index: int, states: Tensor, bias: Tensor | None, slots: Tensor | None) -> Tensor:
        layer = self.decoder.layers[index]
        normed = normalised(layer.self_attn_layer_norm, states)
        seen = keys_and_values(layer.self_attn, normed)
        if slots is not None:
            seen = self.cache.store(index, slots, *seen)
        states = self._add(states, attention_output(layer.self_attn, normed, *seen, bias))
        normed = normalised(layer.encoder_attn_layer_norm, states)
        states = self._add(states, self._listen(index, normed))
        return self._add(states, feed_forward(layer, states))

    def _listen(self, index: int, normed: Tensor) -> Tensor:
        return attention_output(self.decoder.layers[index].encoder_attn, normed, *self.audio[index], self.audio_bias)

    def logits(self, states: Tensor) -> Tensor:
        # On a strided input, the product would copy the weights once for each clip.
        return linear(states.contiguous(), self.decoder.embed_tokens.weight)

    def keep(self, clips: Tensor, slots: Tensor | None) -> None:
        """Go on with only these clips, and perhaps with only these `slots` [clips, capacity] of their cache."""
        self.cache.keep(clips, slots)
        if len(clips) < len(self.audio_bias):
            self.audio_bias = self.audio_bias[clips]
            for layer, (keys, values) in enumerate(self.audio):
                self.audio[layer] = keys.index_select(0, clips), values.index_select(0, clips)

    def _add(self, states: Tensor, update: Tensor) -> Tensor:
        return states + (dropout(update, self.dropout) if self.dropout else update)


class WatchedDecoding(Decoding):
    """Keeps each layer's last queries to the audio, [batch, heads, new, head width], which show where it listened."""

    def __init__(self, model: Any, frames: Frames) -> None:
        super().__init__(model, frames)
        self.queries: dict[int, Tensor] = {}

    def _listen(self, index: int, normed: Tensor) -> Tensor:
        attention = self.decoder.layers[index].encoder_attn
        self.queries[index] = split_heads(attention, attention.q_proj(normed))
        return super()._listen(index, normed)


def tree_logits(
    model: Any, frames: Frames, tree: PrefixTree, dropout: float = 0.0, checkpointing: bool = False
) -> Tensor:
    """[predictors, vocabulary], by teacher forcing."""
    decoding = Decoding(model, frames, dropout, checkpointing)
    return decoding.logits(tree.predicting(decoding.feed(tree.tokens, tree.positions, tree.visible)))
