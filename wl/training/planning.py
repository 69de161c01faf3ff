"""Settling what a run will be, before anything is trained."""

import math
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch

from wl.asr.checkpoint import Whisper
from wl.asr.first_pass import default_whisper
from wl.correction.run import Plan
from wl.data.dataset import Encoder
from wl.data.readers import holds_lists
from wl.llm.model import llm_config
from wl.llm.prompts import papers_prompt
from wl.models.pretrained import fetch_weights, portable_name
from wl.runtime.hardware import best_device
from wl.runtime.progress import notify
from wl.schema.config import BATCH_SIZE, AudioConfig, Config, Schedule, load_config
from wl.schema.errors import WlError
from wl.schema.style import Style
from wl.training.memory import footprints, whisper_shape
from wl.training.splits import Splits

SMALL_LLM, LARGE_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LARGE_LLM_BYTES = 15e9
USUAL_EPOCHS, MOST_EPOCHS = 4, 10
FROZEN_ENCODER_NOISE = {"masking": 0.2, "dropout": 0.1}
CTC_WEIGHT = 0.3
CHOSEN_KEYS = (
    *(f"{stage}.{key}" for stage in ("decoder", "train") for key in ("epochs", "batch_size")),
    *("decoder.tune_encoder", "decoder.padding_frames", "decoder.masking", "decoder.dropout", "decoder.ctc_weight"),
    *("llm.name", "llm.prompt", "llm.key_norm", "llm.reads_tuned_list"),
    *("audio.enabled", "audio.start", "audio.gate"),
)
LEAST_BATCH_SIZE = 4
LEAST_STEPS = 100  # with fewer, a small set is left half learned
SMALL_ENCODER_LAYERS = 12  # up to here, an encoder hardly notices how thin its padding is


def dry_run(
    data: Sequence[Path | str], *, dev: Path | str | None, preset: Path | str | None, overrides: Mapping[str, Any]
) -> str:
    """The resolved config as YAML, then what each stage would take."""
    config = load_config(preset).updated(overrides, "wl train")
    if all(map(holds_lists, [*data, *filter(None, [dev])])):
        config = resolve(config, Splits.vetted(data, dev, config) if data else None)
    else:  # a manifest is not recognised just to plan
        config = resolve(config.updated({"audio.encoder": config.audio.encoder or default_whisper()}), None)
    return config.to_yaml() + "\n".join(
        f"# {name}: {size.trainable:,} trainable and {size.frozen:,} frozen parameters, about {size.gigabytes:.1f} GB"
        for name, size in footprints(config).items()
    )


def resolve(config: Config, splits: Splits | None) -> Config:
    """Fill in what the data and the hardware decide."""
    on_large_gpu = best_device().type == "cuda" and torch.cuda.mem_get_info(best_device())[1] > LARGE_LLM_BYTES
    changes: dict[str, Any] = {"llm.name": portable_name(config.llm.name or (LARGE_LLM if on_large_gpu else SMALL_LLM))}
    changes["llm.prompt"] = config.llm.prompt or papers_prompt(changes["llm.name"])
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
    elif config.audio.enabled is None:
        changes["audio.enabled"] = _wants_audio_branch(config)
    changes |= {"audio.start": config.audio.start or "guided", "audio.gate": config.audio.first_gate}
    config = config.updated(changes)
    config = config.updated(_whisper_choices(config, splits))
    rows, decoder = len(splits.train) if splits else LEAST_STEPS * BATCH_SIZE, config.decoder
    schedules = {"decoder": _schedule(decoder, rows), "train": _schedule(config.train, rows)}
    if decoder.enabled:  # beside a tuned Whisper, more training of the LLM buys little
        schedules["train"] = {"epochs": config.train.epochs or 1, "batch_size": config.train.batch_size or BATCH_SIZE}
    config = config.updated(schedules)
    if config.llm.enabled and not (config.llm.lora_rank or config.llm.prompt_rows or config.audio.enabled):
        raise WlError("the LLM has nothing to train: set llm.lora_rank or llm.prompt_rows, or use data with audio")
    if config.llm.enabled and config.llm.hypotheses == 0 and not config.audio.enabled:
        raise WlError("with llm.hypotheses=0 the LLM has only the audio to go on, so it needs the audio branch")
    if config.llm.four_bit and config.train.strategy == "fsdp":
        raise WlError("llm.four_bit and train.strategy=fsdp do not combine; choose one")
    if not config.selection and not config.llm.enabled:
        raise WlError("selection=false takes what the LLM writes, so it needs llm.enabled=true")
    return config


