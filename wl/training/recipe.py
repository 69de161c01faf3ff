"""`wl train`: tune the decoder, adapt the LLM, then fit the selection weights."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from wl.asr.tuned import TunedDecoder
from wl.correction.corrector import is_silent, load_parts
from wl.correction.pool import Pool
from wl.correction.run import OUTCOME_FILE, PLAN_FILE, SEEN_FILE, Outcome, Plan, Run, weights_path
from wl.correction.selection import FIRST_PASS
from wl.data.dataset import Utterance
from wl.data.tensors import read_notes
from wl.llm.corrector import LlmCorrector
from wl.runtime import ranks
from wl.runtime.hardware import number_format
from wl.runtime.progress import notify, progress
from wl.schema.config import load_config
from wl.scoring.errors import corpus_wer
from wl.storage.chunks import claimed_by_all
from wl.storage.files import write_record
from wl.training.card import write_card
from wl.training.loop import Trainer, checkpoint_path
from wl.training.planning import check_base_models, make_plan
from wl.training.sharding import map_over_ranks, shard
from wl.training.splits import Paths, Splits
from wl.training.tasks import DecoderTask, LlmTask
from wl.training.weighting import fit_selection

MEMORY_KEYS = [f"config.train.{key}" for key in ("batch_tokens", "checkpointing", "strategy")]  # free to change
POOL_ROWS = 64  # dev rows between updates of the progress bar


def train(
    data: Paths,
    out: Path | str,
    *,
    dev: Path | str | None = None,
    preset: Path | str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Run:
    """Train a run in `out` on one or more n-best datasets. A rerun continues. `overrides` has dotted config keys."""
    out, config = Path(out), load_config(preset).updated(overrides or {}, "wl train")
    splits = Splits.open(data, dev, config.train.seed)
    splits.require_references()
    plan = make_plan(config, splits)
    check_base_models(plan, splits)
    with claimed_by_all(out, PLAN_FILE, plan.model_dump(), free=MEMORY_KEYS):
        if not ranks.gather((out / OUTCOME_FILE).exists())[0]:
            if plan.config.decoder.enabled:
                _stage("decoder", partial(_tune_decoder, plan, splits, out), out)
            if plan.config.llm.enabled:
                _stage("llm", partial(_adapt_llm, plan, splits, out), out)
            outcome = _select(plan, splits.dev, out)
            if ranks.rank() == 0:
                write_card(out, plan, outcome, splits)
                write_record(out / SEEN_FILE, {"rows": [each.row.identity for each in splits.train + splits.dev]})
                write_record(out / OUTCOME_FILE, outcome.model_dump())
    return Run.open(out)


def _stage(name: str, fit: Callable[[], tuple[TunedDecoder | LlmCorrector, float]], out: Path) -> None:
    if not ranks.gather(weights_path(out, name).exists())[0]:
        part, dev_wer = fit()
        if ranks.rank() == 0:
            part.save(weights_path(out, name), dev_wer)
    if ranks.rank() == 0:
        checkpoint_path(out, name).unlink(missing_ok=True)
    ranks.gather(None)


def _tune_decoder(plan: Plan, splits: Splits, out: Path) -> tuple[TunedDecoder, float]:
    config = plan.config
    torch.manual_seed(config.train.seed)
    decoder = TunedDecoder.load(
        str(config.audio.encoder), config.decoder.lora_rank, number_format(config.train.precision)
    )
    texts = [plan.style.target(utterance.row.text or "") for utterance in splits.train]
    task = DecoderTask(decoder, splits.train, texts, config.decoder)
    return decoder, Trainer(task, config.decoder, config.train).fit(splits.dev, out)


def _adapt_llm(plan: Plan, splits: Splits, out: Path) -> tuple[LlmCorrector, float]:
    """No prompt quotes the tuned decoder: it knows these rows by heart, and the LLM would learn to copy it."""
    config = plan.config
    torch.manual_seed(config.train.seed)
    sharded = config.train.strategy == "fsdp" and ranks.world_size() > 1
    writer = LlmCorrector.load(config, plan.style, torch.device("cpu") if sharded else None)
    for utterance in splits.dev:
        writer.plan(utterance.row)  # refuses an overlong row now, not after an epoch
    if sharded:
        shard(writer.model)
    return writer, Trainer(LlmTask(writer, splits.train), config.train, config.train).fit(splits.dev, out)


def _select(plan: Plan, dev: Sequence[Utterance], out: Path) -> Outcome:
    config = plan.config
    if not config.selection:
        first_pass = corpus_wer([each.row.text or "" for each in dev], [each.row.first_pass for each in dev])
        llm = read_notes(weights_path(out, "llm"))["dev_wer"]
        return Outcome(selection=None, dev_wer={"first_pass": first_pass, "llm": llm})
    parts = ["encoder"] * (config.listens and any(utterance.row.encoder_hypotheses for utterance in dev))
    parts += ["decoder"] * config.decoder.enabled + ["llm", "plain_llm"] * config.llm.enabled
    pooler = load_parts(plan, out, parts)
    pools: list[Pool] = []
    with progress("Scoring dev", len(dev), "rows") as advance:
        for start in range(0, len(dev), POOL_ROWS):
            pools += map_over_ranks(partial(pooler.pools, parts=parts), dev[start : start + POOL_ROWS], None)
            advance(len(pools) - start)
    references = [plan.style.target(utterance.row.text or "") for utterance in dev]
    selection = fit_selection(pools, references)
    if selection is None:
        notify("Nothing clearly beat the first pass on dev, so this run returns the first pass. More rows would help.")
        selection = FIRST_PASS
    outputs = {"first_pass": [pool.texts[0] for pool in pools]}
    outputs |= {part: [pool.alone[part] for pool in pools] for part in pools[0].alone}
    outputs["corrected"] = [
        "" if is_silent(each.row) else selection.choose(pool).text for each, pool in zip(dev, pools, strict=True)
    ]
    return Outcome(
        selection=selection, dev_wer={name: corpus_wer(references, texts) for name, texts in outputs.items()}
    )
