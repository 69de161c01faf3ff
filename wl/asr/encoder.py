"""Whisper's encoder, without paying for the silence that pads every clip to 30 s.

Whisper was trained with that silence, and cutting it off wrecks decoding. But silent frames differ only in position,
so an evenly spaced few can stand for the rest: each counts in attention as often as the frames it replaces. That is
an approximation, and some checkpoints cannot bear it: `Whisper.padding_frames` says how far each may go.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, pad
from torch.nn.utils.rnn import pad_sequence
from transformers.audio_utils import mel_filter_bank

from wl.asr.augmentation import at_random_speed, with_masks
from wl.data.audio import SAMPLE_RATE
from wl.models.attention import as_bias, attend, recomputed
from wl.runtime.batching import map_batched
from wl.runtime.hardware import batch_budget, fixed_size

FFT_SAMPLES, HOP_SAMPLES = 400, 160
FRAME_SAMPLES = 2 * HOP_SAMPLES
DENSE_SILENCE = 32  # frames after the speech that are all kept


class Frames(NamedTuple):
    """A batch of encoder output."""

    states: Tensor  # [batch, frames, width]
    bias: Tensor  # [batch, 1, 1, frames]: the log of how many frames each stands for; -inf for batch padding

    @classmethod
    def stack(cls, features: Sequence[Tensor], device: torch.device, dtype: torch.dtype) -> Frames:
        states = pad_sequence(list(features), batch_first=True).to(device, dtype)
        lengths = torch.tensor([len(clip) for clip in features], device=device)
        visible = torch.arange(states.shape[1], device=device) < lengths[:, None]
        return cls(states, as_bias(visible, dtype)[:, None, None]).at_fixed_size()

    @classmethod
    def join(cls, clips: Sequence[tuple[Tensor, Tensor]]) -> Frames:
        """From each clip's states [frames, width] and bias [frames]."""
        states, biases = zip(*clips, strict=True)
        bias = pad_sequence(list(biases), batch_first=True, padding_value=-torch.inf)
        return cls(pad_sequence(list(states), batch_first=True), bias[:, None, None]).at_fixed_size()

    def at_fixed_size(self) -> Frames:
        length = self.states.shape[1]
        if spare := fixed_size(length, self.states.device) - length:
            return Frames(pad(self.states, (0, 0, 0, spare)), pad(self.bias, (0, spare), value=-torch.inf))
        return self

    def select(self, clips: Tensor | list[int]) -> Frames:
        return Frames(self.states[clips], self.bias[clips])


def speech_frames(clip: np.ndarray) -> int:
    return max(1, math.ceil(len(clip) / FRAME_SAMPLES))


def frame_layout(speech: int, window: int, padding_frames: int | None) -> tuple[Tensor, Tensor]:
    """The positions to encode, and the log of how many frames each stands for."""
    dense = speech + DENSE_SILENCE
    if padding_frames is None or dense + padding_frames >= window:
        return torch.arange(window), torch.zeros(window)
    stride = (window - dense) / padding_frames
    thinned = (dense + (torch.arange(padding_frames) + 0.5) * stride).long()
    weights = torch.cat([torch.zeros(dense), torch.full((padding_frames,), math.log(stride))])
    return torch.cat([torch.arange(dense), thinned]), weights


def encode(
    model: Any,
    clips: Sequence[np.ndarray],
    padding_frames: int | None,
    checkpointing: bool = False,
    augment: bool = False,
) -> Frames:
    """`padding_frames` stand for the silence; None encodes the whole window."""
    encoder, window = model.model.encoder, model.config.max_source_positions
    if augment:
        clips = [at_random_speed(clip, window * FRAME_SAMPLES) for clip in clips]
    layouts = [frame_layout(speech_frames(clip), window, padding_frames) for clip in clips]
    positions = pad_sequence([positions for positions, _ in layouts], batch_first=True).to(model.device)
    weights = pad_sequence([weights for _, weights in layouts], batch_first=True, padding_value=-torch.inf)
    bias = weights[:, None, None].to(model.device, model.dtype)

    length = positions.shape[1]
    # One spare frame keeps the convolutions' edge away from the frames that are used.
    mel = log_mel(clips, min(length + 1, window), model.config.num_mel_bins, model.device)
    if augment:
        mel = with_masks(mel, torch.tensor([2 * speech_frames(clip) for clip in clips], device=model.device))
    states = gelu(encoder.conv2(gelu(encoder.conv1(mel.to(model.dtype))))).mT[:, :length]  # [batch, frames, width]
    states = encoder.embed_positions.weight[positions] + states
    for layer in encoder.layers:
        states = recomputed(checkpointing, _encoder_layer, layer, states, bias)
    return Frames(normalised(encoder.layer_norm, states), bias)


