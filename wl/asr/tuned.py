"""A Whisper decoder that works from stored speech frames: it proposes transcripts, and scores others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import decoding_budget, decoding_size, tree_logits
from wl.asr.encoder import Frames
from wl.asr.lists import Clip, NbestDecoder
from wl.asr.settings import Guards, NbestSettings
from wl.data.dataset import Utterance
from wl.models.adapters import add_lora, load_adapter, mixed_precision, save_adapter
from wl.models.prefix_tree import Branches, PrefixTree
from wl.runtime.batching import map_batched
from wl.runtime.hardware import best_device
from wl.schema.rows import Hypothesis

LORA_TARGETS = r".*\.decoder\.layers\..*(_proj|fc\d)"


def make_tunable(model: Any, lora_rank: int) -> None:
    """The encoder and the embeddings stay frozen."""
    if lora_rank:
        add_lora(model, lora_rank, LORA_TARGETS)
    else:
        model.model.decoder.layers.requires_grad_(True)


@dataclass
class TunedDecoder:
    whisper: Whisper

    def __post_init__(self) -> None:
        self._base = self.whisper.decoder_fingerprint  # as it was before tuning

    @classmethod
    def load(cls, name: str, lora_rank: int, dtype: torch.dtype) -> "TunedDecoder":
        decoder = cls(Whisper.load(name, best_device(), dtype))
        make_tunable(decoder.whisper.model, lora_rank)
        return decoder

    def save(self, path: Path, dev_wer: float) -> None:
        save_adapter(path, self.whisper.model, self.whisper.name, self._base, dev_wer)

    def restore(self, path: Path) -> None:
        load_adapter(path, self.whisper.model, self.whisper.name, self._base)

    @property
    def embeddings(self) -> torch.Tensor:
        """Never trained, so they tell the model's device and number format."""
        return self.whisper.model.model.decoder.embed_tokens.weight

    @torch.no_grad()
    def propose(self, utterances: Sequence[Utterance], beams: int) -> list[tuple[Hypothesis, ...]]:
        # Its no-speech token was never trained on speech frames alone, and selection has other candidates to try.
        lister = NbestDecoder(self.whisper, NbestSettings(n=beams, guards=Guards(no_speech=None, temperatures=())))

        def propose_batch(batch: list[Utterance]) -> list[tuple[Hypothesis, ...]]:
            return lister.lists(self.frames(batch), [Clip(each.frames, each.language) for each in batch])

        with mixed_precision(self.embeddings):
            return map_batched(
                propose_batch,
                utterances,
                [decoding_size(each.frames, beams) for each in utterances],
                decoding_budget(self.whisper.model),
            )

    @torch.no_grad()
    def score(self, utterances: Sequence[Utterance], texts: Sequence[Sequence[str]]) -> list[list[float]]:
        """The log-probability of each text; -inf for one longer than Whisper can write."""
        trees = [self.branches(utterance, choices) for utterance, choices in zip(utterances, texts, strict=True)]
        fits = [[len(tokens) <= self.whisper.max_tokens for tokens in tree.continuations] for tree in trees]
        trees = [
            Branches(prompt, [tokens if fit else [self.whisper.end] for tokens, fit in zip(choices, row, strict=True)])
            for (prompt, choices), row in zip(trees, fits, strict=True)
        ]

        def score_batch(rows: list[int]) -> list[list[float]]:
            tree = PrefixTree.build([trees[row] for row in rows], self.embeddings.device)
            frames = self.frames([utterances[row] for row in rows])
            return tree.by_row(tree.logprobs(tree_logits(self.whisper.model, frames, tree)))

        sizes = [decoding_size(utterance.frames, tree.size) for utterance, tree in zip(utterances, trees, strict=True)]
        with mixed_precision(self.embeddings):
            scores = map_batched(score_batch, range(len(trees)), sizes, decoding_budget(self.whisper.model))
        return [
            [score if fit else -torch.inf for score, fit in zip(*row, strict=True)]
            for row in zip(scores, fits, strict=True)
        ]

    def branches(self, utterance: Utterance, texts: Sequence[str]) -> Branches:
        return Branches(self.whisper.prompt(utterance.language), [self.whisper.tokens(text) for text in texts])

    def frames(self, utterances: Sequence[Utterance]) -> Frames:
        features = [utterance.load_features() for utterance in utterances]
        return Frames.stack(features, self.embeddings.device, self.embeddings.dtype)
