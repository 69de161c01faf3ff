"""Whisper's frozen decoder reads along with the LLM, and shows the audio branch where to listen.

A few hours of speech cannot teach new attention to follow the audio, but Whisper's already does.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import WatchedDecoding
from wl.asr.encoder import Frames
from wl.models.attention import KvCache


class Guide:
    def __init__(self, whisper: Whisper, llm_tokenizer: Any, llm_vocabulary_size: int) -> None:
        """Whisper gets one token for each of the LLM's, so that they share masks: the last of its own spelling."""
        self.whisper, tokenizer = whisper, llm_tokenizer.backend_tokenizer
        letter = tokenizer.encode("a", add_special_tokens=False).ids  # alone, a token may lose its leading space
        texts = tokenizer.decode_batch([[*letter, token] for token in range(llm_vocabulary_size)])
        spellings = whisper.tokenizer.encode_batch_fast([text[1:] or " " for text in texts], add_special_tokens=False)
        self.translation = torch.tensor([spelling.ids[-1] for spelling in spellings])


class Guidance:
    """The guide's state for one batch. It sees Whisper's own prompt, and then only the LLM's response."""

    def __init__(self, guide: Guide, frames: Frames, languages: Sequence[str], prompt_lengths: Sequence[int]) -> None:
        device = frames.states.device
        self._translation = guide.translation.to(device)
        self._decoding = WatchedDecoding(guide.whisper.model, frames)
        self._last_position = guide.whisper.model.config.max_target_positions - 1
        self._prompts = torch.tensor([guide.whisper.prompt(code) for code in languages], device=device)
        self._starts = torch.tensor(prompt_lengths, device=device)[:, None] - 1  # where the response is first predicted
        self._queries: dict[int, Tensor] = {}

    @torch.no_grad()
    def follow(self, tokens: Tensor, positions: Tensor, visible: Tensor | None, cache: KvCache | None) -> None:
        """Read what the LLM is about to. The two prompts' last tokens share a place, and the rest goes in front."""
        front = self._prompts[:, :-1]
        (batch, ahead), positions = front.shape, positions.expand_as(tokens)
        slots = torch.arange(ahead + (cache.capacity if cache else tokens.shape[1]), device=tokens.device)
        leading, seen = slots[:ahead].expand(batch, -1), slots[ahead:] - ahead
        if visible is None:
            visible = seen <= positions[:, None, :, None]
        visible = pad(visible & (seen >= self._starts[:, None, None]), (ahead, 0), value=True)
        visible = torch.cat([slots <= leading[:, None, :, None], visible], 2)  # [batch, 1, ahead + new, ahead + seen]

        into_response = positions - self._starts
        own_tokens = self._translation[tokens].where(into_response != 0, self._prompts[:, -1:])
        own_positions = (ahead + into_response).clamp(0, self._last_position)
        self._decoding.cache.capacity = len(slots)
        self._decoding.feed(
            torch.cat([front, own_tokens], 1),
            torch.cat([leading, own_positions], 1),
            visible,
            torch.cat([leading, ahead + positions], 1) if cache else None,
        )
        in_response = (into_response >= 0)[:, None, :, None]
        self._queries = {layer: each[:, :, ahead:] * in_response for layer, each in self._decoding.queries.items()}

    def cross_attention(self, layer: int) -> tuple[Tensor, Tensor, Tensor]:
        """That Whisper layer's queries for the tokens last followed, and its keys and values for the audio."""
        return self._queries[layer], *self._decoding.audio[layer]

    def keep_rows(self, kept: Tensor) -> None:
        self._decoding.keep(kept, None)
        self._prompts, self._starts = self._prompts[kept], self._starts[kept]
