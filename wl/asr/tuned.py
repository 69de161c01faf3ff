"""A Whisper that is tuned on the user's data: it proposes transcripts, and scores others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from wl.asr.checkpoint import Whisper
from wl.asr.ctc import CtcHead
from wl.asr.decoder import decoding_budget, decoding_size, tree_logits
from wl.asr.encoder import Frames, encode, encode_each, encoded_frames, speech_frames
from wl.asr.lists import Clip, NbestDecoder
from wl.asr.settings import Guards, NbestSettings
from wl.data.dataset import Utterance
from wl.data.prefetch import with_features, with_samples
from wl.models.adapters import add_lora, load_adapter, mixed_precision, save_adapter
from wl.models.prefix_tree import Branches, PrefixTree
from wl.runtime.batching import map_batched, prefetched
from wl.runtime.hardware import placement
from wl.schema.config import Config
from wl.schema.rows import Hypothesis


def make_tunable(model: Any, lora_rank: int, encoder: bool = False) -> None:
    """The layers of the decoder, and perhaps of the encoder. The embeddings and convolutions stay frozen."""
    sides = ["decoder", "encoder"] if encoder else ["decoder"]
    if lora_rank:
        add_lora(model, lora_rank, rf".*\.({'|'.join(sides)})\.layers\..*(_proj|fc\d)")
    else:
        for side in sides:
            getattr(model.model, side).layers.requires_grad_(True)


@dataclass
class TunedWhisper:
    whisper: Whisper
    padding_frames: int | None = None  # that its tuned encoder is trained through; None works from stored features
    ctc: CtcHead | None = None

    def __post_init__(self) -> None:
        self._base = self.whisper.decoder_fingerprint  # as it was before tuning
        if self.padding_frames:
            self._base += self.whisper.encoder_fingerprint
        self._taught: list[int] = []  # tokens that Whisper suppresses and the references hold
        self._decoder: NbestDecoder | None = None  # kept, as its tables take a while to build

    @classmethod
    def load(cls, config: Config) -> TunedWhisper:
        whisper = Whisper.load(str(config.audio.encoder), *placement(config.train.precision))
        tuned = cls(whisper, config.decoder.padding_frames if config.decoder.tune_encoder else None)
        make_tunable(whisper.model, config.decoder.lora_rank, bool(config.decoder.tune_encoder))
        if config.decoder.ctc_weight:
            tuned.ctc = CtcHead(whisper.model.config.d_model).to(whisper.model.device)
        return tuned

    @property
    def module(self) -> nn.Module:
        """All that may be trained. The head stays outside Whisper's own model, which is exported."""
        return nn.ModuleDict({"model": self.whisper.model.model, **({"ctc": self.ctc} if self.ctc else {})})

    def save(self, path: Path, **notes: Any) -> None:
        save_adapter(path, self.module, self.whisper.name, self._base, taught=self._taught, **notes)

    def restore(self, path: Path) -> None:
        self.teach(load_adapter(path, self.module, self.whisper.name, self._base).get("taught", []))

    def teach(self, tokens: Sequence[int]) -> None:
        """Let it write these tokens."""
        self._taught += self.whisper.allow(tokens)
        self._decoder = None

    @property
    def embeddings(self) -> torch.Tensor:
        """Never trained, so they tell the model's device and number format."""
        return self.whisper.model.model.decoder.embed_tokens.weight

    @torch.no_grad()
    def encoded(self, utterances: Sequence[Utterance]) -> list[Utterance]:
        """With the tuned encoder's output attached, where there is one."""
        if not self.padding_frames:
            return list(utterances)
        fresh = [each for each in utterances if each.encoded is None]
        (clips,) = prefetched(Utterance.load_samples, [fresh])
        with mixed_precision(self.embeddings):
            outputs = encode_each(self.whisper.model, clips, self.padding_frames)
        done = (
            replace(each, encoded=output, frames=speech_frames(clip))
            for each, output, clip in zip(fresh, outputs, clips, strict=True)
        )
        return [each if each.encoded else next(done) for each in utterances]

    @torch.no_grad()
    def propose(
        self, utterances: Sequence[Utterance], beams: int, hotwords: tuple[str, ...] | None = None, sample: bool = True
    ) -> list[tuple[Hypothesis, ...]]:
        # The first pass has judged silence, and selection has other candidates for doubtful text. But a loop that
        # fills every beam outscores them all, so that still calls for samples.
        guards = Guards(no_speech=None, mean_logprob=None) if sample else Guards(no_speech=None, temperatures=())
        settings = NbestSettings(n=beams, hotwords=hotwords, guards=guards)
        if self._decoder is None or self._decoder.settings != settings:
            self._decoder = NbestDecoder(self.whisper, settings)
        decoder = self._decoder

        def propose_batch(batch: list[Utterance]) -> list[tuple[Hypothesis, ...]]:
            batch = self.encoded(batch)
            return decoder.lists(self.frames(batch), [Clip(each.frames, each.language) for each in batch])

        sizes = [self.size(utterance, beams) for utterance in utterances]
        with mixed_precision(self.embeddings):
            return map_batched(propose_batch, utterances, sizes, decoding_budget(self.whisper.model), load=self.loaded)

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

        sizes = [self.size(utterance, tree.size) for utterance, tree in zip(utterances, trees, strict=True)]
        with mixed_precision(self.embeddings):
            scores = map_batched(score_batch, range(len(trees)), sizes, decoding_budget(self.whisper.model))
        return [
            [score if fit else -torch.inf for score, fit in zip(*row, strict=True)]
            for row in zip(scores, fits, strict=True)
        ]

    @torch.no_grad()
    def score_letters(self, utterances: Sequence[Utterance], texts: Sequence[Sequence[str]]) -> list[list[float]]:
        """The same by the CTC head, which knows neither case nor punctuation."""

        def score_batch(rows: list[int]) -> list[list[float]]:
            assert self.ctc
            return self.ctc.score(self.frames([utterances[row] for row in rows]), [texts[row] for row in rows])

        sizes = [self.size(utterance, 0) for utterance in utterances]
        with mixed_precision(self.embeddings):
            return map_batched(score_batch, range(len(texts)), sizes, decoding_budget(self.whisper.model) // 4)

    def branches(self, utterance: Utterance, texts: Sequence[str]) -> Branches:
        return Branches(self.whisper.prompt(utterance.language), [self.whisper.tokens(text) for text in texts])

    def size(self, utterance: Utterance, tokens: int) -> int:
        """What it takes of a batch's budget."""
        model, frames = self.whisper.model, utterance.frames
        return decoding_size(
            encoded_frames(model, frames, self.padding_frames) if self.padding_frames else frames, tokens
        )

    def loaded(self, utterance: Utterance) -> Utterance:
        """With what `frames` will need in memory."""
        if not self.padding_frames:
            return with_features(utterance)
        return utterance if utterance.encoded else with_samples(utterance)

    def frames(self, utterances: Sequence[Utterance], checkpointing: bool = False, augment: bool = False) -> Frames:
        if not self.padding_frames:
            features = [utterance.load_features() for utterance in utterances]
            return Frames.stack(features, self.embeddings.device, self.embeddings.dtype)
        if all(each.encoded for each in utterances):
            return Frames.join([each.encoded for each in utterances if each.encoded])
        clips = [utterance.load_samples() for utterance in utterances]
        return encode(self.whisper.model, clips, self.padding_frames, checkpointing, augment)
