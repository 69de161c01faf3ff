"""The sources of evidence in the second pass. Each may propose transcripts, and scores those of all."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Protocol

from rapidfuzz.distance import Levenshtein

from wl.asr.tuned import TunedWhisper
from wl.correction.pool import Pool
from wl.correction.revision import Reviser
from wl.correction.run import Outcome, Plan, read_vocabulary, weights_path
from wl.correction.vocabulary import Vocabulary
from wl.data.dataset import AUDIO, ENCODER_LIST, FEATURES, Utterance
from wl.llm.corrector import LlmCorrector
from wl.models.adapters import merge_lora
from wl.runtime.seeding import own_random_state
from wl.schema.rows import Hypothesis, Row
from wl.schema.style import Style
from wl.scoring.normalize import basic
from wl.scoring.units import units

NEAR_ENTRIES = 64  # of a list, against which other texts are measured
RANK_COST = 0.5  # stands in for the scores of a list that has none
LIST_KEYS = {"list": "hypotheses", "encoder": "encoder_hypotheses"}  # where a row holds each stored list
WRITING = ("decoder", "llm")  # the trained components, whose own output a row's `parts` holds

Texts = Sequence[Sequence[str]]  # for each pool


class Component(Protocol):
    name: str
    needs: frozenset[str]  # kinds of input, and the names of components whose proposals it reads
    prunes: bool = False  # it hears every candidate, so those that it rejects need go no further

    def check(self, row: Row) -> None:
        """Refuse a row that it cannot take, before any work is done."""
        return

    def propose(self, pools: Sequence[Pool]) -> Sequence[Sequence[Hypothesis]]:
        """For each pool, best first, in the references' style."""
        return [[] for _ in pools]

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        """A number for each text, higher for a likelier one."""


@dataclass
class StoredList(Component):
    """An untrained recogniser's list, as the row holds it."""

    name: str
    needs: frozenset[str]
    key: str  # the row's
    style: Style
    word_cost: float

    def propose(self, pools: Sequence[Pool]) -> list[list[Hypothesis]]:
        lists = (getattr(pool.utterance.row, self.key) for pool in pools)
        return [[Hypothesis(self.style.candidate(text), score) for text, score in each] for each in lists]

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return [self._support(pool.proposals[self.name], choices) for pool, choices in zip(pools, texts, strict=True)]

    def _support(self, hypotheses: Sequence[Hypothesis], texts: Sequence[str]) -> list[float]:
        """A list's score for any text: that of a near entry, less a cost for each word that differs."""
        given = [logprob for _, logprob in hypotheses if logprob is not None]
        if len(given) < len(hypotheses):
            given = [-RANK_COST * rank for rank in range(len(hypotheses))]
        near = [units(basic(text)) for text, _ in hypotheses[:NEAR_ENTRIES]]
        entries = list(zip(near, accumulate(given, min), strict=False))  # rank rules
        return [
            max((score - self.word_cost * Levenshtein.distance(entry, words) for entry, score in entries), default=0.0)
            for words in (units(basic(text)) for text in texts)
        ]


@dataclass
class Tuned(Component):
    name = "decoder"
    prunes = True
    needs: frozenset[str]
    whisper: TunedWhisper
    style: Style
    beams: int
    hotwords: tuple[str, ...] | None = None

    def propose(self, pools: Sequence[Pool]) -> list[list[Hypothesis]]:
        for pool, encoded in zip(pools, self.whisper.encoded([pool.utterance for pool in pools]), strict=True):
            pool.utterance = encoded  # so that scoring need not encode it again
        lists = self.whisper.propose([pool.utterance for pool in pools], self.beams, self.hotwords)
        return [[Hypothesis(self.style.target(text), logprob) for text, logprob in beams] for beams in lists]

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return self.whisper.score([pool.utterance for pool in pools], texts)


@dataclass
class Ctc(Component):
    """The head on the tuned encoder, whose output `Tuned` has left in the pools."""

    name = "ctc"
    needs: frozenset[str]
    whisper: TunedWhisper

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return self.whisper.score_letters([pool.utterance for pool in pools], texts)


@dataclass
class KnownWords(Component):
    """Whisper makes up words in a language that it barely knows, and the references tell which ones exist."""

    name = "vocabulary"
    needs: frozenset[str]
    vocabulary: Vocabulary

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return list(map(self.vocabulary.score, texts))