def _encoder_layer(layer: Any, states: Tensor, bias: Tensor) -> Tensor:
    attention, normed = layer.self_attn, normalised(layer.self_attn_layer_norm, states)
    states = states + attention_output(attention, normed, *keys_and_values(attention, normed), bias)
    return states + feed_forward(layer, states)


def encode_each(model: Any, clips: Sequence[np.ndarray], padding_frames: int | None) -> list[tuple[Tensor, Tensor]]:
    """Each clip's states and bias, encoded in the small batches that are fastest."""

    def encode_batch(batch: list[np.ndarray]) -> list[tuple[Tensor, Tensor]]:
        states, bias = encode(model, batch, padding_frames)
        return list(zip(states, bias.flatten(1), strict=True))

    sizes = [encoded_frames(model, speech_frames(clip), padding_frames) for clip in clips]
    return map_batched(encode_batch, clips, sizes, batch_budget(40 * model.config.d_model, on_cpu=1_000))


def encoded_frames(model: Any, speech: int, padding_frames: int | None) -> int:
    window = model.config.max_source_positions
    return min(window, speech + DENSE_SILENCE + (window if padding_frames is None else padding_frames))


def log_mel(clips: Sequence[np.ndarray], frames: int, mels: int, device: torch.device) -> Tensor:
    """[batch, mels, 2 * frames]: the start of Whisper's spectrogram."""
    speech = np.zeros((len(clips), max(map(len, clips))), np.float32)
    for row, clip in zip(speech, clips, strict=True):
        row[: len(clip)] = clip
    samples = pad(torch.from_numpy(speech).to(device), (0, frames * FRAME_SAMPLES - speech.shape[1]))
    taper = torch.hann_window(FFT_SAMPLES, device=device)
    spectrum = torch.stft(samples, FFT_SAMPLES, HOP_SAMPLES, window=taper, return_complex=True)[..., :-1]
    power = spectrum.real.square() + spectrum.imag.square()
    with torch.autocast(device.type, enabled=False):
        level = (_mel_filters(mels).to(device) @ power).clamp(min=1e-10).log10()
    return (level.maximum(level.amax((1, 2), keepdim=True) - 8) + 4) / 4


def normalised(norm: Any, states: Tensor) -> Tensor:
    """Autocast would widen the output, and each layer that reads it would narrow it again. The sums are in 32 bits."""
    with torch.autocast(states.device.type, enabled=False):
        return layer_norm(states, norm.normalized_shape, norm.weight.to(states.dtype), norm.bias.to(states.dtype))


def keys_and_values(attention: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    return split_heads(attention, attention.k_proj(states)), split_heads(attention, attention.v_proj(states))


def attention_output(attention: Any, states: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """Without `bias`, attention is causal."""
    mixed = attend(split_heads(attention, attention.q_proj(states)), keys, values, bias, causal=bias is None)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def feed_forward(layer: Any, states: Tensor) -> Tensor:
    return layer.fc2(gelu(layer.fc1(normalised(layer.final_layer_norm, states))))


def split_heads(attention: Any, states: Tensor) -> Tensor:
    """[batch, length, width] -> [batch, heads, length, head width]"""
    heads = states.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
    return heads.contiguous() if heads.device.type == "cpu" else heads  # only fused kernels take it as it lies


@cache
def _mel_filters(mels: int) -> Tensor:
    filters = mel_filter_bank(FFT_SAMPLES // 2 + 1, mels, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney")
    return torch.from_numpy(filters.T).float()
