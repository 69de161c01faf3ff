"""What a user would do without wl: transformers and peft, with LoRA on Whisper's encoder and decoder.

python -m benchmarks.plain_fine_tune CORPUS --asr openai/whisper-base --language cs --rate 3e-4 --rate 1e-3

CORPUS holds train.jsonl, dev.jsonl and test.jsonl. Dev chooses the rate and the epoch; test is decoded once.
The whole window takes hours for each rate on a CPU, so `--padding-frames` lends it wl's thinned padding.
"""

import argparse
import copy
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import WhisperForConditionalGeneration, WhisperProcessor, get_linear_schedule_with_warmup
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.timing import spread
from wl.asr.encoder import encode
from wl.data.audio import SAMPLE_RATE, load_clip
from wl.data.jsonl import write_rows
from wl.data.readers import read_rows
from wl.runtime.allocator import keep_freed_memory
from wl.runtime.hardware import best_device, number_format
from wl.schema.rows import Hypothesis, Row
from wl.schema.style import Style
from wl.scoring.errors import corpus_wer

RANK, BATCH, MICRO_BATCH, BEAMS = 32, 16, 4, 5
LINEAR_LAYERS = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]


@dataclass
class FineTune:
    asr: str
    language: str
    style: Style
    padding_frames: int | None = None

    def __post_init__(self) -> None:
        self.processor = WhisperProcessor.from_pretrained(self.asr, language=self.language, task="transcribe")

    def epochs(self, rows: Sequence[Row], rate: float, count: int) -> Any:
        """Yields the model after each."""
        torch.manual_seed(0)
        attention = "eager" if best_device().type == "cpu" else "sdpa"  # the faster on each
        base = WhisperForConditionalGeneration.from_pretrained(
            self.asr, dtype=number_format("auto"), attn_implementation=attention
        )
        model = get_peft_model(
            base.to(best_device()), LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=LINEAR_LAYERS)
        )
        optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], rate)
        steps = count * -(-len(rows) // BATCH)
        schedule = get_linear_schedule_with_warmup(optimizer, steps // 20, steps)
        for epoch in range(count):
            shuffled = random.Random(epoch).sample(rows, len(rows))
            model.train()
            for batch in _batches(shuffled, BATCH):
                for part in _batches(sorted(batch, key=lambda row: len(row.text or "")), MICRO_BATCH):
                    loss = model(**self._inputs(model, part), labels=self._labels(part)).loss
                    (loss * len(part) / len(batch)).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            yield model.eval()

    @torch.no_grad()
    def transcribe(self, model: Any, rows: Sequence[Row], beams: int) -> list[str]:
        options = {"language": self.language, "task": "transcribe", "num_beams": beams}
        options["max_new_tokens"] = self._labels(rows).shape[1] + 16  # a loop then costs it less time and fewer errors
        outputs = (model.generate(**self._inputs(model, part), **options) for part in _batches(rows, MICRO_BATCH))
        return [text for tokens in outputs for text in self.processor.batch_decode(tokens, skip_special_tokens=True)]

    def _inputs(self, model: Any, rows: Sequence[Row]) -> dict[str, Any]:
        clips = list(map(load_clip, rows))
        if self.padding_frames:
            # The library's decoder takes no mask, so the clips are made equally long.
            clips = [np.pad(clip, (0, max(map(len, clips)) - len(clip))) for clip in clips]
            return {
                "encoder_outputs": BaseModelOutput(encode(model.get_base_model(), clips, self.padding_frames).states)
            }
        mel = self.processor(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        return {"input_features": mel.to(best_device(), number_format("auto"))}

    def _labels(self, rows: Sequence[Row]) -> Tensor:
        """Without the start token, which the model adds."""
        texts = [" " + self.style.target(row.text or "") for row in rows]
        padded = self.processor.tokenizer(texts, padding=True, return_tensors="pt")
        return padded.input_ids.masked_fill(padded.attention_mask == 0, -100)[:, 1:].contiguous().to(best_device())


def _batches(rows: Sequence[Row], size: int) -> list[Sequence[Row]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", "-o", type=Path, default=Path("plain-fine-tune.jsonl"), help="the test transcripts")
    parser.add_argument("--asr", required=True)
    parser.add_argument("--language", default="en")
    parser.add_argument("--rate", action="append", type=float, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--padding-frames", type=int, help="how many stand for the silence after a clip")
    parser.add_argument("--count", type=int, default=10**9, help="the most clips from each split, for a trial")
    options = parser.parse_args()
    keep_freed_memory()
    train, dev, test = (
        spread(read_rows(options.corpus / f"{split}.jsonl"), options.count) for split in ("train", "dev", "test")
    )
    style = Style.of([row.text or "" for row in train])
    tuning = FineTune(options.asr, options.language, style, options.padding_frames)
    best_wer, best = float("inf"), None
    for rate in options.rate:
        started = time.monotonic()
        for epoch, model in enumerate(tuning.epochs(train, rate, options.epochs), 1):
            wer = corpus_wer([row.text or "" for row in dev], tuning.transcribe(model, dev, beams=1))
            print(
                f"rate {rate:g}, epoch {epoch}: dev WER {wer:.2f} after {time.monotonic() - started:.0f} s", flush=True
            )
            if wer < best_wer:
                best_wer, best = wer, copy.deepcopy(model)
    texts = tuning.transcribe(best, test, BEAMS)
    write_rows(
        options.out, (replace(row, hypotheses=(Hypothesis(text),)) for row, text in zip(test, texts, strict=True))
    )
    print(f"`wl evaluate {options.out}` scores the {len(test):,} test clips, decoded with {BEAMS} beams")


if __name__ == "__main__":
    main()
