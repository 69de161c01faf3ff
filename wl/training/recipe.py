"""`wl train`: tune Whisper, adapt the LLM, fit the selection on dev, then learn the rows that were held out."""

import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from wl.asr.tuned import TunedWhisper
from wl.correction.components import WRITING, KnownWords, component_needs
from wl.correction.run import (
    DOMAIN_FILE,
    OUTCOME_FILE,
    PLAN_FILE,
    SEEN_FILE,
    VOCABULARY_FILE,
    Outcome,
    Plan,
    Run,
    read_vocabulary,
    weights_path,
)
from wl.correction.vocabulary import Vocabulary
from wl.data.dataset import Dataset, Utterance
from wl.data.tensors import read_notes, read_tensors, write_tensors
from wl.llm.corrector import LlmCorrector
from wl.models.adapters import average_with
from wl.runtime import ranks
from wl.runtime.progress import notify
from wl.runtime.seeding import own_random_state
from wl.schema.config import Config, Schedule, load_config
from wl.schema.errors import WlError
from wl.storage.chunks import claimed_by_all
from wl.storage.files import read_record, write_record
from wl.training.card import write_card
from wl.training.continuing import Earlier
from wl.training.loop import Task, Trainer, checkpoint_path
from wl.training.outcome import describe_domain, fit_outcome, noting_languages
from wl.training.planning import check_base_models, make_plan
from wl.training.sharding import shard
from wl.training.splits import Paths, Sources, Splits, data_folder, listed, with_datasets
from wl.training.tasks import LlmTask, WhisperTask
from wl.training.teacher import Teacher, unlabelled_clips

MEMORY_KEYS = [f"config.train.{key}" for key in ("batch_tokens", "checkpointing", "strategy")]  # free to change
PENDING_OUTCOME = f".{OUTCOME_FILE}"  # it cannot be fitted again once dev has been learned
FINAL_RATE = 0.5  # of the usual learning rate, for the rows that were held out


@own_random_state()
def train(
    data: Paths | None,
    out: Path | str,
    *,
    dev: Path | str | None = None,
    preset: Path | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    from_run: Path | str | None = None,
    unlabelled: Path | str | None = None,
    teacher: Path | str | None = None,
) -> Run:
    """Train a run in `out` on manifests of audio or n-best datasets. A rerun continues.

    `overrides` has dotted config keys. `from_run` is an earlier run, whose settings and weights this one starts from.
    `unlabelled` is audio with no references, which `teacher`, a Whisper or a run, transcribes; `data` may then be None.
    """
    if not (data or unlabelled):
        raise WlError("there is nothing to learn from: give --train, --unlabelled or both")
    if teacher and not unlabelled:
        raise WlError("--teacher transcribes the audio of --unlabelled, so it needs that")
    out = Path(out)
    earlier = Earlier.open(from_run, out, preset) if from_run else None
    config = (earlier.config if earlier else load_config(preset)).updated(overrides or {}, "wl train")
    begun = Plan.parse(read_record(out / PLAN_FILE), out / PLAN_FILE) if (out / PLAN_FILE).exists() else None
    clips = unlabelled and unlabelled_clips(unlabelled, data_folder(out))
    given = Sources(listed(data or []), dev, clips)
    labelled, dev, clips = with_datasets(given, out, config.audio.encoder, earlier.run.plan.nbest if earlier else None)
    taught: list[Dataset] = []
    if clips:
        tutor = Teacher.open(str(teacher) if teacher else None, clips, data_folder(out) / "teacher")
        known = [*labelled, *(earlier.run.training_data if earlier else [])]  # it must not be behind the earlier run
        taught = tutor.teach(known, config, train, hold_out=not dev)
    if earlier:
        splits = Splits.vetted(labelled, dev, config, learned=earlier.run.learned, taught=taught)
        splits = earlier.with_replay(splits, config)
        plan = earlier.plan(make_plan(config, splits, begun))
    else:
        splits = Splits.vetted(labelled, dev, config, begun.data if begun else None, taught=taught)
        plan = make_plan(config, splits, begun)
    check_base_models(plan, splits)
    free, defaults = [*MEMORY_KEYS, "nbest.guards.voice"], {"config": Config().model_dump()}
    with claimed_by_all(out, PLAN_FILE, plan.model_dump(), free=free, defaults=defaults):
        if not _exists(out / OUTCOME_FILE):
            if ranks.rank() == 0:
                splits.write_findings(out)
            splits = splits.with_random_access() if plan.config.decoder.tune_encoder else splits
            _train_stages(plan, splits, out, earlier, learn_dev=not (dev or taught))
    return Run.open(out)


def _train_stages(plan: Plan, splits: Splits, out: Path, earlier: Earlier | None, learn_dev: bool) -> None:
    stages = [name for name in WRITING if getattr(plan.config, name).enabled]
    for name in stages:
        if not _exists(weights_path(out, name)):
            _learn_train(name, plan, splits, out, earlier)
    _write_vocabulary(plan, splits.train, out, earlier)  # without dev, which must meet unknown words as new rows do
    outcome = _outcome(plan, splits, out, earlier)
    if learn_dev:
        _write_vocabulary(plan, splits.train + splits.dev, out, earlier)
    for name in stages:
        if learn_dev and outcome.selection and name in outcome.selection.weights:
            _learn_dev(name, plan, splits, out)
    if ranks.rank() == 0:
        for name in stages:
            for stage in (name, f"final {name}"):
                checkpoint_path(out, stage).unlink(missing_ok=True)
        write_card(out, plan, outcome, splits)
        _write_seen(out, splits, earlier.run if earlier else None)
        new_rows = splits.train[: len(splits.train) - splits.replayed] + splits.dev * learn_dev
        domain = describe_domain(plan, outcome, new_rows)
        if domain := earlier.domain(domain) if earlier else domain:
            write_record(out / DOMAIN_FILE, domain.model_dump())
        (out / PENDING_OUTCOME).replace(out / OUTCOME_FILE)


