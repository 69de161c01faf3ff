"""`wl distill`: a Whisper with fewer decoder layers, by the recipe of Distil-Whisper (Gandhi et al., 2023)."""

import random
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import tree_logits
from wl.asr.encoder import Frames, encode, speech_frames
from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.asr.tuned import TunedWhisper, make_tunable
from wl.data.dataset import Encoder, Utterance
from wl.models.adapters import assign, mixed_precision, trainable
from wl.models.prefix_tree import PrefixTree
from wl.models.pretrained import portable_name
from wl.runtime import ranks
from wl.runtime.hardware import best_device, placement
from wl.runtime.seeding import own_random_state
from wl.schema.config import BATCH_SIZE, Config
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.schema.style import Style
from wl.scoring.errors import corpus_wer
from wl.storage.chunks import CHUNK_ROWS, claimed_by_all, digest
from wl.storage.files import read_record, write_record
from wl.training.loop import Trainer, checkpoint_path
from wl.training.splits import Paths, Splits
from wl.training.student import keep_layers, keep_tokens, note_padding, write_checkpoint
from wl.training.tasks import WhisperTask

PLAN_FILE, RESULTS_FILE = "distill.json", "results.json"
DEFAULTS = {"decoder.epochs": 8, "decoder.learning_rate": 5e-4, "decoder.lora_rank": 0, "decoder.masking": 0}
DEFAULTS |= {
    "decoder.batch_size": BATCH_SIZE,
    "train.batch_size": BATCH_SIZE,
    "decoder.dropout": 0.1,
    "decoder.tune_encoder": False,
    "decoder.ctc_weight": 0.0,
    "audio.enabled": True,
    "llm.reads_tuned_list": False,
}
OBEYED_KEYS = re.compile(
    r"vet_references|decoder\.(?!lora_rank|augment|beams|ctc_weight|tune_encoder|padding_frames).*"
    r"|train\.(max_steps|batch_tokens|checkpointing|precision|seed)"
)
PADDING_CLIPS, PADDING_CHOICES = 128, 16
VOCABULARY_ROWS = 1_000
VOCABULARY_TEMPERATURE = 2.0  # brings out the tail, where the teacher's sense of the language lies


@dataclass
class PaddedDecoder(TunedWhisper):
    """Adds the padding frames of another clip of similar length to the stored speech frames.

    The teacher cannot decode without padding, and the student will meet it in every engine, so it must learn with it.
    """

    padding: Sequence[tuple[int, Tensor, Tensor]] = ()  # a clip's speech frames, and its padding's states and bias

    def frames(self, utterances: Sequence[Utterance], checkpointing: bool = False, augment: bool = False) -> Frames:
        speech = super().frames(utterances)
        states, biases = zip(*map(self._borrow, utterances), strict=True)
        bias = pad_sequence(list(biases), batch_first=True, padding_value=-torch.inf)[:, None, None]
        padding = pad_sequence(list(states), batch_first=True)
        return Frames(torch.cat([speech.states, padding], 1), torch.cat([speech.bias, bias], -1))

    def _borrow(self, utterance: Utterance) -> tuple[Tensor, Tensor]:
        similar = sorted(self.padding, key=lambda entry: abs(entry[0] - utterance.frames))[:PADDING_CHOICES]
        draw = int(torch.randint(2**30, ())) if torch.is_grad_enabled() else zlib.crc32(utterance.row.id.encode())
        return similar[draw % len(similar)][1:]


