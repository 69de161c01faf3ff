"""When each word of a transcript is spoken, read from the decoder's attention to the audio.

The method is Whisper's own: a few cross-attention heads follow the speech, and the best monotonic path through their
weights gives each token its frames. It times any text, so it serves corrected transcripts too.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from torch.nn.functional import pad

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import WatchedDecoding
from wl.asr.encoder import FRAME_SAMPLES, encode, speech_frames
from wl.data.audio import SAMPLE_RATE

MEDIAN_FRAMES = 7
PUNCTUATION = '.,;:?!…"”»)。、，；：？！」،؟।'


@torch.inference_mode()
def word_times(whisper: Whisper, clip: np.ndarray, words: Sequence[str], language: str) -> list[tuple[float, float]]:
    """Each word's start and end, in seconds into the clip. A word includes the space before it, if it has one."""
    if "".join(words).isupper():  # Whisper does not write in capitals, and follows them badly
        words = [word.lower() for word in words]
    # Punctuation is timed apart from its word, because the decoder spends the pause that follows on it.
    parts = [part for word in words for part in _word_and_punctuation(word)]
    spellings = [whisper.tokenizer.encode(part, add_special_tokens=False).ids for part in parts]
    tokens = [token for spelling in spellings for token in spelling]
    frames = speech_frames(clip)
    if len(tokens) < min(whisper.max_tokens, frames):
        starts = monotonic_starts(_affinity(whisper, clip, tokens, language))
    else:  # more text than anyone could say, or than the decoder can read
        starts = np.linspace(0, frames, len(tokens) + 1)
    edges = starts[np.cumsum([0, *map(len, spellings)])] * FRAME_SAMPLES
    seconds = (np.minimum(edges, len(clip)) / SAMPLE_RATE).tolist()
    return list(zip(seconds[0:-1:2], seconds[1::2], strict=True))


def monotonic_starts(affinity: np.ndarray) -> np.ndarray:
    """[tokens, frames] -> each token's first frame, on the best path that gives every token at least one."""
    totals = np.pad(affinity.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    best = np.r_[0.0, np.full(affinity.shape[1], -np.inf)]  # by how many frames the tokens so far cover
    merits = []  # for each token, of starting at each frame
    for total in totals:
        merits.append(best - total)
        best = total + np.r_[-np.inf, np.maximum.accumulate(merits[-1])[:-1]]
    starts = [affinity.shape[1]]
    for merit in reversed(merits):
        starts.append(int(merit[: starts[-1]].argmax()))
    return np.array(starts[:0:-1])


def _word_and_punctuation(word: str) -> tuple[str, str]:
    bare = word.rstrip(PUNCTUATION) or word
    return bare, word[len(bare) :]


def _affinity(whisper: Whisper, clip: np.ndarray, tokens: list[int], language: str) -> np.ndarray:
    """[tokens + 1, frames]: how much the decoder looks at each frame as it writes each token, and then its end."""
    model, prompt = whisper.model, whisper.prompt(language)
    decoding = WatchedDecoding(model, encode(model, [clip], whisper.padding_frames))
    decoding.start(torch.tensor([prompt + tokens], device=model.device))

    affinity = torch.zeros(len(tokens) + 1, speech_frames(clip))
    for layer, head in _alignment_heads(model):
        keys = decoding.audio[layer][0][0, head, : affinity.shape[1]].float().cpu()  # [frames, head width]
        queries = decoding.queries[layer][0, head, len(prompt) - 1 :].float().cpu()  # [tokens + 1, head width]
        weights = (queries @ keys.T / keys.shape[1] ** 0.5).softmax(-1)
        standard = (weights - weights.mean(0)) / weights.std(0, correction=0).clamp(min=1e-12)
        padded = pad(standard, (MEDIAN_FRAMES // 2,) * 2, mode="replicate")
        affinity += padded.unfold(-1, MEDIAN_FRAMES, 1).median(-1).values
    return affinity.numpy()


def _alignment_heads(model: Any) -> list[tuple[int, int]]:
    """The checkpoint's list of (layer, head). A student may inherit one that names layers it lacks."""
    layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
    listed = getattr(model.generation_config, "alignment_heads", None)
    if listed and all(layer < layers for layer, _ in listed):
        return listed
    return list(product(range(layers // 2, layers), range(heads)))
