"""A run folder: what `wl train` leaves, and `wl correct` reads."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field

from wl.asr.settings import NbestSettings
from wl.correction.domain import Domain
from wl.correction.selection import Selection, untrained
from wl.correction.vocabulary import Vocabulary
from wl.data.dataset import Encoder
from wl.models.pretrained import fetch
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.schema.settings import Settings
from wl.schema.style import Style
from wl.scoring.units import RATE_NAMES, Unit
from wl.storage.chunks import digest
from wl.storage.files import read_record

PLAN_FILE = "run.json"
OUTCOME_FILE = "outcome.json"
SEEN_FILE = "seen.json"
DOMAIN_FILE = "domain.json"
VOCABULARY_FILE = "vocabulary.json"


class Plan(Settings):
    """Written before training. A rerun continues only if it has the same plan."""

    config: Config
    style: Style
    nbest: NbestSettings | None  # how the training lists were made, if by `wl nbest`
    encoder: Encoder | None
    data: dict[str, str]  # digests of the train and dev rows

    @property
    def has_encoder_list(self) -> bool:
        """Whether the training rows held a second list, from the encoder's own Whisper."""
        lists = self.nbest
        return bool(lists and (lists.given_lists or (lists.encoder not in (None, lists.asr) and lists.encoder_n)))


class Outcome(Settings):
    """Written last, so it marks the run as whole."""

    selection: Selection | None  # None takes whatever the LLM writes
    dev_wer: dict[str, float]
    baseline: Selection | None = None  # gives the best untrained system's transcript
    languages: tuple[str, ...] = ()  # of the training rows, the commonest first
    # Of those, and as likely as not the detector's mistakes. Stored jobs hold a digest of the repr, so it gains no key.
    rare_languages: tuple[str, ...] = Field(default=(), repr=False)
    confidences: tuple[float, float] = (0.0, 0.0)  # on dev: a low one and the usual one
    clear_cost: float = Field(default=0.0, repr=False)  # a word; below it, the baseline overrules an unsure choice
    unit: Unit = "word"  # of `dev_wer`
    disagreement: dict[str, float] = Field(default_factory=dict)  # with a teacher, if dev had no references

    @property
    def expected_languages(self) -> list[str]:
        """Those among which a doubtful clip's is chosen. Given a rare neighbour, Whisper would often choose that."""
        return [code for code in self.languages if code not in self.rare_languages]

    @property
    def summary(self) -> str:
        """The dev results, ending with what training gained over not training."""
        rates, rate = self.dev_wer or self.disagreement, RATE_NAMES[self.unit]
        before = min(rates[name] for name in ("first_pass", "encoder") if name in rates)
        after = rates["corrected" if self.selection else "llm"]
        if self.disagreement:
            return (
                f"with no references, its {rate} is unknown. On held-out clips, the best untrained system differs "
                f"from the teacher in {before:.1f} % of the {self.unit}s, and this run in {after:.1f} %."
            )
        wers = ", ".join(f"{name.replace('_', ' ')} {wer:.2f}" for name, wer in rates.items())
        return f"dev {rate} {wers}. The best untrained system has {before:.2f}, and this run {after:.2f}."


@dataclass(frozen=True)
class Run:
    folder: Path
    plan: Plan
    outcome: Outcome

    @classmethod
    def open(cls, name: Path | str) -> Run:
        """`name` is a folder or a hub id."""
        folder = fetch(name, ["*.json", "*.safetensors"])
        if not (folder / PLAN_FILE).exists():
            raise WlError(f"{name} has no {PLAN_FILE}: give a folder made by `wl train`")
        plan = Plan.parse(read_record(folder / PLAN_FILE), folder / PLAN_FILE)
        if not (folder / OUTCOME_FILE).exists():
            raise WlError(f"{name} is unfinished: run its `wl train` command again to continue it")
        return cls(folder, plan, Outcome.parse(read_record(folder / OUTCOME_FILE), folder / OUTCOME_FILE))

    @cached_property
    def domain(self) -> Domain | None:
        """None for a run that trusts its training on every row."""
        path = self.folder / DOMAIN_FILE
        return Domain.parse(read_record(path), path) if path.exists() else None

    @property
    def language(self) -> str:
        """Of rows that name none, and were not recognised by `wl nbest`."""
        told = self.plan.nbest and self.plan.nbest.language
        return told or (*self.outcome.languages, "en")[0]

    @property
    def digest(self) -> str:
        """Of all that decides its output."""
        paths = sorted(self.folder.glob("*.safetensors"))
        weights = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
        return digest([self.plan.data, self.plan.style, self.plan.config.pool, self.outcome, *weights])

    @cached_property
    def identities(self) -> frozenset[str]:
        """Of the rows that it was trained or validated on."""
        return frozenset(read_record(self.folder / SEEN_FILE)["rows"])

    @cached_property
    def learned(self) -> frozenset[str]:
        """Those of `identities` that were not kept out of training by `--dev`."""
        return self.identities.difference(read_record(self.folder / SEEN_FILE).get("held_out", ()))

    @property
    def training_data(self) -> list[Path]:
        """Where its rows were when it was trained."""
        return [(self.folder / path).resolve() for path in read_record(self.folder / SEEN_FILE).get("datasets", ())]

    def seen(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if row.identity in self.identities]


class NoRun(Run):
    """What stands in when only hotwords are given. It keeps each list's first entry."""

    domain, digest, identities = None, "none", frozenset[str]()

    def __init__(self) -> None:
        config = Config().updated({f"{part}.enabled": False for part in ("llm", "audio", "decoder")})
        plan = Plan(config=config, style=Style(), nbest=None, encoder=None, data={})
        super().__init__(Path(), plan, Outcome(selection=untrained("list"), dev_wer={}))


def read_vocabulary(folder: Path) -> Vocabulary:
    return Vocabulary.parse(read_record(folder / VOCABULARY_FILE), folder / VOCABULARY_FILE)


def weights_path(folder: Path, part: str) -> Path:
    return folder / f"{part}.safetensors"
