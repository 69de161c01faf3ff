"""The second pass, from a trained run."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from wl.asr.settings import USUAL_BEAMS, NbestSettings
from wl.correction.components import WRITING, component_needs, components_in_use, load_components
from wl.correction.domain import gives_way
from wl.correction.hotwords import Listed, with_hotwords
from wl.correction.pipeline import Pipeline
from wl.correction.pool import Pool
from wl.correction.run import NoRun, Run
from wl.correction.selection import Choice
from wl.data.dataset import AUDIO, ENCODER_LIST, FEATURES, Dataset, Utterance, report_other_settings
from wl.data.word_lists import WordList, read_hotwords
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.limits import MAX_HYPOTHESES
from wl.schema.rows import Hypothesis, Row
from wl.scoring.hotwords import Hotwords

UNTUNED_TEMPERING = 1 / 3  # Whisper's probability to this power is about the chance that its words are right


def load(
    run: Path | str | None = None,
    *,
    llm: str | None = None,
    encoder: str | None = None,
    all_parts: bool = False,
    hotwords: WordList | None = None,
) -> Corrector:
    """Load a run from a folder or a hub id.

    `llm` and `encoder` say where its base models are, if they have moved. `all_parts` also runs the parts that earned
    no weight, so that a report can show them. `hotwords`, a file or the words themselves, need no run.
    """
    if run is None and hotwords is None:
        raise WlError("there is nothing to correct with: give a run with --model, or --hotwords, or both")
    listed = None if hotwords is None else read_hotwords(hotwords)
    if run is None:
        return Corrector(NoRun(), hotwords=listed)
    opened = Run.open(run)
    moved = {"config.llm.name": llm, "config.audio.encoder": encoder}
    if lists := opened.plan.nbest:
        moved |= {"nbest.encoder": encoder, "nbest.asr": encoder if lists.asr == lists.encoder else None}
    plan = opened.plan.updated({key: name for key, name in moved.items() if name})
    return Corrector(replace(opened, plan=plan), all_parts, listed)


class Corrector:
    """Holds a run's models for any number of calls, from any thread."""

    def __init__(self, run: Run, all_parts: bool = False, hotwords: tuple[str, ...] | None = None) -> None:
        self.run, self.hotwords, self._lock = run, hotwords, threading.Lock()
        plan, outcome, needs = run.plan, run.outcome, component_needs(run.plan)
        used = components_in_use(plan, outcome)
        shown = needs.keys() & WRITING if all_parts else set()
        components = load_components(plan, run.folder, used | shown, hotwords)
        self._listed = [Listed(Hotwords(hotwords), plan.style)] if hotwords else []
        self._pipeline = Pipeline(
            plan.config.pool,
            [*(component for component in components if component.name in used), *self._listed],
            [component for component in components if component.name not in used],
        )
        self._untrained = None
        if outcome.baseline and run.domain:
            lists = load_components(plan, run.folder, outcome.baseline.weights)
            self._untrained = Pipeline(plan.config.pool, [*lists, *self._listed])
            components += lists
        self._components = components
        self.needs = frozenset(need for component in components for need in component.needs)

    @property
    def nbest_settings(self) -> NbestSettings:
        """The first pass that the run expects, without the work that none of its components reads."""
        settings = self.run.plan.nbest or NbestSettings(encoder=None, n=USUAL_BEAMS)
        if settings.given_lists:
            raise WlError(
                f"{self.run.folder} was trained on another recogniser's lists, so it needs them: "
                "join them to the audio with `wl nbest --lists`, and give that dataset to `wl correct`"
            )
        changes: dict[str, object] = {"remove_reference": False, "hotwords": self.hotwords or settings.hotwords}
        if ENCODER_LIST not in self.needs:
            changes |= {"encoder_n": 0} if FEATURES in self.needs else {"encoder": None}
        return settings.updated(changes)

    def correct(self, hypotheses: Sequence[str]) -> str:
        """The transcript for one list of hypotheses, best first."""
        return self.correct_lists([hypotheses])[0]

    def correct_lists(self, lists: Sequence[Sequence[str]]) -> list[str]:
        for number, hypotheses in enumerate(lists, 1):
            if isinstance(hypotheses, str) or not 1 <= len(hypotheses) <= MAX_HYPOTHESES:
                raise WlError(f"list {number}: expected a list of 1 to {MAX_HYPOTHESES:,} strings")
        rows = [Row(str(number), hypotheses=tuple(map(Hypothesis, texts))) for number, texts in enumerate(lists, 1)]
        return [row.corrected or "" for row in self.correct_rows(rows)]

    def correct_rows(
        self,
        rows: Sequence[Row],
        features: Sequence[Tensor | None] | None = None,
        clips: Sequence[np.ndarray] | None = None,
    ) -> list[Row]:
        """`features` are those of `FirstPass(self.nbest_settings)`. `clips` take the place of the rows' audio files."""
        utterances = [Utterance.of(row, self.run.language) for row in rows]
        for index, utterance in enumerate(utterances):
            if features and (frames := features[index]) is not None:
                utterance = replace(utterance, features=partial(Tensor.detach, frames), frames=len(frames))
            utterances[index] = replace(utterance, samples=clips[index].view) if clips else utterance
        self._require_inputs(utterances, "these lists")
        return self.correct_utterances(utterances)

    def check(self, dataset: Dataset) -> None:
        """Refuse data that the run cannot use, and say what would make its WER misleading."""
        plan = self.run.plan
        if FEATURES in self.needs and plan.encoder and dataset.encoder:
            plan.encoder.require(dataset.encoder, dataset.path)
        self._require_inputs(dataset.utterances, dataset.path)
        if AUDIO in self.needs and (gone := next((row for row in dataset.rows if not row.has_audio), None)):
            raise WlError(
                f"{self.run.folder} has a tuned encoder, so it needs the audio, and {gone.audio} (id {gone.id}) is "
                "missing; put it back, or train with decoder.tune_encoder=false"
            )
        for component in self._components:
            for row in dataset.rows:
                component.check(row)
        report_other_settings(dataset, plan.nbest.model_dump() if plan.nbest else None, "the run's training data")
        if seen := self.run.seen(dataset.rows):
            notify(f"The run has seen {len(seen):,} of these rows in training (first: id {seen[0].id})")

    def correct_utterances(self, utterances: Sequence[Utterance]) -> list[Row]:
        """One row out for each in, in order."""
        spoken = [utterance for utterance in utterances if not is_silent(utterance.row)]
        with self._lock:  # the plain LLM's score switches the adapters off for a while
            pools = self._pipeline.pools(spoken, scored=self.run.outcome.selection is not None)
        results = zip(self._choices(pools), pools, strict=True)
        writers = [name for name in WRITING if any(component.name == name for component in self._components)]
        output, rows = self._output, []
        for row in (utterance.row for utterance in utterances):
            (text, source, confidence), pool = (
                (Choice("", "first_pass", 1.0), None) if is_silent(row) else next(results)
            )
            parts = {name: output(pool.favourite(name)) if pool else "" for name in writers}
            rows.append(
                replace(row, corrected=output(text), source=source, confidence=round(confidence, 4), parts=parts)
            )
        return rows

    def _output(self, text: str) -> str:
        """In the list's spelling, though references in one case keep the output in that case."""
        style = self.run.plan.style
        for listed in self._listed:
            text = style.target(listed.hotwords.respelled(text))
        return style.output(text)

    def _choices(self, pools: Sequence[Pool]) -> list[Choice]:
        outcome, domain = self.run.outcome, self.run.domain
        selection, baseline = outcome.selection, outcome.baseline
        if selection is None:
            return list(map(_llm_alone, pools))
        if self.hotwords:
            selection, baseline = with_hotwords(selection), baseline and with_hotwords(baseline)
        choices = list(map(selection.choose, pools))
        if not (self._untrained and baseline and domain):
            return choices
        utterances = [pool.utterance for pool in pools]
        outside = [
            index
            for index, plain in enumerate(self._untrained.pools(utterances, scored=False))
            if gives_way(choices[index], plain.best(baseline.leader), outcome.clear_cost)
            or domain.excludes(
                plain.favourite(baseline.leader),
                plain.utterance.language in outcome.languages,
                choices[index],
                outcome.confidences,
            )
        ]
        for index, pool in zip(outside, self._untrained.pools([utterances[index] for index in outside]), strict=True):
            text, _, confidence = baseline.choose(pool)
            # Dev says little about such a row, so the list's own score caps the confidence.
            cap = math.exp(min(0, max(pool.scores[baseline.leader])) * UNTUNED_TEMPERING)
            choices[index] = Choice(text, "untuned", min(confidence, cap))
        return choices

    def _require_inputs(self, utterances: Sequence[Utterance], what: object) -> None:
        lacking = {
            FEATURES: any(each.features is None for each in utterances),
            AUDIO: any(each.samples is None for each in utterances),
            ENCODER_LIST: any(not each.row.encoder_hypotheses and not is_silent(each.row) for each in utterances),
        }
        if need := next((need for need, lacks in lacking.items() if lacks and need in self.needs), None):
            raise WlError(
                f"{self.run.folder} listens to the audio, and {what} came without {need}: make a dataset with "
                f"`wl nbest --encoder {self.run.plan.config.audio.encoder}` and the run's other settings, "
                "or train on text alone with audio.enabled=false decoder.enabled=false"
            )


def _llm_alone(pool: Pool) -> Choice:
    """The paper's way."""
    for text, logprob in pool.proposals["llm"]:
        return Choice(text, "llm", math.exp(logprob or 0))
    return Choice(pool.texts[0], "fallback", 0.0)


def is_silent(row: Row) -> bool:
    """The first pass heard nothing, and the second must not invent something."""
    return not any(hypothesis.text.strip() for hypothesis in row.hypotheses) and not row.reference_removed
