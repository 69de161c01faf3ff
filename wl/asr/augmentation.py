"""Varying a training clip each time that it is met, so that a few hours are not learned by heart."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

SPEEDS = (0.9, 1.1)  # as in Kaldi (Ko et al., 2015): pitch and tempo change together
BANDS, WIDEST_BAND = 2, 0.15  # of the mel bins; SpecAugment (Park et al., 2019)
GAP_HOPS, GAP_SHARE = 10, 0.05  # a gap is a tenth of a second


def at_random_speed(clip: np.ndarray, most_samples: int) -> np.ndarray:
    samples = min(most_samples, round(len(clip) / float(torch.empty(()).uniform_(*SPEEDS))))
    precise = torch.tensor(clip, dtype=torch.float64)  # in 32 bits, the places in a long clip would jitter
    return interpolate(precise[None, None], samples, mode="linear", align_corners=True)[0, 0].float().numpy()


def with_masks(mel: Tensor, speech_hops: Tensor) -> Tensor:
    """Flatten random bands and moments of [batch, mels, hops], within each clip's `speech_hops` [batch]."""
    batch, mels, hops = mel.shape
    is_speech = (torch.arange(hops, device=mel.device) < speech_hops[:, None])[:, None]
    widths, places = torch.rand(2, batch, BANDS, 1, device=mel.device)
    widths = widths * WIDEST_BAND
    above_start = torch.linspace(0, 1, mels, device=mel.device) - places * (1 - widths)
    bands = ((above_start >= 0) & (above_start < widths)).any(1)[..., None]
    gaps = (torch.rand(batch, 1, hops // GAP_HOPS + 1, device=mel.device) < GAP_SHARE).repeat_interleave(GAP_HOPS, 2)
    mean = (mel * is_speech).sum((1, 2), keepdim=True) / (mels * is_speech.sum(2, keepdim=True))
    return torch.where((bands | gaps[..., :hops]) & is_speech, mean, mel)
