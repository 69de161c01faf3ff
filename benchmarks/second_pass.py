"""Training and running the LLM, by wl and by transformers with peft."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.timing import Work, checksum, spread
from wl.correction.components import load_components
from wl.correction.run import Run
from wl.data.dataset import Dataset, Utterance
from wl.llm.corrector import LlmCorrector
from wl.llm.prompts import alpaca_prompt
from wl.llm.speculative import Generation
from wl.runtime.hardware import best_device, number_format
from wl.schema.config import Config
from wl.schema.style import Style
from wl.training.loop import Trainer
from wl.training.steps import Steps
from wl.training.tasks import LlmTask

LLM, BATCH, RANK = "HuggingFaceTB/SmolLM2-135M-Instruct", 16, 16


def train_with_wl(data: Path, count: int) -> Work:
    dataset, utterances, style = _rows(data, count)
    assert dataset.encoder is not None
    changes = {"llm.name": LLM, "llm.lora_rank": RANK, "audio.enabled": True, "audio.encoder": dataset.encoder.name}
    config = Config().updated(changes | {"train.epochs": 100, "train.batch_size": BATCH})
    trainer = Trainer(LlmTask(LlmCorrector.load(config, style), utterances), config.train, config.train)

    def run() -> str:
        for _ in range(trainer.steps.per_epoch):
            trainer.step()
        return f"{sum(trainer.task.sizes) / count:.0f} tokens a row"

    return Work(run, count, warm_up=trainer.step)


def train_with_peft(data: Path, count: int) -> Work:
    """With rows grouped by length, bf16 where the hardware has it, and a fused optimiser."""
    _, utterances, style = _rows(data, count)
    tokenizer, device, dtype = AutoTokenizer.from_pretrained(LLM), best_device(), number_format("auto")
    base = AutoModelForCausalLM.from_pretrained(LLM, dtype=dtype).to(device)
    model = get_peft_model(base, LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"))
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], fused=True)
    examples = []
    for row in (utterance.row for utterance in utterances):
        prompt = tokenizer.encode(alpaca_prompt([style.candidate(text) for text, _ in row.hypotheses]))
        response = [*tokenizer.encode(" " + style.target(row.text or "")), tokenizer.eos_token_id]
        examples.append((torch.tensor(prompt + response), torch.tensor([-100] * len(prompt) + response)))
    steps = Steps([len(tokens) for tokens, _ in examples], BATCH, seed=0)

    def step(number: int) -> None:
        for rows in steps.micro_batches(steps.batch(number), 768 if device.type == "cpu" else 16_384, ranks=1)[0]:
            # Padding on the right needs no mask in a causal model.
            tokens, labels = (
                torch.nn.utils.rnn.pad_sequence([examples[row][side] for row in rows], True, fill).to(device)
                for side, fill in enumerate((0, -100))
            )
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                model(input_ids=tokens, labels=labels, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def run() -> str:
        for number in range(steps.per_epoch):
            step(number)
        return f"{sum(steps.sizes) / count:.0f} tokens a row"

    return Work(run, count, warm_up=lambda: step(0))


def correct(run: Path, data: Path, count: int, precision: str, peer: bool) -> Work:
    """Both sides get the same prompts and the same merged weights. `run` must have no audio branch or prompt rows."""
    writer = load_components(Run.open(run).plan.updated({"config.train.precision": precision}), run, ["llm"])[0].llm
    plans = [writer.plan(utterance.row) for utterance in _rows(data, count)[1]]
    end = writer.tokenizer.eos_token_id

    def with_wl(batch: list[Generation]) -> list[list[int]]:
        return [writing.tokens for writing in writer.complete(batch, None)]

    @torch.no_grad()
    def with_generate(batch: list[Generation]) -> list[list[int]]:
        writer.model.base.set_attn_implementation("sdpa")
        outputs: dict[int, Any] = {}
        order = sorted(range(len(batch)), key=lambda row: len(batch[row].prompt))
        for rows in (order[start : start + 32] for start in range(0, len(order), 32)):
            inputs = writer.tokenizer.pad(
                {"input_ids": [batch[row].prompt for row in rows]}, padding_side="left", return_tensors="pt"
            )
            limit = max(batch[row].limit for row in rows)
            written = writer.model.base.generate(
                **inputs.to(best_device()), do_sample=False, max_new_tokens=limit, eos_token_id=end, pad_token_id=end
            )
            for row, tokens in zip(rows, written[:, inputs.input_ids.shape[1] :].tolist(), strict=True):
                outputs[row] = tokens[: tokens.index(end) + 1 if end in tokens else None][: batch[row].limit]
        return [outputs[row] for row in range(len(batch))]

    write = with_generate if peer else with_wl
    return Work(lambda: checksum(write(plans)), count, lambda: write(plans[:2]))


def _rows(data: Path, count: int) -> tuple[Dataset, list[Utterance], Style]:
    dataset = Dataset.open(data)
    utterances = spread(dataset.utterances, count)
    return dataset, utterances, Style.of([row.text or "" for row in dataset.rows])
