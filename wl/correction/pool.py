"""Each utterance's candidate transcripts, and what every part of the system thinks of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import median_low

from wl.asr.tuned import TunedDecoder
from wl.data.dataset import Utterance
from wl.llm.corrector import LlmCorrector
from wl.schema.rows import Hypothesis
from wl.schema.style import Style
from wl.scoring.errors import word_errors
from wl.scoring.normalize import basic

PARTS = ("encoder", "decoder", "plain_llm", "llm")  # beside the first pass, cheapest first
# Scoring with the LLM is the dearest step, so it sees the tuned decoder's favourites and each list's leaders.
SHORTLIST, LIST_LEADERS = 8, 2
CUT_SHORT_SHARE, CUT_SHORT_LETTERS = 0.8, 10  # a transcript must fall short by both
WORD_COST = 2.0  # in log-probability, for each word by which a candidate differs from a list's entry
RANK_COST = 0.5  # stands in for the scores of a list that has none
WORST_SCORE = -100.0  # below the best; further down, differences are noise


@dataclass
class Pool:
    proposers: dict[str, list[str]] = field(default_factory=dict)  # for each text; the first is the first pass's own
    scores: dict[str, list[float]] = field(default_factory=dict)  # for each kind of score, one a text
    alone: dict[str, str] = field(default_factory=dict)  # what the decoder and the LLM wrote
    llm_rejected: bool = False

    @property
    def texts(self) -> list[str]:
        return list(self.proposers)

    def propose(self, part: str, texts: Sequence[str]) -> None:
        for text in texts:
            self.proposers.setdefault(text, []).append(part)

    def score(self, name: str, values: Sequence[float]) -> None:
        best = max(*values, -1e9)
        self.scores[name] = [max(value - best, WORST_SCORE) for value in values]

    def shortlist(self, name: str, count: int, protected: Collection[str]) -> None:
        """Keep the best `count` by one score, and the `protected`."""
        texts = self.texts
        best = sorted(range(len(texts)), key=lambda index: -self.scores[name][index])[:count]
        self._keep([index for index, text in enumerate(texts) if index in best or text in protected])

    def drop_cut_short(self, favourites: Sequence[str]) -> None:
        """Every score is a sum over tokens, so a transcript that omits a clause can win them all.

        Drop those far shorter than most of the parts' `favourites`, except what the first pass or a trained part wrote.
        """
        usual = median_low(map(_letters, favourites))
        least, written = min(CUT_SHORT_SHARE * usual, usual - CUT_SHORT_LETTERS), {self.texts[0], *self.alone.values()}
        self._keep([index for index, text in enumerate(self.texts) if _letters(text) >= least or text in written])

    def _keep(self, kept: Sequence[int]) -> None:
        texts = self.texts
        self.proposers = {texts[index]: self.proposers[texts[index]] for index in kept}
        self.scores = {kind: [values[index] for index in kept] for kind, values in self.scores.items()}


@dataclass
class Pooler:
    style: Style
    decoder: TunedDecoder | None = None
    beams: int = 1
    writer: LlmCorrector | None = None

    def pools(self, utterances: Sequence[Utterance], parts: Collection[str]) -> list[Pool]:
        """Runs only `parts`."""
        lists = [{"list": self._styled(each.row.hypotheses)} for each in utterances]
        if "encoder" in parts:
            for named, utterance in zip(lists, utterances, strict=True):
                named["encoder"] = self._styled(utterance.row.encoder_hypotheses)
        pools = [Pool() for _ in utterances]
        for pool, named in zip(pools, lists, strict=True):
            for part, hypotheses in named.items():
                pool.propose(part, [text for text, _ in hypotheses])

        if self.decoder and "decoder" in parts:
            utterances = self._add_beams(self.decoder, utterances, pools)
        if self.writer and "llm" in parts:
            for pool, written in zip(pools, self.writer.write(utterances), strict=True):
                pool.alone["llm"] = self.style.target(written.text) if written.text else pool.texts[0]
                pool.propose("llm", [pool.alone["llm"]])
                pool.llm_rejected = written.text is None
        for pool, named in zip(pools, lists, strict=True):
            pool.drop_cut_short(
                [*(hypotheses[0].text for hypotheses in named.values() if hypotheses), *pool.alone.values()]
            )

        if self.decoder and "decoder" in parts:
            _record("decoder", pools, self.decoder.score(utterances, [pool.texts for pool in pools]))
            for pool, named in zip(pools, lists, strict=True):
                leaders = [text for hypotheses in named.values() for text, _ in hypotheses[:LIST_LEADERS]]
                pool.shortlist("decoder", SHORTLIST, {*leaders, *pool.alone.values()})
        texts = [pool.texts for pool in pools]
        if self.writer and "llm" in parts:
            _record("llm", pools, self.writer.score(utterances, texts))
        if self.writer and "plain_llm" in parts:
            _record("plain_llm", pools, self.writer.score_plainly(texts))
        for pool, named in zip(pools, lists, strict=True):
            words = [basic(text) for text in pool.texts]
            pool.score("unchanged", [1.0] + [0.0] * (len(words) - 1))
            pool.score("length", [len(text.split()) for text in words])
            for part, hypotheses in named.items():
                pool.score(part, _support(words, hypotheses))
        return pools

    def _add_beams(self, decoder: TunedDecoder, utterances: Sequence[Utterance], pools: list[Pool]) -> list[Utterance]:
        """Returns the utterances as the LLM should see them.

        It was trained on the untuned decoder's lists. On rows that are new to both, it may read the better ones.
        """
        updated = []
        for pool, each, beams in zip(pools, utterances, decoder.propose(utterances, self.beams), strict=True):
            pool.propose("decoder", [self.style.target(beam.text) for beam in beams])
            pool.alone["decoder"] = self.style.target(beams[0].text)
            row = replace(each.row, encoder_hypotheses=beams) if each.row.encoder_hypotheses else each.row
            updated.append(replace(each, row=row))
        return updated

    def _styled(self, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
        return [Hypothesis(self.style.candidate(text), logprob) for text, logprob in hypotheses]


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _record(name: str, pools: Sequence[Pool], scores: Sequence[Sequence[float]]) -> None:
    for pool, values in zip(pools, scores, strict=True):
        pool.score(name, values)


def _support(candidates: Sequence[str], hypotheses: Sequence[Hypothesis]) -> list[float]:
    """A list's score for any text: that of a near entry, less a cost for each word that differs."""
    given = [logprob for _, logprob in hypotheses if logprob is not None]
    if len(given) < len(hypotheses):
        given = [-RANK_COST * rank for rank in range(len(hypotheses))]
    entries = list(zip([basic(text) for text, _ in hypotheses], accumulate(given, min), strict=True))  # rank rules
    return [
        max((score - WORD_COST * word_errors(entry, candidate) for entry, score in entries), default=0.0)
        for candidate in candidates
    ]
