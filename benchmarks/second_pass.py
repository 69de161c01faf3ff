"""Training and running the LLM, by wl and by transformers with peft."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.timing import Work, checksum, spread
from benchmarks.training import causal_steps, peft_training, wl_training
from wl.correction.components import load_components
from wl.correction.run import Run
from wl.data.dataset import Dataset, Utterance
from wl.llm.corrector import LlmCorrector
from wl.llm.prompts import alpaca_prompt
from wl.llm.speculative import Generation
from wl.runtime.batching import map_batched
from wl.runtime.hardware import best_device, number_format
from wl.schema.config import Config
from wl.schema.style import Style
from wl.training.tasks import LlmTask

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def train_with_wl(data: Path, count: int) -> Work:
    dataset, utterances, style = _rows(data, count)
    assert dataset.encoder is not None
    config = Config().updated({"llm.name": LLM, "audio.enabled": True, "audio.encoder": dataset.encoder.name})
    task = LlmTask(LlmCorrector.load(config, style), utterances)
    epoch = wl_training(task, config.train, config)
    return Work(lambda: epoch() or f"{sum(task.sizes) / count:.0f} tokens a row", count)


def train_with_peft(data: Path, count: int) -> Work:
    _, utterances, style = _rows(data, count)
    tokenizer, examples = AutoTokenizer.from_pretrained(LLM), []
    for row in (utterance.row for utterance in utterances):
        prompt = tokenizer.encode(alpaca_prompt([style.candidate(text) for text, _ in row.hypotheses]))
        examples.append((prompt, [*tokenizer.encode(" " + style.target(row.text or "")), tokenizer.eos_token_id]))
    base = AutoModelForCausalLM.from_pretrained(LLM, dtype=number_format("auto")).to(best_device())
    epoch = peft_training(base, Config().llm.lora_rank, causal_steps(examples))
    tokens = sum(len(prompt) + len(response) for prompt, response in examples)
    return Work(lambda: epoch() or f"{tokens / count:.0f} tokens a row", count)


def correct(run: Path, data: Path, count: int, precision: str, peer: bool) -> Work:
    """Both sides get the same prompts and the same merged weights. `run` must have no audio branch or prompt rows."""
    llm = load_components(Run.open(run).plan.updated({"config.train.precision": precision}), run, ["llm"])[0].llm
    generations = [llm.generation(utterance.row) for utterance in _rows(data, count)[1]]

    def write(batch: list[Generation]) -> list[list[int]]:
        if peer:
            return generate(llm.model.base, batch, llm.tokenizer.eos_token_id, batch_size=32)
        return [generation.tokens for generation in llm.complete(batch, None)]

    return Work(lambda: checksum(write(generations)), count, lambda: write(generations[:2]))


@torch.no_grad()
def generate(base: Any, generations: Sequence[Generation], end: int, batch_size: int) -> list[list[int]]:
    """By transformers, in batches of similar length."""
    base.set_attn_implementation("sdpa")

    def generate_batch(batch: list[Generation]) -> list[list[int]]:
        width = max(len(each.prompt) for each in batch)
        padded = torch.tensor([[-1] * (width - len(each.prompt)) + each.prompt for each in batch], device=base.device)
        options = {"max_new_tokens": max(each.limit for each in batch), "eos_token_id": end, "pad_token_id": end}
        written = base.generate(padded.clamp(min=0), attention_mask=(padded >= 0).long(), do_sample=False, **options)
        return [
            tokens[: tokens.index(end) + 1 if end in tokens else None][: each.limit]
            for each, tokens in zip(batch, written[:, width:].tolist(), strict=True)
        ]

    sizes = [len(each.prompt) for each in generations]
    return map_batched(generate_batch, generations, sizes, batch_size * sum(sizes) // len(sizes))


def _rows(data: Path, count: int) -> tuple[Dataset, list[Utterance], Style]:
    dataset = Dataset.open(data)
    utterances = spread(dataset.utterances, count)
    return dataset, utterances, Style.of([row.text or "" for row in dataset.rows])
