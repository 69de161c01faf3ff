"""The rows to train and validate on."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from wl.asr.generation import ClipsLeftOutError, nbest
from wl.data.audio import spool_unseekable
from wl.data.dataset import Dataset, Utterance, report_other_settings, stored_settings
from wl.data.readers import holds_lists
from wl.runtime.progress import notify
from wl.schema.config import Config
from wl.schema.errors import WlError
from wl.schema.settings import Settings
from wl.storage.chunks import digest
from wl.storage.files import write_record
from wl.training.references import Findings, vetted, vetted_where_labelled

FINDINGS_FILE = "references.json"
DEV_SHARE, MAX_DEV_SHARE = 0.1, 0.3
MIN_DEV_ROWS, MAX_DEV_ROWS = 100, 1_000

Paths = Path | str | Sequence[Path | str]


@dataclass(frozen=True)
class Splits:
    train: list[Utterance]
    dev: list[Utterance]
    datasets: list[Dataset]  # all that they came from; the first is the first training set
    findings: dict[str, Findings] = field(default_factory=dict)  # what was done about each one's references
    identities: list[str] = field(default_factory=list)  # of the rows that are used, as they were given
    held_out: list[str] = field(default_factory=list)  # those of them that were given as dev
    replayed: int = 0  # the last rows of `train` are an earlier run's

    @classmethod
    def open(cls, train: Paths, dev: Path | str | None, seed: int) -> Splits:
        """The rows as they are. Without `dev`, it is split off the first training set."""
        return cls._of(_datasets(train, dev), dev is not None, seed)

    @classmethod
    def partly_labelled(cls, train: Paths, dev: Path | str | None, seed: int) -> Splits:
        """The rows whose references are fit to learn from, and those that have none."""
        return cls._of(list(map(vetted_where_labelled, _datasets(train, dev))), dev is not None, seed)

    @classmethod
    def vetted(
        cls,
        train: Paths,
        dev: Path | str | None,
        config: Config,
        begun: Mapping[str, str] | None = None,
        learned: Collection[str] = (),
        taught: Sequence[Dataset] = (),
    ) -> Splits:
        """The rows that are fit to learn from, other than those with the `learned` identities.

        `begun` has the `digests` of a run that is to be continued. `taught` has a teacher's transcripts to learn and,
        if there is no `dev`, then those to validate on.
        """
        given, seed, sets = _datasets(train, dev), config.train.seed, len(listed(train))
        given[:sets] = [_without(learned, dataset) for dataset in given[:sets]]
        results = [vetted(each, only_missing=not config.vet_references) for each in given]
        datasets = [dataset for dataset, _ in results]
        kept = [{row.id for row in dataset.rows} for dataset in datasets]
        used = [[row.identity for row in each.rows if row.id in ids] for each, ids in zip(given, kept, strict=True)]
        by_path = {str(dataset.path): found for dataset, found in results if found}
        splits = replace(
            cls._of([*datasets[:sets], *taught, *datasets[sets:]], bool(dev or taught), seed),
            findings=by_path,
            identities=list(chain(*used)),
            held_out=sorted(set(used[-1]).difference(*used[:-1])) if dev else [],
        )
        differs = begun and by_path and not taught and splits.digests != begun
        if differs and (plain := cls.open(train, dev, seed)).digests == begun:
            notify("This run was begun on the references as they are, so it keeps to those after all")
            return replace(plain, identities=[row.identity for each in given for row in each.rows])
        return splits

    @classmethod
    def _of(cls, datasets: list[Dataset], last_is_dev: bool, seed: int) -> Splits:
        first, *others = (dataset.utterances for dataset in datasets)
        if last_is_dev:
            held_out = others.pop()
        else:
            first, held_out = split_off_dev(first, seed)
            withheld = {utterance.row.identity for utterance in held_out}  # another set may hold the same clips
            others = [[each for each in other if each.row.identity not in withheld] for other in others]
        heard = [dataset for dataset in datasets if dataset.encoder]
        for dataset in heard[1:]:
            assert heard[0].encoder and dataset.encoder
            heard[0].encoder.require(dataset.encoder, dataset.path)
        for dataset in datasets[1:]:
            report_other_settings(dataset, datasets[0].settings, str(datasets[0].path))
        splits = cls([utterance for part in (first, *others) for utterance in part], held_out, datasets)
        report_overlap(splits.train, splits.dev)
        return splits

    def with_random_access(self) -> Splits:
        """For reading the audio in any order, epoch after epoch."""
        utterances = self.train + self.dev
        for index, samples in spool_unseekable([each.row for each in utterances]).items():
            utterances[index] = replace(utterances[index], samples=samples.copy)
        return replace(self, train=utterances[: len(self.train)], dev=utterances[len(self.train) :])

    @property
    def labelled(self) -> list[Dataset]:
        return [dataset for dataset in self.datasets if not dataset.utterances[0].taught]

    @property
    def digests(self) -> dict[str, str]:
        return {name: digest(each.row for each in getattr(self, name)) for name in ("train", "dev")}

    def write_findings(self, run: Path) -> None:
        """Notices name a few rows. This names them all."""
        if self.findings:
            write_record(run / FINDINGS_FILE, {"datasets": self.findings})
            notify(f"{run / FINDINGS_FILE} lists every row whose reference was changed or left out")


class Sources(NamedTuple):
    train: Sequence[Path | str]
    dev: Path | str | None
    unlabelled: Path | str | None


def data_folder(run: Path) -> Path:
    return run.resolve().with_name(f"{run.resolve().name}-data")


def with_datasets(given: Sources, run: Path, whisper: str | None, like: Settings | None = None) -> Sources:
    """The same sources, with each manifest of audio replaced by a dataset, made beside the run.

    They are all made `like` an earlier run's, or else as the first one was.
    """
    sets = {f"train-{number}": path for number, path in enumerate(given.train, 1)}
    sources = sets | {name: path for name in ("dev", "unlabelled") if (path := getattr(given, name))}
    made = next((path for path in sources.values() if holds_lists(path)), None)
    settings: dict[str, Any] = {"asr": whisper, "encoder": whisper} if whisper else {}
    settings = like.model_dump() if like else (made and stored_settings(Path(made))) or settings
    for name, source in sources.items():
        if not holds_lists(source):
            if settings.get("given_lists"):
                others = made or "the earlier run's data"
                raise WlError(f"{source} has no hypotheses, unlike {others}; join them with `wl nbest --lists`")
            folder = data_folder(run) / name
            notify(f"Making the n-best dataset of {source} in {folder}")
            try:
                nbest(source, folder, **settings)
            except ClipsLeftOutError as error:
                notify(str(error))
            sources[name] = folder
            settings = stored_settings(folder) or {}
    return Sources([sources[name] for name in sets], sources.get("dev"), sources.get("unlabelled"))


def _datasets(train: Paths, dev: Path | str | None) -> list[Dataset]:
    return [Dataset.open(path) for path in (*listed(train), *([] if dev is None else [dev]))]


def _without(learned: Collection[str], dataset: Dataset) -> Dataset:
    fresh = [each for each in dataset.utterances if each.row.identity not in learned]
    if dataset.utterances and not fresh:
        raise WlError(f"{dataset.path}: the earlier run has learned every row, so there is nothing new in it")
    return replace(dataset, utterances=fresh)


def listed(paths: Paths) -> Sequence[Path | str]:
    return [paths] if isinstance(paths, Path | str) else paths


def split_off_dev(utterances: Sequence[Utterance], seed: int) -> tuple[list[Utterance], list[Utterance]]:
    """Whole speakers where that is possible; otherwise whole sentences, so that none is in both parts."""
    if len(utterances) < 2:
        raise WlError("training needs at least two rows, so that one can be held out")
    most = max(1, int(MAX_DEV_SHARE * len(utterances)))
    wanted = min(most, MAX_DEV_ROWS, max(MIN_DEV_ROWS, int(DEV_SHARE * len(utterances))))
    chosen: set[int] = set()
    for unit in ("speaker", "text", "id"):
        groups = defaultdict(list)
        for index, utterance in enumerate(utterances):
            groups[getattr(utterance.row, unit)].append(index)
        chosen = set()
        for group in random.Random(seed).sample(list(groups.values()), len(groups)):
            if len(chosen) < wanted and len(chosen) + len(group) <= min(most, 2 * wanted):
                chosen.update(group)
        if 2 * len(chosen) >= wanted:
            break
    notify(f"Holding out {len(chosen):,} of {len(utterances):,} rows as dev, by {unit}")
    train = [utterance for index, utterance in enumerate(utterances) if index not in chosen]
    return train, [utterances[index] for index in sorted(chosen)]


def report_overlap(train: Sequence[Utterance], dev: Sequence[Utterance]) -> None:
    seen = {utterance.row.identity for utterance in train}
    if shared := [utterance.row.id for utterance in dev if utterance.row.identity in seen]:
        notify(f"{len(shared):,} dev rows are also in train (first: id {shared[0]}), so dev WER will look too good")