def _wants_audio_branch(config: Config) -> bool:
    """Beside a tuned Whisper it has no clear gain, so there it takes a setting of its own, or an LLM that needs it."""
    llm = config.llm
    is_set_up = config.audio != AudioConfig(encoder=config.audio.encoder)
    is_needed = llm.hypotheses == 0 or not (llm.lora_rank or llm.prompt_rows)
    return is_set_up or is_needed or not (config.decoder.enabled and config.selection)


def _whisper_choices(config: Config, splits: Splits | None) -> dict[str, Any]:
    decoder, reads = config.decoder, config.llm.reads_tuned_list
    choices: dict[str, Any] = {"llm.reads_tuned_list": decoder.enabled and config.selection if reads is None else reads}
    tunes = decoder.enabled and decoder.tune_encoder is not False
    rows = [utterance.row for utterance in splits.train + splits.dev] if splits and tunes else []
    if gone := next((row for row in rows if not row.has_audio), None):
        missing = f"{gone.audio} (id {gone.id}) is missing"
        if decoder.tune_encoder:
            raise WlError(f"decoder.tune_encoder needs the audio, and {missing}")
        notify(f"{missing}, so Whisper's encoder stays frozen and its decoder learns from the stored features")
        tunes = False
    if tunes and decoder.padding_frames is None:
        is_small = whisper_shape(config.audio.encoder).encoder_layers <= SMALL_ENCODER_LAYERS
        choices["decoder.padding_frames"] = 64 if is_small else 384
    if decoder.ctc_weight is None:
        choices["decoder.ctc_weight"] = CTC_WEIGHT if tunes else 0.0
    elif decoder.ctc_weight and decoder.enabled and not tunes:
        raise WlError("decoder.ctc_weight trains the encoder, so it needs the audio and decoder.tune_encoder")
    for key, share in FROZEN_ENCODER_NOISE.items():
        if getattr(decoder, key) is None:
            choices[f"decoder.{key}"] = 0.0 if tunes and decoder.augment else share
    return choices | {"decoder.tune_encoder": tunes}


def _schedule(schedule: Schedule, rows: int) -> dict[str, int]:
    """A small set gets smaller batches, which cost nothing, and then more epochs, until it has the steps it needs."""
    batch_size = schedule.batch_size or BATCH_SIZE
    if schedule.epochs is None and schedule.batch_size is None:
        batch_size = min(BATCH_SIZE, max(LEAST_BATCH_SIZE, rows * USUAL_EPOCHS // LEAST_STEPS))
    epochs = schedule.epochs or min(MOST_EPOCHS, max(USUAL_EPOCHS, math.ceil(LEAST_STEPS * batch_size / rows)))
    return {"epochs": epochs, "batch_size": batch_size}


def make_plan(config: Config, splits: Splits, begun: Plan | None) -> Plan:
    """A run that has been `begun` keeps what was chosen for it then."""
    first = splits.datasets[0]
    if begun:
        chosen = {key: attrgetter(key)(begun.config) for key in CHOSEN_KEYS if attrgetter(key)(config) is None}
        config = config.updated(chosen)
    values = {
        "config": resolve(config, splits),
        "style": begun.style
        if begun
        else Style.of([row.text or "" for row in first.rows], [row.first_pass for row in first.rows]),
        "nbest": first.settings,
        "encoder": first.encoder,
        "data": splits.digests,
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
