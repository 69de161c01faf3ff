"""The tuned Whisper as an ordinary transformers checkpoint."""

from pathlib import Path
from typing import NamedTuple

from transformers import WhisperFeatureExtractor

from wl.asr.checkpoint import Whisper, whisper_config
from wl.asr.settings import USUAL_BEAMS
from wl.asr.tuned import TunedWhisper
from wl.correction.run import Run, weights_path
from wl.exporting.card import Exported
from wl.models.adapters import merge_lora
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.training.student import note_padding, write_checkpoint

USAGE = """\
from transformers import pipeline

recognise = pipeline("automatic-speech-recognition", FOLDER)
print(recognise("clip.wav")["text"])"""


class Restored(NamedTuple):
    whisper: Whisper  # with its LoRA layers, and generation settings that suit the run
    taught: list[int]  # tokens that the base model suppresses and this one may write
    languages: list[str]  # of the training rows


def restored(run: Run, config: Config) -> Restored:
    if not config.decoder.enabled:
        raise WlError(f"{run.folder} has no tuned Whisper: it was trained on text alone, or with decoder.enabled=false")
    tuned = TunedWhisper.load(config.updated({"train.precision": "fp32"}))  # merging in 16 bits would round twice
    whisper = tuned.whisper
    suppressed = {*(whisper.model.generation_config.suppress_tokens or [])}
    tuned.restore(weights_path(run.folder, "decoder"))
    languages = run.outcome.expected_languages or [run.language]
    _set_generation(whisper, languages)
    return Restored(whisper, sorted(suppressed.difference(whisper.model.generation_config.suppress_tokens)), languages)


def write_transformers(run: Run, config: Config, folder: Path) -> Exported:
    whisper = restored(run, config).whisper
    write_merged(whisper, config, folder)
    return Exported("transformers", "decoder", whisper.name, USAGE)


def write_merged(whisper: Whisper, config: Config, folder: Path) -> None:
    """In the base model's own number format."""
    model = whisper.model
    merge_lora(model)
    for name, layer in list(model.named_modules()):
        if hasattr(layer, "base_layer"):
            model.set_submodule(name, layer.base_layer)
    model.to(whisper_config(whisper.name).dtype or model.dtype)
    if config.decoder.tune_encoder:
        note_padding(whisper, config.decoder.padding_frames)  # for when wl itself is given the folder
    write_checkpoint(whisper, folder, compacted=False)
    if not (folder / "preprocessor_config.json").exists():  # wl needs none, so the base may have had none
        WhisperFeatureExtractor(feature_size=model.config.num_mel_bins).save_pretrained(folder)


def _set_generation(whisper: Whisper, languages: list[str]) -> None:
    """So that `generate`, told nothing, searches from the prompt that the model was tuned with."""
    settings, token = whisper.model.generation_config, whisper.tokenizer.token_to_id
    settings.num_beams = USUAL_BEAMS
    settings.max_length = whisper.model.config.max_target_positions
    settings.forced_decoder_ids = None
    settings.no_timestamps_token_id = token("<|notimestamps|>")
    settings.is_multilingual = bool(whisper.languages)
    if whisper.languages:
        settings.lang_to_id = {f"<|{code}|>": number for code, number in whisper.languages.items()}
        settings.task_to_id = {task: token(f"<|{task}|>") for task in ("transcribe", "translate")}
        settings.task = "transcribe"
        settings.language = languages[0] if len(languages) == 1 else None
    settings._from_model_config = False  # or loading would rebuild these settings from config.json
