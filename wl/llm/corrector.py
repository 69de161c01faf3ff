"""The LLM at the level of text: it writes a transcript for an utterance, and scores others."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AutoTokenizer

from wl.asr.checkpoint import Whisper
from wl.data.dataset import Utterance
from wl.data.prefetch import with_features
from wl.llm.fusion import FusedBatch
from wl.llm.guide import Guidance, Guide
from wl.llm.model import AdaptedLlm
from wl.llm.plausibility import count_digits, is_plausible
from wl.llm.prompts import alpaca_prompt, compact_prompt, conversation_prompt
from wl.llm.speculative import Generation, write_greedily
from wl.models.adapters import load_adapter, mixed_precision, save_adapter
from wl.models.prefix_tree import Branches, PrefixTree
from wl.models.pretrained import SETTINGS_FILES, fetch, stored_fingerprint
from wl.runtime.batching import map_batched
from wl.runtime.hardware import HOST, number_format
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.schema.rows import Hypothesis, Row
from wl.schema.style import Style

PROMPTS: dict[str | None, Callable[..., str]] = {"compact": compact_prompt, "conversation": conversation_prompt}


class Completion(NamedTuple):
    text: str | None  # None when the output was empty, runaway or far from every hypothesis
    logprob: float


@dataclass
class LlmCorrector:
    model: AdaptedLlm
    tokenizer: Any
    config: Config
    style: Style
    guide: Guide | None = None

    @classmethod
    def load(cls, config: Config, style: Style, device: torch.device | None = None) -> LlmCorrector:
        assert config.llm.name is not None
        whisper = None
        if config.audio.enabled and config.audio.encoder:
            whisper = Whisper.load(config.audio.encoder, HOST, number_format(config.train.precision))
        model = AdaptedLlm.load(config, whisper and whisper.model, device)
        tokenizer = AutoTokenizer.from_pretrained(fetch(config.llm.name, SETTINGS_FILES), trust_remote_code=False)
        guide = Guide(whisper, tokenizer, len(model.embeddings)) if whisper and config.audio.guided else None
        return cls(model, tokenizer, config, style, guide)

    def save(self, path: Path, **notes: Any) -> None:
        save_adapter(path, self.model, *self._base, **notes)

    def restore(self, path: Path) -> None:
        load_adapter(path, self.model, *self._base)

    def write(self, utterances: Sequence[Utterance]) -> list[Completion]:
        generations = self.complete([self.generation(utterance.row) for utterance in utterances], utterances)
        return [
            self._vetted(utterance.row, generation)
            for utterance, generation in zip(utterances, generations, strict=True)
        ]

    @torch.no_grad()
    def complete(self, generations: Sequence[Generation], utterances: Sequence[Utterance] | None) -> list[Generation]:
        def complete_batch(batch: list[Generation], heard: list[Utterance] | None) -> list[Generation]:
            write_greedily(self.model, batch, self.bind_audio(batch, heard, reuse=True), self._end)
            return batch

        sizes = [len(each.prompt) + each.limit for each in generations]
        if utterances and self.model.embeddings.device != HOST:  # a CPU's batches are not bounded by memory
            sizes = [size + self.model.audio_tokens(each.frames) for size, each in zip(sizes, utterances, strict=True)]
        return self._map_batched(complete_batch, generations, utterances, sizes, 2 * self.model.inference_tokens)

    def score(self, utterances: Sequence[Utterance], texts: Sequence[Sequence[str]]) -> list[list[float]]:
        """The log-probability of each text as the response for its utterance."""
        trees = [self.branches(utterance.row, choices) for utterance, choices in zip(utterances, texts, strict=True)]
        return self._score(trees, utterances)

    def score_plainly(self, texts: Sequence[Sequence[str]]) -> list[list[float]]:
        """The log-probability of each text as a sentence, by the base model with no adapter and no prompt."""
        opening = self._start + self._encode("\n")
        trees = [Branches(opening, [self._encode(self._as_sentence(text)) for text in choices]) for choices in texts]
        with self.model.without_lora():
            return self._score(trees, None)

    def branches(self, row: Row, responses: Sequence[str]) -> Branches:
        branches = Branches(self._prompt(row), [self._response(text) for text in responses])
        self._require_room(row, len(branches.prompt) + max(map(len, branches.continuations)))
        return branches

    def loaded(self, utterance: Utterance) -> Utterance:
        return with_features(utterance) if self.model.hears_audio else utterance

    def bind_audio(
        self, prompted: Sequence[Branches | Generation], utterances: Sequence[Utterance] | None, reuse: bool = False
    ) -> FusedBatch:
        fused = self.model.bind_audio(
            self._features(utterances) if utterances and self.model.hears_audio else None, reuse
        )
        if self.guide and utterances and fused.frames:
            languages, lengths = [each.language for each in utterances], [len(each.prompt) for each in prompted]
            fused.guidance = Guidance(self.guide, fused.frames, languages, lengths)
        return fused

    def _features(self, utterances: Sequence[Utterance]) -> list[Tensor]:
        features = [utterance.load_features() for utterance in utterances]
        if not self.config.audio.random_features:
            return features
        generators = [torch.Generator().manual_seed(zlib.crc32(each.row.id.encode())) for each in utterances]
        return [torch.randn(real.shape, generator=seeded) for real, seeded in zip(features, generators, strict=True)]

    @torch.no_grad()
    def _score(self, trees: Sequence[Branches], utterances: Sequence[Utterance] | None) -> list[list[float]]:
        def score_batch(batch: list[Branches], heard: list[Utterance] | None) -> list[list[float]]:
            tree = PrefixTree.build(batch, self.model.embeddings.device)
            return tree.by_row(self.model.logprobs(tree, self.bind_audio(batch, heard) if heard else None))

        sizes = [tree.size for tree in trees]
        return self._map_batched(score_batch, trees, utterances, sizes, self.model.inference_tokens // 2)

    def _map_batched[Item, Result](
        self,
        work: Callable[[list[Item], list[Utterance] | None], list[Result]],
        items: Sequence[Item],
        utterances: Sequence[Utterance] | None,
        sizes: Sequence[int],
        budget: int,
    ) -> list[Result]:
        """`work` takes a batch of items and their utterances, with any features in memory."""

        def work_on_pairs(batch: list[tuple[Item, Utterance]]) -> list[Result]:
            return work([item for item, _ in batch], [utterance for _, utterance in batch])

        with mixed_precision(self.model.embeddings):
            if utterances is None:
                return map_batched(lambda batch: work(batch, None), items, sizes, budget)
            pairs = list(zip(items, utterances, strict=True))
            return map_batched(work_on_pairs, pairs, sizes, budget, load=lambda pair: (pair[0], self.loaded(pair[1])))

    def _lists(self, row: Row) -> list[list[str]]:
        def texts(hypotheses: Sequence[Hypothesis]) -> list[str]:
            distinct = dict.fromkeys(self.style.candidate(hypothesis.text) for hypothesis in hypotheses)
            return list(distinct)[: self.config.llm.hypotheses or None]

        if self.config.llm.prompt != "compact" or not (self.config.listens and row.encoder_hypotheses):
            return [texts(row.hypotheses)]
        return [texts(row.hypotheses), texts(row.encoder_hypotheses)]

    def _prompt(self, row: Row) -> list[int]:
        template = PROMPTS.get(self.config.llm.prompt, alpaca_prompt)
        lists = [[]] if self._only_listens else self._lists(row)
        return self._start + self._encode(template(*lists))

    def _response(self, text: str) -> list[int]:
        return [*self._encode(f" {text}" if text else ""), self._end]

    def generation(self, row: Row) -> Generation:
        texts = [text for texts in reversed(self._lists(row)) for text in texts]
        prompt, sources = self._prompt(row), [self._response(text) for text in texts]
        longest = max(map(len, sources))
        self._require_room(row, len(prompt) + longest)
        limit = 2 * longest + 2 * max(map(count_digits, texts)) + 16
        return Generation(prompt, sources, min(limit, self.model.max_tokens - len(prompt)))

    def _vetted(self, row: Row, generation: Generation) -> Completion:
        text = " ".join(self.tokenizer.decode(generation.tokens, skip_special_tokens=True).split())
        hypotheses = [text for texts in self._lists(row) for text in texts]
        sound = generation.tokens[-1] == self._end and (self._only_listens or is_plausible(text, hypotheses))
        return Completion(text if sound else None, generation.logprob)

    def _require_room(self, row: Row, tokens: int) -> None:
        if tokens > self.model.max_tokens:
            raise WlError(
                f"id {row.id}: its prompt and transcript take {tokens:,} tokens, and the limit with "
                f"{self.config.llm.name} is {self.model.max_tokens:,}; give it fewer or shorter hypotheses"
            )

    def _as_sentence(self, text: str) -> str:
        return text[:1].upper() + text[1:] + ("\n" if self.style.punctuated else ".")

    def _encode(self, text: str) -> list[int]:
        # A hypothesis that spells out a control token stays text.
        return list(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

    @property
    def _only_listens(self) -> bool:
        """It is shown no hypotheses. They still serve as drafts, which change no output."""
        return self.config.llm.hypotheses == 0

    @property
    def _base(self) -> tuple[str, str]:
        name = str(self.config.llm.name)
        return name, stored_fingerprint(name)

    @property
    def _start(self) -> list[int]:
        return [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]

    @property
    def _end(self) -> int:
        return int(self.tokenizer.eos_token_id)
