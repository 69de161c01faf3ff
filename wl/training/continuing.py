"""`wl train --from`: what a new run takes over from an earlier one."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wl.correction.components import LIST_KEYS, WRITING, components_in_use
from wl.correction.corrector import Corrector
from wl.correction.domain import Domain, fit_clear_cost
from wl.correction.run import Outcome, Plan, Run
from wl.correction.selection import Choice
from wl.data.dataset import Dataset, Utterance
from wl.data.readers import DATASET_RECORD
from wl.runtime.progress import notify
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.scoring.errors import corpus_wer
from wl.training.references import vetted
from wl.training.sharding import map_over_ranks
from wl.training.splits import Splits

LEAST_REPLAYED = 200  # rows; fewer would be learned by heart, and stand for nothing


@dataclass(frozen=True)
class Earlier:
    run: Run

    @classmethod
    def open(cls, name: Path | str, out: Path, preset: Path | str | None) -> Earlier:
        if preset:
            raise WlError(f"--from takes its settings from {name}, so it takes no preset; key=value can change them")
        if Path(name).resolve() == out.resolve():
            raise WlError(f"--from leaves {name} as it is; give the new run a folder of its own")
        return cls(Run.open(name))

    @property
    def config(self) -> Config:
        """Its own, with schedules left to suit the new rows."""
        schedules = {f"{stage}.{key}": None for stage in ("decoder", "train") for key in ("epochs", "batch_size")}
        return self.run.plan.config.updated(schedules | {"train.max_steps": None})

    @property
    def stages(self) -> set[str]:
        """The trained models that it uses."""
        return components_in_use(self.run.plan, self.run.outcome) & set(WRITING)

    def with_replay(self, splits: Splits, config: Config) -> Splits:
        """As many old rows as new ones go into training, so that they are not forgotten."""
        for dataset in splits.datasets:
            self._check(dataset)
        old = self._old_rows([dataset.path for dataset in splits.labelled], config)
        count = min(len(old), max(LEAST_REPLAYED, len(splits.train)))
        if count:
            notify(f"Replaying {count:,} of the rows that {self.run.folder} was trained on")
        else:
            notify(f"The rows that {self.run.folder} was trained on are gone, so its weights are averaged with the new")
        replayed = random.Random(config.train.seed).sample(old, count)
        return replace(splits, train=splits.train + replayed, replayed=count)

    def plan(self, own: Plan) -> Plan:
        """The weights were learned for its style and its first pass."""
        kept = {key: getattr(self.run.plan, key) for key in ("style", "nbest", "encoder")}
        return own.model_copy(update=kept | {"data": own.data | {"from": self.run.digest}})

    def outcome(self, plan: Plan, dev: Sequence[Utterance], folder: Path) -> Outcome:
        """Its selection stays. One that was fitted on the new rows alone could drop what the old ones need."""
        references, outcome = [each.row.text or "" for each in dev], self.run.outcome
        outputs = {"first_pass": [each.row.first_pass for each in dev]}
        if all(each.row.encoder_hypotheses for each in dev):
            outputs["encoder"] = [each.row.encoder_hypotheses[0].text for each in dev]
        unyielding = Run(folder, plan, outcome.updated({"clear_cost": 0.0}))
        before, after = (map_over_ranks(Corrector(run).correct_utterances, dev, None) for run in (self.run, unyielding))
        for name, rows in (("earlier_run", before), ("corrected", after)):
            outputs[name] = [row.corrected or "" for row in rows]
        wers = {name: corpus_wer(references, texts) for name, texts in outputs.items()}
        return outcome.model_copy(update={"dev_wer": wers, "clear_cost": self._clear_cost(after)})

    def _clear_cost(self, corrected: Sequence[Row]) -> float:
        """It must suit the new rows as well as the old."""
        outcome = self.run.outcome
        if not (outcome.clear_cost and outcome.baseline):
            return 0.0
        choices = [Choice(row.corrected or "", row.source or "", row.confidence or 0) for row in corrected]
        untrained = [(getattr(row, LIST_KEYS[outcome.baseline.leader]) or row.hypotheses)[0] for row in corrected]
        return min(outcome.clear_cost, fit_clear_cost(choices, untrained, [row.text or "" for row in corrected]))

    def domain(self, new: Domain | None) -> Domain | None:
        if not self.stages:
            return new
        return new and self.run.domain and new.joined(self.run.domain)

    def _check(self, dataset: Dataset) -> None:
        plan = self.run.plan
        if not (plan.encoder and plan.config.listens):
            return
        if dataset.encoder is None or (plan.has_encoder_list and not any(r.encoder_hypotheses for r in dataset.rows)):
            raise WlError(
                f"{dataset.path} was not made as {self.run.folder}'s data was; give the manifest of its clips"
            )
        plan.encoder.require(dataset.encoder, dataset.path)

    def _old_rows(self, given: Sequence[Path], config: Config) -> list[Utterance]:
        """From where it found them, and from the new data, which may be the old manifest grown longer."""
        places = [path for path in self.run.training_data if path.is_file() or (path / DATASET_RECORD).exists()]
        found: dict[str, Utterance] = {}
        for path in dict.fromkeys(path.resolve() for path in (*given, *places)):
            dataset = Dataset.open(path)
            usable = [
                each
                for each in dataset.utterances
                if each.row.identity in self.run.learned and (each.row.has_audio or not config.decoder.tune_encoder)
            ]
            if usable and (dataset.encoder == self.run.plan.encoder or not config.listens):
                dataset, _ = vetted(replace(dataset, utterances=usable), only_missing=not config.vet_references)
                found |= {each.row.identity: each for each in dataset.utterances}
        return list(found.values())
