"""A run's LoRA weights as adapters that peft loads."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from wl.correction.run import Run, weights_path
from wl.data.tensors import read_tensors
from wl.exporting.card import Exported
from wl.exporting.whisper import restored
from wl.models.adapters import trainable
from wl.models.lora import lora_config
from wl.schema.config import Config
from wl.schema.errors import WlError

LLM_FOLDER = "llm"  # when the Whisper's adapter has the folder itself
WHISPER_USAGE = """\
from peft import PeftModel
from transformers import GenerationConfig, WhisperForConditionalGeneration

settings = GenerationConfig.from_pretrained(FOLDER)
base = WhisperForConditionalGeneration.from_pretrained({base!r}, generation_config=settings)
model = PeftModel.from_pretrained(base, FOLDER)"""
LLM_USAGE = """\
from peft import AutoPeftModelForCausalLM

model = AutoPeftModelForCausalLM.from_pretrained(FOLDER)"""
GENERATION = (
    "peft does not read generation_config.json, which holds the language and the symbols that the model was taught: "
    "load it into the base model, as README.md shows."
)


def write_adapters(run: Run, config: Config, folder: Path) -> Exported:
    has_whisper = config.decoder.enabled and config.decoder.lora_rank > 0
    obstacle = _why_no_llm_adapter(config)
    if not has_whisper:
        if obstacle:
            state = "was tuned in full, which --format transformers takes" if config.decoder.enabled else "is untuned"
            raise WlError(f"{run.folder} has no adapter that peft can run: its Whisper {state}, and {obstacle}")
        return _write_llm(run, config, folder)

    whisper = restored(run, config).whisper
    _write_adapter(folder, trainable(whisper.model), whisper.name, config.decoder.lora_rank)
    whisper.model.generation_config.save_pretrained(folder)
    caveats = [GENERATION]
    if not obstacle:
        caveats += [f"{LLM_FOLDER}/ holds the LLM's adapter.", *_write_llm(run, config, folder / LLM_FOLDER).caveats]
    elif config.llm.enabled:
        caveats.append(f"The LLM is left out: {obstacle}.")
    return Exported("peft", "decoder", whisper.name, WHISPER_USAGE.format(base=whisper.name), caveats)


def _why_no_llm_adapter(config: Config) -> str | None:
    if not config.llm.enabled:
        return "it has no LLM"
    if config.audio.enabled or config.llm.prompt_rows or not config.llm.lora_rank:
        return "its LLM was trained with audio or prompt adapters, which only wl can run"
    return None


def _write_llm(run: Run, config: Config, folder: Path) -> Exported:
    """From the run's file alone, since the base model may be too large to load here."""
    stored = read_tensors(weights_path(run.folder, "llm"))
    weights = {name.removeprefix("base."): weight for name, weight in stored.items()}
    _write_adapter(folder, weights, str(config.llm.name), config.llm.lora_rank, "CAUSAL_LM")
    prompt = f"The LLM needs the prompt that `wl.llm.prompts.{config.llm.prompt}_prompt` makes of the hypotheses."
    return Exported("peft", "llm", str(config.llm.name), LLM_USAGE, [prompt])


def _write_adapter(folder: Path, weights: Mapping[str, Tensor], base: str, rank: int, task: str | None = None) -> None:
    layers = sorted({name.partition(".lora_")[0] for name in weights})
    settings = replace(lora_config(rank, layers), base_model_name_or_path=base, task_type=task, inference_mode=True)
    settings.save_pretrained(folder)
    named = {
        f"base_model.model.{name.replace('.default.', '.')}": each.detach().cpu() for name, each in weights.items()
    }
    save_file(named, folder / "adapter_model.safetensors", {"format": "pt"})