@own_random_state()
def distill(
    teacher: str,
    data: Paths,
    out: Path | str,
    *,
    dev: Path | str | None = None,
    layers: int = 2,
    vocabulary: int | None = None,
    half: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, dict[str, float]]:
    """Write the student to `out`, and return its and the teacher's normalised and orthographic dev WER.

    `vocabulary` keeps about that many text tokens; `half` stores 16-bit weights. A rerun continues.
    """
    out, teacher = Path(out), portable_name(teacher)
    usual = Config().updated(DEFAULTS)
    config = usual.updated(overrides or {}, "wl distill")
    for key in config.dotted_keys():
        if not OBEYED_KEYS.fullmatch(key) and attrgetter(key)(config) != attrgetter(key)(usual):
            raise WlError(
                f"wl distill has no use for {key}; the student's schedule is set by decoder.epochs and the like"
            )
    splits = (Splits.partly_labelled if config.vet_references else Splits.open)(data, dev, config.train.seed)
    master = _load_teacher(teacher, splits, config)
    student = PaddedDecoder(Whisper.load(teacher, best_device(), master.embeddings.dtype), padding=master.padding)
    keep_layers(student.whisper.model, layers)
    make_tunable(student.whisper.model, lora_rank=0)
    plan = {"teacher": teacher, "layers": layers, "vocabulary": vocabulary, "half": half, "config": config.model_dump()}
    plan["data"] = digest(each.row for each in splits.train + splits.dev)

    with claimed_by_all(out, PLAN_FILE, plan, defaults={"config": usual.model_dump()}):
        if not ranks.gather((out / RESULTS_FILE).exists())[0]:
            style = Style.of([each.row.text for each in splits.train if each.row.text is not None])
            train, held_out = (_labelled(part, master, style) for part in (splits.train, splits.dev))
            if config.decoder.enabled:
                task = WhisperTask(student, train, [each.row.text or "" for each in train], config, master)
                Trainer(task, config.decoder, config.train).fit(held_out, out)
            if ranks.rank() == 0:
                result = Whisper.load(teacher, torch.device("cpu"), torch.float16 if half else torch.float32)
                keep_layers(result.model, layers)
                make_tunable(result.model, lora_rank=0)
                if config.decoder.enabled:
                    assign(trainable(result.model), trainable(student.whisper.model), out)
                result.allow({token for each in train for token in result.tokens(each.row.text or "")})
                if len(languages := {each.language for each in train}) == 1 and result.languages:
                    result.model.generation_config.language = languages.pop()  # it no longer tells them apart
                if vocabulary:
                    result = keep_tokens(result, _needed_tokens(master, train, vocabulary))
                note_padding(result, master.whisper.padding_frames)
                write_checkpoint(result, out, compacted=bool(vocabulary))
                wers = {"teacher": _wers(teacher, held_out), "student": _wers(str(out), held_out)}
                write_record(out / RESULTS_FILE, wers)
                checkpoint_path(out, WhisperTask.name).unlink(missing_ok=True)
    return read_record(out / RESULTS_FILE)


@torch.no_grad()
def _load_teacher(name: str, splits: Splits, config: Config) -> PaddedDecoder:
    whisper = Whisper.load(name, *placement(config.train.precision))
    for dataset in splits.datasets:
        if dataset.encoder is None:
            raise WlError(f"{dataset.path} has no audio features: make them with `wl nbest --encoder {name}`")
        Encoder(name, whisper.encoder_fingerprint).require(dataset.encoder, dataset.path)
    donors = random.Random(0).sample(splits.train, min(PADDING_CLIPS, len(splits.train)))
    padding = []
    for clip in map(Utterance.load_samples, donors):
        states, bias = encode(whisper.model, [clip], whisper.padding_frames)
        speech = speech_frames(clip)
        padding.append((speech, states[0, speech:].clone(), bias.flatten()[speech:]))
    return PaddedDecoder(whisper, padding=padding)


def _labelled(utterances: Sequence[Utterance], teacher: TunedWhisper, style: Style) -> list[Utterance]:
    """With the text to learn as each row's reference: its own, or else the teacher's transcript."""
    unheard = [each for each in utterances if each.row.text is None and not each.row.encoder_hypotheses]
    proposals = iter(teacher.propose(unheard, beams=5))

    def text(row: Row) -> str:
        if row.text is not None:
            return style.target(row.text)
        return style.candidate((row.encoder_hypotheses or next(proposals))[0].text)

    return [replace(each, row=replace(each.row, text=text(each.row))) for each in utterances]


@torch.no_grad()
def _needed_tokens(teacher: TunedWhisper, utterances: Sequence[Utterance], count: int) -> set[int]:
    """Those in the data, and the `count` to which the teacher gives most probability while it transcribes the data."""
    whisper, mass = teacher.whisper, torch.zeros((), device=best_device())
    for utterance in random.Random(0).sample(utterances, min(VOCABULARY_ROWS, len(utterances))):
        tree = PrefixTree.build([teacher.branches(utterance, [utterance.row.first_pass])], best_device())
        with mixed_precision(teacher.embeddings):
            logits = tree_logits(whisper.model, teacher.frames([utterance]), tree)
        mass = mass + (logits.float() / VOCABULARY_TEMPERATURE).softmax(-1).sum(0)
    texts = {text for each in utterances for text in (each.row.text or "", *(h.text for h in each.row.hypotheses))}
    seen = {token for text in texts for token in whisper.tokens(text)}
    return seen | set(mass[: whisper.end].topk(min(count, whisper.end)).indices.tolist())


def _wers(name: str, utterances: Sequence[Utterance]) -> dict[str, float]:
    """From the audio itself, as users will run the model."""
    first_pass = FirstPass(NbestSettings(asr=name, encoder=None, n=5))
    outputs = []
    for chunk in batched(utterances, CHUNK_ROWS, strict=False):
        results = first_pass.recognise([each.load_samples() for each in chunk], [each.language for each in chunk])
        outputs += [result.hypotheses[0].text for result in results]
    references = [each.row.text or "" for each in utterances]
    return {"normalised": corpus_wer(references, outputs), "orthographic": corpus_wer(references, outputs, str)}
