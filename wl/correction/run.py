"""A run folder: what `wl train` leaves, and `wl correct` reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wl.asr.settings import NbestSettings
from wl.correction.selection import Selection
from wl.data.dataset import Encoder
from wl.models.pretrained import fetch
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.schema.settings import Settings
from wl.schema.style import Style
from wl.storage.files import read_record

PLAN_FILE = "run.json"
OUTCOME_FILE = "outcome.json"
SEEN_FILE = "seen.json"


class Plan(Settings):
    """Written before training. A rerun continues only if it has the same plan."""

    config: Config
    style: Style
    nbest: NbestSettings | None  # how the training lists were made, if by `wl nbest`
    encoder: Encoder | None
    data: dict[str, str]  # digests of the train and dev rows


class Outcome(Settings):
    """Written last, so it marks the run as whole."""

    selection: Selection | None  # None takes whatever the LLM writes
    dev_wer: dict[str, float]


@dataclass(frozen=True)
class Run:
    folder: Path
    plan: Plan
    outcome: Outcome

    @classmethod
    def open(cls, name: Path | str) -> "Run":
        """`name` is a folder or a hub id."""
        folder = fetch(name, ["*.json", "*.safetensors"])
        if not (folder / PLAN_FILE).exists():
            raise WlError(f"{name} has no {PLAN_FILE}: give a folder made by `wl train`")
        plan = Plan.parse(read_record(folder / PLAN_FILE), folder / PLAN_FILE)
        if not (folder / OUTCOME_FILE).exists():
            raise WlError(f"{name} is unfinished: run its `wl train` command again to continue it")
        return cls(folder, plan, Outcome.parse(read_record(folder / OUTCOME_FILE), folder / OUTCOME_FILE))

    def seen(self, rows: Iterable[Row]) -> list[Row]:
        """Those of `rows` that the run was trained or validated on."""
        identities = set(read_record(self.folder / SEEN_FILE)["rows"])
        return [row for row in rows if row.identity in identities]


def weights_path(folder: Path, part: str) -> Path:
    return folder / f"{part}.safetensors"