def _learn_train(name: str, plan: Plan, splits: Splits, out: Path, earlier: Earlier | None) -> None:
    start = weights_path(earlier.run.folder, name) if earlier else None
    if earlier and start and earlier.stages and name not in earlier.stages:  # it will have no weight here either
        if ranks.rank() == 0:
            write_tensors(weights_path(out, name), read_tensors(start), read_notes(start))
        ranks.gather(None)
        return
    model, task, schedule = _prepare(name, plan, splits.train, splits.dev, start)
    dev_wer = Trainer(task, schedule, plan.config.train).fit(splits.dev, out)
    if start and not splits.replayed:
        average_with(start, task.module)
    _save(model, out, name, dev_wer=dev_wer)


def _outcome(plan: Plan, splits: Splits, out: Path, earlier: Earlier | None) -> Outcome:
    path = out / PENDING_OUTCOME
    if stored := ranks.gather(read_record(path) if ranks.rank() == 0 and path.exists() else None)[0]:
        return Outcome.parse(stored, path)
    fit = earlier.outcome if earlier and earlier.stages and plan.config.selection else fit_outcome
    spoken = [utterance.language for utterance in splits.train + splits.dev]
    fitted = noting_languages(fit(plan, splits.dev, out), spoken, earlier.run.outcome if earlier else None)
    if splits.dev[0].taught:
        fitted = fitted.model_copy(update={"dev_wer": {}, "disagreement": fitted.dev_wer})
    if ranks.rank() == 0:
        write_record(path, fitted.model_dump())
    return ranks.gather(fitted)[0]


def _write_vocabulary(plan: Plan, rows: Sequence[Utterance], out: Path, earlier: Earlier | None) -> None:
    if ranks.rank() == 0 and KnownWords.name in component_needs(plan):
        known = read_vocabulary(earlier.run.folder) if earlier else None
        write_record(out / VOCABULARY_FILE, Vocabulary.of((each.row.text or "" for each in rows), known).model_dump())
    ranks.gather(None)


def _write_seen(out: Path, splits: Splits, earlier: Run | None) -> None:
    rows, held_out, places = splits.identities, splits.held_out, [dataset.path.resolve() for dataset in splits.labelled]
    if earlier:
        held_out = sorted(earlier.identities.difference(earlier.learned, rows).union(held_out))
        rows, places = sorted(earlier.identities.union(rows)), places + earlier.training_data
    datasets = [Path(os.path.relpath(path, out.resolve())).as_posix() for path in dict.fromkeys(places)]
    write_record(out / SEEN_FILE, {"rows": rows, "held_out": held_out, "datasets": datasets})


def _learn_dev(name: str, plan: Plan, splits: Splits, out: Path) -> None:
    """The user gave these rows to be learned. As many others go with them, so that those are not forgotten."""
    notes = ranks.gather(read_notes(weights_path(out, name)))[0]
    if notes.get("learned_dev"):
        return
    notify(f"Training the {name} on the {len(splits.dev):,} rows that were held out")
    replayed = random.Random(plan.config.train.seed).sample(splits.train, min(len(splits.train), len(splits.dev)))
    model, task, schedule = _prepare(name, plan, splits.dev + replayed, [], weights_path(out, name))
    task.name = f"final {name}"
    Trainer(task, schedule.updated({"learning_rate": FINAL_RATE * schedule.learning_rate}), plan.config.train).fit(
        [], out
    )
    _save(model, out, name, dev_wer=notes["dev_wer"], learned_dev=True)


def _prepare(
    name: str, plan: Plan, rows: Sequence[Utterance], dev: Sequence[Utterance], weights: Path | None = None
) -> tuple[TunedWhisper | LlmCorrector, Task, Schedule]:
    def target(utterance: Utterance) -> str:
        return plan.style.target(utterance.row.text or "")

    config = plan.config
    torch.manual_seed(config.train.seed)
    if name == "decoder":
        whisper = TunedWhisper.load(config)
        if weights:
            whisper.restore(weights)
        # An overlong reference is the user's to mend, but a teacher's is only a loop.
        rows = [each for each in rows if not each.taught or whisper.whisper.can_write(target(each))]
        texts = list(map(target, rows))
        return whisper, WhisperTask(whisper, rows, texts, config), config.decoder
    # No prompt quotes the tuned Whisper: it knows these rows by heart, and the LLM would learn to copy it.
    sharded = config.train.strategy == "fsdp" and ranks.world_size() > 1
    llm = LlmCorrector.load(config, plan.style, torch.device("cpu") if sharded else None)
    if weights:
        llm.restore(weights)
    for utterance in dev:
        llm.generation(utterance.row)  # refuses an overlong row now, not after an epoch
    if sharded:
        shard(llm.model)
    return llm, LlmTask(llm, rows), config.train


def _save(model: TunedWhisper | LlmCorrector, out: Path, name: str, **notes: Any) -> None:
    if ranks.rank() == 0:
        model.save(weights_path(out, name), **notes)
    ranks.gather(None)


def _exists(path: Path) -> bool:
    """As the first rank sees it, so that all take the same way."""
    return ranks.gather(path.exists())[0]
