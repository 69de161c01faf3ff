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
from torch.nn.functional import gelu
from torch.nn.utils.rnn import pad_sequence
from transformers.audio_utils import mel_filter_bank

from wl.data.audio import SAMPLE_RATE
from wl.runtime.batching import map_batched
from wl.runtime.hardware import as_bias, attend, batch_budget, recomputed

FFT_SAMPLES, HOP_SAMPLES = 400, 160
FRAME_SAMPLES = 2 * HOP_SAMPLES
DENSE_SILENCE = 32  # frames after the speech that are all kept


class Frames(NamedTuple):
    """A batch of encoder output."""

    states: Tensor  # [batch, frames, width]
    bias: Tensor  # [batch, 1, 1, frames]: the log of how many frames each stands for; -inf for batch padding

    @classmethod
    def stack(cls, features: Sequence[Tensor], device: torch.device, dtype: torch.dtype) -> "Frames":
        states = pad_sequence(list(features), batch_first=True).to(device, dtype)
        lengths = torch.tensor([len(clip) for clip in features], device=device)
        visible = torch.arange(states.shape[1], device=device) < lengths[:, None]
        return cls(states, as_bias(visible, dtype)[:, None, None])

    @classmethod
    def join(cls, clips: Sequence[tuple[Tensor, Tensor]]) -> "Frames":
        """From each clip's states [frames, width] and bias [frames]."""
        bias = pad_sequence([bias for _, bias in clips], batch_first=True, padding_value=-torch.inf)
        return cls(pad_sequence([states for states, _ in clips], batch_first=True), bias[:, None, None])

    def select(self, clips: Tensor | list[int]) -> "Frames":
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


def encode(model: Any, clips: Sequence[np.ndarray], padding_frames: int | None, checkpointing: bool = False) -> Frames:
    """`padding_frames` stand for the silence; None encodes the whole window."""
    encoder, window = model.model.encoder, model.config.max_source_positions
    layouts = [frame_layout(speech_frames(clip), window, padding_frames) for clip in clips]
    positions = pad_sequence([positions for positions, _ in layouts], batch_first=True).to(model.device)
    weights = pad_sequence([weights for _, weights in layouts], batch_first=True, padding_value=-torch.inf)
    bias = weights[:, None, None].to(model.device, model.dtype)

    length = positions.shape[1]
    # One spare frame keeps the convolutions' edge away from the frames that are used.
    mel = log_mel(clips, min(length + 1, window), model.config.num_mel_bins, model.device).to(model.dtype)
    states = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).mT[:, :length]  # [batch, frames, width]
    states = encoder.embed_positions.weight[positions] + states
    for layer in encoder.layers:
        states = recomputed(checkpointing, _encoder_layer, layer, states, bias)
    return Frames(encoder.layer_norm(states), bias)


def _encoder_layer(layer: Any, states: Tensor, bias: Tensor) -> Tensor:
    attention, normed = layer.self_attn, layer.self_attn_layer_norm(states)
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
    return len(frame_layout(speech, model.config.max_source_positions, padding_frames)[0])


def log_mel(clips: Sequence[np.ndarray], frames: int, mels: int, device: torch.device) -> Tensor:
    """[batch, mels, 2 * frames]: the start of Whisper's spectrogram."""
    samples = torch.zeros(len(clips), frames * FRAME_SAMPLES)
    for row, clip in zip(samples.numpy(), clips, strict=True):
        row[: len(clip)] = clip
    taper = torch.hann_window(FFT_SAMPLES, device=device)
    spectrum = torch.stft(samples.to(device), FFT_SAMPLES, HOP_SAMPLES, window=taper, return_complex=True)[..., :-1]
    power = spectrum.real.square() + spectrum.imag.square()
    with torch.autocast(device.type, enabled=False):
        level = (_mel_filters(mels).to(device) @ power).clamp(min=1e-10).log10()
    return (level.maximum(level.amax((1, 2), keepdim=True) - 8) + 4) / 4


def keys_and_values(attention: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    return _heads(attention, attention.k_proj(states)), _heads(attention, attention.v_proj(states))


def attention_output(attention: Any, states: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    mixed = attend(_heads(attention, attention.q_proj(states)), keys, values, bias)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def feed_forward(layer: Any, states: Tensor) -> Tensor:
    return layer.fc2(gelu(layer.fc1(layer.final_layer_norm(states))))


def _heads(attention: Any, states: Tensor) -> Tensor:
    """[batch, length, width] -> [batch, heads, length, head width]"""
    return states.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2).contiguous()


@cache
def _mel_filters(mels: int) -> Tensor:
    filters = mel_filter_bank(FFT_SAMPLES // 2 + 1, mels, 0, SAMPLE_RATE / 2, SAMPLE_RATE, "slaney", "slaney")
    return torch.from_numpy(filters.T).float()
