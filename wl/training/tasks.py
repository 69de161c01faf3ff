"""What the training loop can train: the LLM's adapters, and a Whisper."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div

from wl.asr.decoder import tree_logits
from wl.asr.encoder import Frames
from wl.asr.tuned import TunedWhisper
from wl.data.dataset import Utterance
from wl.llm.corrector import LlmCorrector
from wl.models.prefix_tree import Branches, PrefixTree
from wl.runtime.hardware import batch_budget
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.training.joining import sometimes_joined
from wl.training.loop import Example
from wl.training.memory import training_bytes_a_frame, training_bytes_a_token, weight_bytes

DISTILLATION_TEMPERATURE = 2.0  # Distil-Whisper's (Gandhi et al., 2023), as is the next
CROSS_ENTROPY_WEIGHT = 0.8
MASK_FRAMES = 5
NEW_LAYER_RATE_FACTOR = 3.0  # for the CTC head and the guided audio branch, which start from nothing


class LlmTask:
    name = "llm"

    def __init__(self, llm: LlmCorrector, utterances: Sequence[Utterance]) -> None:
        self.llm, self.utterances = llm, utterances
        self.module: nn.Module = llm.model
        config = llm.config
        self.examples = [llm.branches(each.row, [llm.style.target(each.row.text or "")]) for each in utterances]
        if config.llm.loss_on_prompt:
            self.examples = [Branches(prompt[:1], [[*prompt[1:], *response]]) for prompt, (response,) in self.examples]
        self.sizes = [len(prompt) + len(response) for prompt, (response,) in self.examples]
        self.targets = [len(response) for _, (response,) in self.examples]
        dtype, frames_a_token = llm.model.embeddings.dtype, sum(each.frames for each in utterances) / sum(self.sizes)
        each_token = training_bytes_a_token(llm.model.base.config, config.train.checkpointing, dtype)
        each_token += int(frames_a_token * 2 * llm.model.fusion.frame_width * dtype.itemsize)  # keys and values
        self.budget = config.train.batch_tokens or batch_budget(
            each_token, on_cpu=768, weight_bytes=weight_bytes(self.module)
        )

    def rate_factor(self, weight_name: str) -> float:
        audio, usual = self.llm.config.audio, self.llm.config.train.learning_rate
        if not weight_name.startswith("fusion.audio."):
            return 1.0
        if audio.learning_rate:
            return audio.learning_rate / usual
        return NEW_LAYER_RATE_FACTOR if audio.guided else 1.0

    def load(self, row: int) -> Example:
        return Example(self.examples[row], self.llm.loaded(self.utterances[row]))

    def loss(self, batch: Sequence[Example]) -> Tensor:
        model, branches = self.llm.model, [each.tokens for each in batch]
        tree = PrefixTree.build(branches, model.embeddings.device)
        return -model.logprobs(tree, self.llm.bind_audio(branches, [each.utterance for each in batch])).sum()

    def transcribe(self, utterances: Sequence[Utterance]) -> list[str]:
        written = self.llm.write(utterances)
        return [output.text or each.row.first_pass for output, each in zip(written, utterances, strict=True)]


class WhisperTask:
    """Cross-entropy on `texts`, with a CTC head's loss or the KL divergence from a teacher, if there is either."""

    name = "decoder"

    def __init__(
        self,
        tuned: TunedWhisper,
        utterances: Sequence[Utterance],
        texts: Sequence[str],
        config: Config,
        teacher: TunedWhisper | None = None,
    ) -> None:
        self.tuned, self.utterances, self.config, self.teacher = tuned, utterances, config, teacher
        self.module: nn.Module = tuned.module
        self.examples = [tuned.branches(each, [text]) for each, text in zip(utterances, texts, strict=True)]
        self.targets = [len(tokens) for _, (tokens,) in self.examples]
        for utterance, tokens in zip(utterances, self.targets, strict=True):
            if tokens > tuned.whisper.max_tokens:
                raise WlError(
                    f"id {utterance.row.id}: its reference takes {tokens:,} tokens, "
                    f"and Whisper writes at most {tuned.whisper.max_tokens}"
                )
        tuned.teach(sorted({token for _, (tokens,) in self.examples for token in tokens}))
        self.sizes = [tuned.size(each, tokens) for each, tokens in zip(utterances, self.targets, strict=True)]
        each_frame = training_bytes_a_frame(tuned.whisper.model.config, config, tuned.embeddings.dtype)
        weights = sum(weight_bytes(each.module) for each in (tuned, teacher) if each)
        self.budget = config.train.batch_tokens or batch_budget(each_frame, on_cpu=8_000, weight_bytes=weights)

    def rate_factor(self, weight_name: str) -> float:
        return NEW_LAYER_RATE_FACTOR if weight_name.startswith("ctc.") else 1.0

    def load(self, row: int) -> Example:
        return Example(self.examples[row], self.tuned.loaded(self.utterances[row]))

    def loss(self, batch: Sequence[Example]) -> Tensor:
        decoder, checkpointing = self.config.decoder, self.config.train.checkpointing
        if decoder.augment and self.tuned.padding_frames:
            batch = sometimes_joined(batch, self.tuned.whisper.max_tokens)
        tree = PrefixTree.build([each.tokens for each in batch], self.tuned.embeddings.device)
        heard = self.tuned.frames([each.utterance for each in batch], checkpointing, decoder.augment)
        frames = _masked(heard, decoder.masking or 0)
        logits = tree_logits(self.tuned.whisper.model, frames, tree, decoder.dropout or 0, checkpointing)
        cross_entropy = -tree.logprobs(logits).sum()
        if self.teacher is None:
            return cross_entropy + self._ctc_loss(heard, batch)  # last, as it waits for the device
        with torch.no_grad():
            taught = tree_logits(self.teacher.whisper.model, frames, tree)
        student, teacher = ((x.float() / DISTILLATION_TEMPERATURE).log_softmax(-1) for x in (logits, taught))
        divergence = kl_div(student, teacher, reduction="sum", log_target=True) * DISTILLATION_TEMPERATURE**2
        return CROSS_ENTROPY_WEIGHT * cross_entropy + divergence

    def transcribe(self, utterances: Sequence[Utterance]) -> list[str]:
        return [hypotheses[0].text for hypotheses in self.tuned.propose(utterances, beams=2, sample=False)]

    def _ctc_loss(self, frames: Frames, batch: Sequence[Example]) -> Tensor | float:
        if not (self.tuned.ctc and (weight := self.config.decoder.ctc_weight)):
            return 0.0
        texts = [self.tuned.whisper.tokenizer.decode(list(each.tokens.continuations[0][:-1])) for each in batch]
        return weight * self.tuned.ctc.loss(frames, texts)


def _masked(frames: Frames, share: float) -> Frames:
    """Hide random runs of frames from attention, though never the first."""
    if not share:
        return frames
    batch, length, _ = frames.states.shape
    runs = torch.rand(batch, length // MASK_FRAMES + 1, device=frames.bias.device) < share
    runs[:, 0] = False
    hidden = runs.repeat_interleave(MASK_FRAMES, 1)[:, None, None, :length]
    return Frames(frames.states, frames.bias.masked_fill(hidden, -torch.inf))
