"""`wl train --unlabelled`: a stronger recogniser transcribes the clips, and its surest transcripts are learned."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wl.alignment.listening import CutRecording
from wl.asr.checkpoint import whisper_config
from wl.asr.first_pass import ACCELERATOR_WHISPER, CPU_WHISPER, default_whisper
from wl.asr.generation import make_dataset
from wl.asr.settings import USUAL_BEAMS
from wl.correction.job import correct
from wl.correction.run import PLAN_FILE, Run
from wl.data.audio import is_too_long
from wl.data.dataset import Dataset
from wl.data.jsonl import write_rows
from wl.data.readers import holds_lists, read_clips, read_rows
from wl.runtime import ranks
from wl.runtime.progress import notify
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.scoring.doubt import best_text, doubt
from wl.storage.chunks import digest
from wl.training.splits import split_off_dev

LARGEST_WHISPER = "openai/whisper-large-v3"
KEPT_SHARE = 0.8  # the teacher's errors gather in the rows that it doubts most
PLAIN_LISTS = {"n": USUAL_BEAMS, "search": "beam", "given_lists": False, "remove_reference": False}


def unlabelled_clips(source: Path | str, folder: Path) -> Path | str:
    """A dataset as it is, or else a manifest of `source` with no references and with long recordings cut at pauses."""
    if holds_lists(source):
        return source
    with ranks.first_rank_first():  # it may unpack embedded audio
        rows = read_clips(str(source), folder / ".audio")
    clips = [clip for row in rows for clip in _pieces(replace(row, text=None), folder / ".pieces")]
    if not clips:
        raise WlError(f"{source} holds no speech")
    return _saved(folder / "unlabelled.jsonl", clips)


@dataclass(frozen=True)
class Teacher:
    name: str  # a Whisper, or a run's folder
    student: Dataset  # the unlabelled clips, with the lists that the run will learn from
    folder: Path  # of its saved work

    @classmethod
    def open(cls, name: str | None, unlabelled: Path | str, folder: Path) -> Teacher:
        student = Dataset.open(unlabelled)
        if not student.settings:
            raise WlError(f"{unlabelled} was not made by `wl nbest`; give --unlabelled the audio itself")
        _require_audio(student, "a teacher has to hear the unlabelled clips")
        return cls(name or larger_whisper(student.settings["encoder"] or student.settings["asr"]), student, folder)

    def teach(
        self, labelled: Sequence[Path | str], config: Config, train: Callable[..., Run], hold_out: bool
    ) -> list[Dataset]:
        """The clips to learn, with the teacher's transcripts as references. With `hold_out`, some for dev follow.

        A Whisper is first tuned on the `labelled` sets, by `train`, so that it is ahead of the student there too.
        """
        notify(f"The teacher is {self.name}")
        if (Path(self.name) / PLAN_FILE).exists():
            rows = self._by_run(Run.open(self.name))
        elif labelled:
            rows = self._by_run(self._tuned(labelled, config, train))
        else:
            rows = self._by_whisper()
        # A blank may be speech that a guard removed, which must not be learned as silence.
        written = {row.id: row for row in rows if best_text(row).strip()}
        taught = [
            replace(each, row=replace(each.row, text=best_text(written[each.row.id])), taught=True)
            for each in self.student.utterances
            if each.row.id in written
        ]
        if not taught:
            raise WlError(f"{self.name} heard no speech in {self.student.path}")
        # Dev keeps its doubtful rows, so that it is like the speech that the run will meet.
        taught, *held_out = split_off_dev(taught, config.train.seed) if hold_out else [taught]
        surest = sorted(taught, key=lambda each: doubt(written[each.row.id]))[: math.ceil(KEPT_SHARE * len(taught))]
        notify(f"Learning the {len(surest):,} of {len(taught):,} unlabelled clips that the teacher is surest of")
        return [replace(self.student, utterances=part) for part in (surest, *held_out)]

    def _by_whisper(self) -> list[Row]:
        rows = read_rows(self._lists(self.student, "lists", encoder=None))
        return [replace(row, confidence=math.exp(min(0.0, row.hypotheses[0].logprob or 0.0))) for row in rows]

    def _by_run(self, run: Run) -> list[Row]:
        clips = [replace(row, text=None, hypotheses=(), encoder_hypotheses=()) for row in self.student.rows]
        transcripts = self.folder / f"transcripts-{digest([run.digest, *clips])}.jsonl"
        return read_rows(correct(_saved(self.folder / "clips.jsonl", clips), run.folder, transcripts))

    def _tuned(self, labelled: Sequence[Path | str], config: Config, train: Callable[..., Run]) -> Run:
        reason = "the teacher is tuned on the labelled clips first, unless --teacher is a run"
        if gone := next((path for path in labelled if not Path(path).exists()), None):
            raise WlError(f"{gone} is missing, and {reason}")
        datasets = list(map(Dataset.open, dict.fromkeys(Path(path).resolve() for path in labelled)))
        for dataset in datasets:
            _require_audio(dataset, reason)
        lists = [self._lists(each, f"train-{number}", encoder=self.name) for number, each in enumerate(datasets, 1)]
        settings = {"llm.enabled": False, "train": config.train.model_dump(), "vet_references": config.vet_references}
        notify("Tuning the teacher on the labelled clips")
        run = train(lists, self.folder / "run", overrides=settings)
        notify(f"The teacher: {run.outcome.summary}")
        return run

    def _lists(self, clips: Dataset, name: str, encoder: str | None) -> Path:
        """In the student's language and number spelling."""
        settings = {**(self.student.settings or {}), **PLAIN_LISTS, "asr": self.name, "encoder": encoder}
        return make_dataset(clips.rows, self.folder / name, settings)


def larger_whisper(student: str) -> str:
    """The cheapest that should beat the student. Size says nothing about that for someone's fine-tune."""

    def size(name: str) -> tuple[int, int]:
        config = whisper_config(name)
        return config.d_model, config.decoder_layers

    if student.startswith("openai/"):
        for name in (default_whisper(), CPU_WHISPER, ACCELERATOR_WHISPER, LARGEST_WHISPER):
            if size(name) > size(student):
                return name
    raise WlError(f"no Whisper is known to be better than {student}; name a better one, or a run, with --teacher")


def _pieces(row: Row, work: Path) -> list[Row]:
    if not is_too_long(row):
        return [row]
    return [
        replace(row, id=f"{row.id}-{round(1000 * piece.start):08}", start=piece.start, end=piece.end)
        for piece in CutRecording.open(row, work).pieces
    ]


def _require_audio(dataset: Dataset, reason: str) -> None:
    if gone := next((row for row in dataset.rows if not row.has_audio), None):
        raise WlError(f"{dataset.path}: the audio of id {gone.id} is missing, and {reason}")


def _saved(path: Path, rows: Sequence[Row]) -> Path:
    if ranks.rank() == 0:
        write_rows(path, rows)
    ranks.gather(None)
    return path
