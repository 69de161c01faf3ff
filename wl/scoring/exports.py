"""CSV for spreadsheets."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from wl.data.table_output import table_writer
from wl.data.tables import inert
from wl.schema.rows import Row
from wl.scoring.normalize import normalizer_named
from wl.scoring.report import Report, Score
from wl.scoring.suite import Suite
from wl.scoring.utterance import score_row
from wl.storage.guard import OutputKind, opens_with

SET_COLUMNS = ("utterances", "words", "reference_removed", "resampled_by", "unit")
SCORE_COLUMNS = ("wer", "errors", "substitutions", "deletions", "insertions", "cer", "match_rate", "raw_wer")
COMPARISON_COLUMNS = ("change", "p_value", "helped", "harmed")
SYSTEM_COLUMNS = (
    *("set", "system", "normalizer", "utterances", "words", "reference_removed", *SCORE_COLUMNS, "wer_low", "wer_high"),
    *(*COMPARISON_COLUMNS, "change_low", "change_high", "resampled_by", "werr_vs_first_pass", "werr_vs_oracle"),
    *("werr_vs_best_untrained", "best_untrained", "calibration_error", "mean_confidence", "share_right", "unit"),
)
HOTWORD_COLUMNS = tuple(f"{kind}_{key}" for kind in ("listed", "other") for key in ("errors", "words", "wer"))
UTTERANCES_CSV = OutputKind(
    "a table of utterances", opens_with("\ufeff" r"id,speaker,reference,words(,(\w+),\2_errors)+\r\n")
)

Cells = dict[str, object]


def systems_csv(suite: Suite) -> str:
    """One line for each set and system; with several sets, their means follow."""
    text = io.StringIO()
    has_hotwords = any(report.hotwords for report in suite.reports.values())
    writer = csv.DictWriter(text, SYSTEM_COLUMNS + HOTWORD_COLUMNS * has_hotwords, lineterminator="\n")
    writer.writeheader()
    for line in _system_lines(suite):
        writer.writerow({key: round(cell, 4) if isinstance(cell, float) else cell for key, cell in line.items()})
    return text.getvalue()


def write_utterances_csv(path: Path, rows: Iterable[Row], report: Report) -> None:
    """One line an utterance, with each system's normalised text and errors. `report` is that of the same rows."""
    normalize = normalizer_named(report.normalizer)
    with table_writer(path) as write_line:
        columns = [column for system in report.systems for column in (system, f"{system}_errors")]
        write_line(["id", "speaker", "reference", "words", *columns])
        for row in rows:
            utterance = score_row(row, normalize)
            cells = [row.id, row.speaker, utterance.reference, utterance.words]
            for output in map(utterance.output, report.systems):
                cells += [output.text, output.edits.errors]
            write_line(cells)


def _system_lines(suite: Suite) -> Iterator[Cells]:
    def line(name: str, system: str, werr: dict[str, float | None]) -> Cells:
        reductions = {f"werr_{key}": value for key, value in werr.items() if system == "corrected"}
        return {"set": inert(name), "system": system, "normalizer": suite.normalizer, **reductions}

    for name, report in suite.reports.items():
        shared = {key: getattr(report, key) for key in SET_COLUMNS}
        for system, score in report.systems.items():
            cells = line(name, system, report.werr) | shared | _score_cells(score)
            for kind, rate in report.hotwords[system].items() if report.hotwords else ():
                cells |= {f"{kind}_{key}": value for key, value in asdict(rate).items()}
            yield cells | _correction_cells(report) if system == "corrected" else cells
    if len(suite.reports) > 1:
        for system, wer in suite.mean_wer.items():
            yield line("mean", system, suite.werr) | {"wer": wer, "unit": suite.unit}


def _score_cells(score: Score) -> Cells:
    cells = {column: getattr(score, column) for column in SCORE_COLUMNS}
    cells["wer_low"], cells["wer_high"] = score.interval or (None, None)
    if comparison := score.vs_first_pass:
        cells |= {column: getattr(comparison, column) for column in COMPARISON_COLUMNS}
        cells["change_low"], cells["change_high"] = comparison.interval or (None, None)
    return cells


def _correction_cells(report: Report) -> Cells:
    cells: Cells = {"best_untrained": report.best_untrained}
    if calibration := report.calibration:
        cells["calibration_error"] = calibration.error
        cells["mean_confidence"], cells["share_right"] = calibration.mean_confidence, calibration.share_right
    return cells
