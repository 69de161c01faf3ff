"""The paper's preset at LLaMA-7B and Whisper-large-v2 shapes, with random weights and rows of fixed length."""

import copy
import random
from typing import Any

import torch
from transformers import AutoModelForCausalLM, WhisperForConditionalGeneration

from benchmarks.random_text import random_sentence, word_tokenizer
from benchmarks.second_pass import generate
from benchmarks.timing import Work, checksum, seconds
from benchmarks.training import causal_steps, peft_training, wl_training
from wl.data.dataset import Utterance
from wl.llm.corrector import LlmCorrector
from wl.llm.fusion import ATTENTION
from wl.llm.model import AdaptedLlm
from wl.llm.prompts import alpaca_prompt
from wl.llm.speculative import Generation
from wl.runtime.hardware import best_device, number_format
from wl.schema.config import Config, load_config
from wl.schema.rows import Hypothesis, Row
from wl.schema.style import Style
from wl.training.memory import PAPER_SHAPES
from wl.training.tasks import LlmTask

HYPOTHESES, WORDS, LETTERS, FRAMES = 15, 17, 4, 300  # for a 6 s clip; with its prompt, a row has about 320 tokens
PRESET = load_config("wl-m")
LLM, WHISPER = (copy.deepcopy(PAPER_SHAPES[str(name)]) for name in (PRESET.llm.name, PRESET.audio.encoder))
WHISPER.encoder_layers = 0  # its features are stored
END = LLM.vocab_size - 1
WRONG_SHARE = 0.15  # of a hypothesis's tokens


def train_with_wl(count: int, audio: bool, card_gigabytes: float | None = None) -> Work:
    llm = _corrector(audio, card_gigabytes)
    task, peak = LlmTask(llm, _utterances(count)), _matrix_rate()
    epoch = wl_training(task, llm.config.train, llm.config)
    # Useful work: each frozen weight once forward and, above the first adapted layer, once backward.
    layers = [sum(weight.numel() for weight in layer.parameters()) for layer in llm.model.base.model.layers]
    used = sum(layers) + sum(layers[PRESET.llm.first_layer + 1 :])
    operations = 2 * (sum(task.sizes) * used + 2 * sum(task.targets) * llm.model.embeddings.numel())
    return Work(lambda: f"{operations / seconds(epoch) / peak:.0%} of {peak / 1e12:.0f} TFLOP/s", count)


def train_with_peft(count: int) -> Work:
    encode, rows = word_tokenizer(END, LETTERS, ["</s>"]).encode, [each.row for each in _utterances(count)]
    prompts = (alpaca_prompt([text for text, _ in row.hypotheses]) for row in rows)
    steps = causal_steps(
        [(encode(prompt), [*encode(row.text), END]) for prompt, row in zip(prompts, rows, strict=True)]
    )
    epoch = peft_training(_base("sdpa"), Config().llm.lora_rank, steps)
    return Work(lambda: epoch() or "LoRA, no audio", count)


def correct_with_wl(count: int, audio: bool, card_gigabytes: float | None = None) -> Work:
    llm, generations, utterances = _corrector(audio, card_gigabytes), _generations(count), _utterances(count)
    _teach_to_count(llm.model.base)
    return Work(lambda: checksum([each.tokens for each in llm.complete(generations, utterances)]), count)


def correct_with_generate(count: int) -> Work:
    base, generations = _base("sdpa"), _generations(count)
    _teach_to_count(base)
    return Work(lambda: checksum(generate(base, generations, END, batch_size=128)), count)


@torch.no_grad()
def _teach_to_count(base: Any) -> None:
    """A random model would reject every draft. This one writes the token after the last, and so can be drafted for."""
    embeddings = base.get_input_embeddings().weight.normal_(std=30)  # they drown what the layers add
    base.lm_head.weight.copy_(embeddings.roll(1, 0) / 1_000)


def _generations(count: int) -> list[Generation]:
    draw, truth = random.Random(0), list(range(END - WORDS, END))

    def hypothesis() -> list[int]:
        return [*(draw.randrange(999) if draw.random() < WRONG_SHARE else token for token in truth), END]

    prompts = ([*draw.choices(range(999), k=299), truth[0] - 1] for _ in range(count))
    return [Generation(prompt, [hypothesis() for _ in range(HYPOTHESES)], 2 * WORDS + 16) for prompt in prompts]


def _utterances(count: int) -> list[Utterance]:
    def row() -> Row:
        text, *hypotheses = (random_sentence(WORDS, LETTERS) for _ in range(1 + HYPOTHESES))
        return Row("", text=text, hypotheses=tuple(map(Hypothesis, hypotheses)))

    return [Utterance(row(), torch.randn(FRAMES, WHISPER.d_model).half().detach, FRAMES) for _ in range(count)]


def _corrector(audio: bool, card_gigabytes: float | None) -> LlmCorrector:
    """With `card_gigabytes`, torch may use only that much, and the default settings suit themselves to it."""
    if card_gigabytes:
        torch.cuda.set_per_process_memory_fraction(min(1.0, card_gigabytes * 1e9 / torch.cuda.mem_get_info()[1]))
    config, base = PRESET.updated({"audio.enabled": audio}), _base(ATTENTION)
    with best_device():
        model = AdaptedLlm(base, config, WhisperForConditionalGeneration(WHISPER).to(base.dtype) if audio else None)
    return LlmCorrector(model.eval(), word_tokenizer(END, LETTERS, ["</s>"]), config, Style())


def _base(attention: str) -> Any:
    shape = copy.deepcopy(LLM)  # the library notes the attention in it
    with best_device():
        return AutoModelForCausalLM.from_config(
            shape, attn_implementation=attention, dtype=number_format("auto")
        ).eval()


def _matrix_rate() -> float:
    """Operations a second in a large product, kept up for long enough that the card's power limit applies."""
    size, products = (8192, 100) if best_device().type == "cuda" else (512, 1)
    matrix = torch.randn(size, size, device=best_device(), dtype=number_format("auto"))
    return (
        products
        * 2
        * size**3
        / min(seconds(lambda: all((matrix @ matrix).dim() for _ in range(products))) for _ in range(5))
    )
