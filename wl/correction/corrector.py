"""The second pass, from a trained run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torch import Tensor

from wl.asr.settings import NbestSettings
from wl.asr.tuned import TunedDecoder
from wl.correction.pool import Pooler
from wl.correction.run import Plan, Run, weights_path
from wl.correction.selection import Choice
from wl.data.dataset import Dataset, Utterance
from wl.llm.corrector import LlmCorrector
from wl.runtime.hardware import number_format
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.schema.limits import MAX_HYPOTHESES
from wl.schema.rows import Hypothesis, Row


def load(
    run: Path | str, *, llm: str | None = None, encoder: str | None = None, all_parts: bool = False
) -> "Corrector":
    """Load a run from a folder or a hub id.

    `llm` and `encoder` say where its base models are, if they have moved. `all_parts` also runs the parts that earned
    no weight, so that a report can show them.
    """
    opened = Run.open(run)
    moved = {"config.llm.name": llm, "config.audio.encoder": encoder, "nbest.encoder": opened.plan.nbest and encoder}
    opened = replace(opened, plan=opened.plan.updated({key: name for key, name in moved.items() if name}))
    plan, selection = opened.plan, opened.outcome.selection
    parts = ["llm"] if selection is None else selection.parts
    if all_parts:
        parts += [part for part in ("decoder", "llm") if getattr(plan.config, part).enabled]
    return Corrector(opened, load_parts(plan, opened.folder, parts), parts)


def load_parts(plan: Plan, folder: Path, parts: Collection[str]) -> Pooler:
    config = plan.config
    pooler = Pooler(plan.style, beams=config.decoder.beams)
    if "decoder" in parts:
        dtype = number_format(config.train.precision)
        pooler.decoder = TunedDecoder.load(str(config.audio.encoder), config.decoder.lora_rank, dtype)
        pooler.decoder.restore(weights_path(folder, "decoder"))
    if "llm" in parts or "plain_llm" in parts:
        pooler.writer = LlmCorrector.load(config, plan.style)
        pooler.writer.restore(weights_path(folder, "llm"))
        if "plain_llm" not in parts and not config.llm.four_bit:
            pooler.writer.model.merge_lora()
    return pooler


class Corrector:
    def __init__(self, run: Run, pooler: Pooler, parts: Collection[str]) -> None:
        self.run, self._pooler, self._parts = run, pooler, parts

    @property
    def needs_features(self) -> bool:
        return "decoder" in self._parts or ("llm" in self._parts and self.run.plan.config.audio.enabled)

    @property
    def nbest_settings(self) -> NbestSettings | None:
        """The first pass that the run expects; None if it was trained on another recogniser's lists."""
        plan = self.run.plan
        changes: dict[str, object] = {"remove_reference": False}
        if not (plan.config.listens and {"encoder", "llm"} & {*self._parts}):  # nothing reads the encoder's own list
            changes |= {"encoder_n": 0} if self.needs_features else {"encoder": None}
        return plan.nbest and plan.nbest.updated(changes)

    def correct(self, hypotheses: Sequence[str]) -> str:
        """The transcript for one list of hypotheses, best first."""
        return self.correct_lists([hypotheses])[0]

    def correct_lists(self, lists: Sequence[Sequence[str]]) -> list[str]:
        for number, hypotheses in enumerate(lists, 1):
            if isinstance(hypotheses, str) or not 1 <= len(hypotheses) <= MAX_HYPOTHESES:
                raise WlError(f"list {number}: expected a list of 1 to {MAX_HYPOTHESES:,} strings")
        rows = [Row(str(number), hypotheses=tuple(map(Hypothesis, texts))) for number, texts in enumerate(lists, 1)]
        return [row.corrected or "" for row in self.correct_rows(rows)]

    def correct_rows(self, rows: Sequence[Row], features: Sequence[Tensor | None] | None = None) -> list[Row]:
        """`features` are those of `FirstPass(self.nbest_settings)`, one for each row."""
        spoken = (self.nbest_settings and self.nbest_settings.language) or "en"
        utterances = [
            Utterance(row)
            if frames is None
            else Utterance(row, partial(Tensor.detach, frames), len(frames), row.extra.get("language", spoken))
            for row, frames in zip(rows, features or [None] * len(rows), strict=True)
        ]
        if self.needs_features and any(utterance.features is None for utterance in utterances):
            raise WlError(self._no_features("these lists"))
        return self.correct_utterances(utterances)

    def check(self, dataset: Dataset) -> None:
        """Refuse data that the run cannot use, and say what would make its WER misleading."""
        if self.needs_features and self.run.plan.encoder:
            if dataset.encoder is None:
                raise WlError(self._no_features(dataset.path))
            self.run.plan.encoder.require(dataset.encoder, dataset.path)
        if writer := self._pooler.writer:
            for row in dataset.rows:
                writer.plan(row)  # refuses an overlong row now, not hours in
        if self.run.plan.nbest and dataset.settings:
            for key in ("asr", "language", "search", "spell_numbers"):
                if (theirs := dataset.settings[key]) != (ours := getattr(self.run.plan.nbest, key)):
                    notify(f"{dataset.path} was made with {key}={theirs}, but the run was trained with {key}={ours}")
        if seen := self.run.seen(dataset.rows):
            notify(f"The run has seen {len(seen):,} of these rows in training (first: id {seen[0].id})")

    def correct_utterances(self, utterances: Sequence[Utterance]) -> list[Row]:
        """One row out for each in, in order."""
        spoken = [utterance for utterance in utterances if not is_silent(utterance.row)]
        results = iter(self._correct_speech(spoken))
        silence = Choice("", "first_pass", 1.0), dict.fromkeys({"decoder", "llm"} & {*self._parts}, "")
        output, rows = self.run.plan.style.output, []
        for row in (utterance.row for utterance in utterances):
            (text, source, confidence), alone = silence if is_silent(row) else next(results)
            parts = {part: output(alone[part]) for part in sorted(alone)}
            rows.append(
                replace(row, corrected=output(text), source=source, confidence=round(confidence, 4), parts=parts)
            )
        return rows

    def _correct_speech(self, utterances: Sequence[Utterance]) -> list[tuple[Choice, dict[str, str]]]:
        if selection := self.run.outcome.selection:
            return [(selection.choose(pool), pool.alone) for pool in self._pooler.pools(utterances, self._parts)]
        assert self._pooler.writer is not None
        style = self.run.plan.style
        choices = [
            Choice(style.target(text), "llm", math.exp(logprob))
            if text
            else Choice(style.candidate(utterance.row.first_pass), "fallback", 0.0)
            for utterance, (text, logprob) in zip(utterances, self._pooler.writer.write(utterances), strict=True)
        ]
        return [(choice, {"llm": choice.text}) for choice in choices]

    def _no_features(self, what: object) -> str:
        encoder = self.run.plan.config.audio.encoder
        return (
            f"{self.run.folder} listens to the audio, and {what} came without features: make them with "
            f"`wl nbest --encoder {encoder}`, or train on text alone with audio.enabled=false decoder.enabled=false"
        )


def is_silent(row: Row) -> bool:
    """The first pass heard nothing, and the second must not invent something."""
    return not any(hypothesis.text.strip() for hypothesis in row.hypotheses) and not row.reference_removed
