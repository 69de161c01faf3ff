"""Settling what a run will be, before anything is trained."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from wl.asr.checkpoint import Whisper
from wl.correction.run import Plan
from wl.data.dataset import Encoder
from wl.llm.model import llm_config
from wl.models.pretrained import fetch_weights, portable_name
from wl.runtime.hardware import best_device
from wl.runtime.progress import notify
from wl.schema.config import Config, load_config
from wl.schema.errors import WlError
from wl.schema.style import Style
from wl.storage.chunks import digest
from wl.training.memory import footprints
from wl.training.splits import Splits

SMALL_LLM, LARGE_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LARGE_LLM_BYTES = 15e9
TEXT_EPOCHS = 4


def dry_run(
    data: Sequence[Path | str], *, dev: Path | str | None, preset: Path | str | None, overrides: Mapping[str, Any]
) -> str:
    """The resolved config as YAML, then what each stage would take."""
    config = load_config(preset).updated(overrides, "wl train")
    config = resolve(config, Splits.open(data, dev, config.train.seed) if data else None)
    return config.to_yaml() + "\n".join(
        f"# {name}: {size.trainable:,} trainable and {size.frozen:,} frozen parameters, about {size.gigabytes:.1f} GB"
        for name, size in footprints(config).items()
    )


def resolve(config: Config, splits: Splits | None) -> Config:
    """Fill in what the data and the hardware decide."""
    on_large_gpu = best_device().type == "cuda" and torch.cuda.mem_get_info(best_device())[1] > LARGE_LLM_BYTES
    changes: dict[str, Any] = {"llm.name": portable_name(config.llm.name or (LARGE_LLM if on_large_gpu else SMALL_LLM))}
    encoder = config.audio.encoder
    if splits is not None:
        deaf = [dataset for dataset in splits.datasets if dataset.encoder is None]
        heard = splits.datasets[0].encoder
        encoder = heard.name if heard and not deaf else None
        if deaf and len(deaf) < len(splits.datasets) and config.listens:
            raise WlError(f"{deaf[0].path} has no audio features, unlike the other data; make them with `wl nbest`")
    changes["audio.encoder"] = encoder
    if encoder is None:
        notify("There are no audio features, so this run works on text alone")
        changes |= {"audio.enabled": False, "decoder.enabled": False}
    if config.train.epochs is None:  # beside a tuned decoder, more training of the LLM buys little
        changes["train.epochs"] = 1 if encoder and config.decoder.enabled else TEXT_EPOCHS
    config = config.updated(changes)
    if config.llm.enabled and not (config.llm.lora_rank or config.llm.prompt_rows or config.audio.enabled):
        raise WlError("the LLM has nothing to train: set llm.lora_rank or llm.prompt_rows, or use data with audio")
    if config.llm.four_bit and config.train.strategy == "fsdp":
        raise WlError("llm.four_bit and train.strategy=fsdp do not combine; choose one")
    if not config.selection and not config.llm.enabled:
        raise WlError("selection=false takes what the LLM writes, so it needs llm.enabled=true")
    return config


def make_plan(config: Config, splits: Splits) -> Plan:
    first = splits.datasets[0]
    values = {
        "config": resolve(config, splits),
        "style": Style.of([utterance.row.text or "" for utterance in first.utterances]),
        "nbest": first.settings,
        "encoder": first.encoder,
        "data": {name: digest(each.row for each in getattr(splits, name)) for name in ("train", "dev")},
    }
    return Plan.parse(values, first.path)


def check_base_models(plan: Plan, splits: Splits) -> None:
    """Before the first stage, so that a wrong name costs no training."""
    if plan.config.llm.enabled:
        llm_config(str(plan.config.llm.name))
        fetch_weights(str(plan.config.llm.name))
    if plan.encoder and plan.config.listens:
        whisper = Whisper.load(plan.encoder.name, torch.device("cpu"), torch.bfloat16)
        Encoder(whisper.name, whisper.encoder_fingerprint).require(plan.encoder, splits.datasets[0].path)
