"""Several test sets side by side, averaged as in the paper: every set counts the same, whatever its size."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

from wl.scoring.report import Report, reductions
from wl.scoring.units import Unit
from wl.scoring.utterance import SYSTEMS


@dataclass(frozen=True)
class Suite:
    reports: dict[str, Report]

    @property
    def normalizer(self) -> str:
        return next(iter(self.reports.values())).normalizer

    @property
    def unit(self) -> Unit:
        first, *others = {report.unit for report in self.reports.values()}
        return "mixed" if others else first

    @property
    def mean_wer(self) -> dict[str, float]:
        """For the systems that every set has."""
        return {
            system: fmean(report.systems[system].wer for report in self.reports.values())
            for system in SYSTEMS
            if all(system in report.systems for report in self.reports.values())
        }

    @property
    def mean_untrained_wer(self) -> float | None:
        """Each set gives its own best untrained system."""
        wers = [report.wers[best] for report in self.reports.values() if (best := report.best_untrained)]
        return fmean(wers) if len(wers) == len(self.reports) else None

    @property
    def werr(self) -> dict[str, float | None]:
        """Between the mean WERs, like the paper's headline; not the mean of the sets' WERRs."""
        untrained = {} if self.mean_untrained_wer is None else {"untrained": self.mean_untrained_wer}
        return reductions(self.mean_wer | untrained, "untrained")

    def to_dict(self) -> dict[str, Any]:
        return {
            "normalizer": self.normalizer,
            "unit": self.unit,
            "sets": {name: report.to_dict() for name, report in self.reports.items()},
            "mean": {"systems": {system: {"wer": wer} for system, wer in self.mean_wer.items()}, "werr": self.werr},
        }