@dataclass
class Revision(Component):
    """It only proposes, and the others judge."""

    name = "revision"
    needs: frozenset[str]
    reviser: Reviser

    def propose(self, pools: Sequence[Pool]) -> list[list[Hypothesis]]:
        return [list(map(Hypothesis, dict.fromkeys(texts))) for texts in self.reviser.revised(pools)]

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return [[0.0] * len(choices) for choices in texts]


@dataclass
class PromptedLlm(Component):
    name = "llm"
    needs: frozenset[str]
    llm: LlmCorrector

    def check(self, row: Row) -> None:
        self.llm.generation(row)

    def propose(self, pools: Sequence[Pool]) -> list[list[Hypothesis]]:
        completions = self.llm.write(list(map(self._as_read, pools)))
        return [[Hypothesis(self.llm.style.target(text), logprob)] if text else [] for text, logprob in completions]

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return self.llm.score(list(map(self._as_read, pools)), texts)

    def _as_read(self, pool: Pool) -> Utterance:
        """It was trained on the untuned Whisper's lists. On rows that are new to both, it may read the better ones."""
        if Tuned.name not in self.needs:
            return pool.utterance
        row, tuned = pool.utterance.row, tuple(pool.proposals[Tuned.name])
        row = replace(row, encoder_hypotheses=tuned) if row.encoder_hypotheses else replace(row, hypotheses=tuned)
        return replace(pool.utterance, row=row)


@dataclass
class PlainLlm(Component):
    """The base model, with no adapter or prompt."""

    name = "plain_llm"
    needs: frozenset[str]
    llm: LlmCorrector

    def score(self, pools: Sequence[Pool], texts: Texts) -> list[list[float]]:
        return self.llm.score_plainly(texts)


def component_needs(plan: Plan) -> dict[str, frozenset[str]]:
    """The components that a plan has, cheapest first, and what each needs."""
    config, needs = plan.config, {"list": set[str]()}
    lists = {ENCODER_LIST} if config.listens and plan.has_encoder_list else set()
    if lists:
        needs["encoder"] = lists
    if config.decoder.enabled:
        needs[Tuned.name] = {AUDIO if config.decoder.tune_encoder else FEATURES}
        if config.decoder.ctc_weight:
            needs |= {KnownWords.name: set(), Ctc.name: {Tuned.name}, Revision.name: {Tuned.name}}
    if config.llm.enabled:
        needs[PlainLlm.name] = set()
        reads = {FEATURES: config.audio.enabled, Tuned.name: config.decoder.enabled and config.llm.reads_tuned_list}
        needs[PromptedLlm.name] = {need for need, is_read in reads.items() if is_read}
        needs[PromptedLlm.name] |= lists if config.llm.prompt == "compact" else set()
    return {name: frozenset(each) for name, each in needs.items()}


def components_in_use(plan: Plan, outcome: Outcome) -> set[str]:
    """Those that have a weight, and those whose proposals they read."""
    needs = component_needs(plan)
    weighted = {"list", "llm"} if outcome.selection is None else needs.keys() & outcome.selection.weights
    return weighted | {need for name in weighted for need in needs[name] if need in needs}


@own_random_state()  # adapters are made with random weights before theirs are read
def load_components(
    plan: Plan, folder: Path, names: Collection[str], hotwords: tuple[str, ...] | None = None
) -> list[Component]:
    """In the order in which they must run."""
    config, needs, word_cost = plan.config, component_needs(plan), plan.config.pool.word_cost
    components: list[Component] = [
        StoredList(name, needs[name], key, plan.style, word_cost) for name, key in LIST_KEYS.items() if name in names
    ]
    if Tuned.name in names:
        whisper = TunedWhisper.load(config)
        whisper.restore(weights_path(folder, Tuned.name))
        merge_lora(whisper.whisper.model)
        components.append(Tuned(needs[Tuned.name], whisper, plan.style, config.decoder.beams, hotwords))
        if Ctc.name in names:
            components.append(Ctc(needs[Ctc.name], whisper))
    if KnownWords.name in names or Revision.name in names:
        vocabulary = read_vocabulary(folder)
        if KnownWords.name in names:
            components.append(KnownWords(needs[KnownWords.name], vocabulary))
        if Revision.name in names:
            components.append(Revision(needs[Revision.name], Reviser(whisper, vocabulary)))
    if PromptedLlm.name in names or PlainLlm.name in names:
        llm = LlmCorrector.load(config, plan.style)
        llm.restore(weights_path(folder, PromptedLlm.name))
        if PlainLlm.name not in names and not config.llm.four_bit:
            merge_lora(llm.model.base)
        components += [kind(needs[kind.name], llm) for kind in (PromptedLlm, PlainLlm) if kind.name in names]
    return components
