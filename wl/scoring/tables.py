"""A report as people read it: the same cells and sentences for the terminal, Markdown and the HTML page."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import rich.box
import rich.console
import rich.table

from wl.scoring.calibration import Calibration
from wl.scoring.hotword_errors import Rate
from wl.scoring.report import Comparison, Report, Score
from wl.scoring.suite import Suite
from wl.scoring.uncertainty import Interval
from wl.scoring.units import RATE_NAMES
from wl.scoring.utterance import SYSTEMS

BLANK = "-"
BASELINES = {
    "vs_first_pass": "the first pass",
    "vs_oracle": "the n-best oracle",
    "vs_best_untrained": "the best untrained system",
}
UNIT_NOUNS = {"word": "word", "character": "character", "mixed": "unit"}
UNWRAPPED_WIDTH = 10_000


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Summary(NamedTuple):
    heading: str
    tables: list[Table]
    results: list[str]
    notes: list[str]


def summarize(report: Report | Suite) -> Summary:
    if isinstance(report, Suite):
        heading = f"{_suite_rate(report)} % on {len(report.reports)} test sets, normalizer {report.normalizer}"
        splits = [_hotwords_table(each, name) for name, each in report.reports.items() if each.hotwords]
        return Summary(heading, [_sets_table(report), *splits], _suite_results(report), _suite_notes(report))
    speakers = f"{_count(report.speakers, 'speaker')}, " if report.speakers else ""
    size = f"{_count(report.utterances, 'utterance')}, {_count(report.words, UNIT_NOUNS[report.unit])}"
    tables = [
        table for table in (_systems_table(report), *_comparison_tables(report), _hotwords_table(report)) if table.rows
    ]
    baselines = BASELINES | {"vs_best_untrained": _untrained_name(report)}
    results = [
        f"WERR against {baselines[key]}: {_percent(werr)} (raw: {_percent(report.raw_werr[key])})"
        for key, werr in report.werr.items()
    ]
    if report.calibration:
        results.append(_calibration_line(report.calibration))
    method = f"Rates are percentages; raw means no normalizer. Resampling is by {report.resampled_by}."
    notes = [note for note in (method, report.resampling_caveat, *report.notes) if note]
    return Summary(f"{size}, {speakers}normalizer {report.normalizer}", tables, results, notes)


def print_report(report: Report | Suite) -> None:
    """Print the tables on standard output."""
    summary = summarize(report)
    console = rich.console.Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = UNWRAPPED_WIDTH
    console.print(summary.heading, style="bold", end="\n\n")
    for header, rows in summary.tables:
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        table.add_column(header[0], overflow="fold")
        for title in header[1:]:
            table.add_column(title, justify="right", overflow="fold")
        for row in rows:
            table.add_row(*row, style="bold" if row[0] in ("corrected", "mean") else None)
        console.print(table)
        console.print()
    for result in summary.results:
        console.print(result)
    for note in summary.notes:
        console.print(note, style="dim")


def markdown(report: Report | Suite) -> str:
    summary = summarize(report)
    blocks = [summary.heading]
    for header, rows in summary.tables:
        rule = "|---|" + "---:|" * (len(header) - 1)
        title, *body = ("| " + " | ".join(map(_escaped, cells)) + " |" for cells in (header, *rows))
        blocks.append("\n".join([title, rule, *body]))
    blocks.append("\n".join(f"- {_escaped(line)}" for line in (*summary.results, *summary.notes)))
    return "\n\n".join(blocks) + "\n"


def _systems_table(report: Report) -> Table:
    def cells(score: Score) -> list[str]:
        rates = f"{score.wer:.2f}", _range(score.interval, ".1f"), f"{score.raw_wer:.2f}", f"{score.cer:.2f}"
        kinds = (f"{count:,}" for count in (score.substitutions, score.deletions, score.insertions))
        return [*rates, *kinds, f"{score.match_rate:.1f}"]

    rate = RATE_NAMES[report.unit]
    cer = "code point ER" if rate == "CER" else "CER"  # in Thai, one character is often several code points
    header = ["system", rate, "95 % interval", f"raw {rate}", cer, "sub", "del", "ins", "match"]
    return Table(header, [[SYSTEMS[system], *cells(score)] for system, score in report.systems.items()])


def _comparison_tables(report: Report) -> Iterator[Table]:
    def cells(comparison: Comparison) -> list[str]:
        change = f"{comparison.change:+.2f}", _range(comparison.interval, "+.1f"), _p_value(comparison.p_value)
        return [*change, f"{comparison.helped:,}", f"{comparison.harmed:,}"]

    titles = [f"{RATE_NAMES[report.unit]} change", "95 % interval", "p", "helped", "harmed"]
    for key in ("vs_first_pass", "vs_best_untrained") if report.best_untrained == "encoder" else ("vs_first_pass",):
        comparisons = {SYSTEMS[system]: getattr(score, key) for system, score in report.systems.items()}
        rows = [[name, *cells(comparison)] for name, comparison in comparisons.items() if comparison]
        yield Table([f"against {BASELINES[key]}", *titles], rows)


def _hotwords_table(report: Report, title: str = "system") -> Table:
    def cell(rate: Rate) -> str:
        return f"{BLANK if rate.wer is None else f'{rate.wer:.2f}'} ({rate.errors:,} of {rate.words:,})"

    rows = [[SYSTEMS[system], *map(cell, rates.values())] for system, rates in (report.hotwords or {}).items()]
    return Table([title, f"{RATE_NAMES[report.unit]} on listed words", "on other words"], rows)


def _sets_table(suite: Suite) -> Table:
    reports = suite.reports.values()
    systems = [system for system in SYSTEMS if any(system in report.systems for report in reports)]
    baselines = [key for key in BASELINES if any(key in report.werr for report in reports)]

    def cells(wers: Mapping[str, float], werr: Mapping[str, float | None]) -> list[str]:
        figures = [*map(wers.get, systems), *map(werr.get, baselines)]
        return [BLANK if figure is None else f"{figure:.2f}" for figure in figures]

    rows = []
    for name, report in suite.reports.items():
        rows.append([name, f"{report.utterances:,}", *cells(report.wers, report.werr)])
    rows.append(["mean", "", *cells(suite.mean_wer, suite.werr)])
    titles = [SYSTEMS[system] for system in systems] + [f"WERR {key.replace('_', ' ')}" for key in baselines]
    return Table(["set", "utterances", *titles], rows)


def _suite_rate(suite: Suite) -> str:
    return " or ".join(dict.fromkeys(RATE_NAMES[report.unit] for report in suite.reports.values()))


def _suite_results(suite: Suite) -> list[str]:
    results = []
    for name, report in suite.reports.items():
        if report.best_untrained and "corrected" in report.systems:
            results.append(f"{name}: The best untrained system is the {SYSTEMS[report.best_untrained]}.")
        if report.calibration:
            results.append(f"{name}: {_calibration_line(report.calibration)}")
    return results


def _untrained_name(report: Report) -> str:
    return f"{BASELINES['vs_best_untrained']} ({SYSTEMS[report.best_untrained or 'first_pass']})"


def _calibration_line(calibration: Calibration) -> str:
    return (
        f"Calibration error: {_percent(calibration.error)} over {_count(calibration.utterances, 'utterance')} "
        f"(mean confidence {_percent(calibration.mean_confidence)}, exactly right {_percent(calibration.share_right)})"
    )


def _suite_notes(suite: Suite) -> list[str]:
    method = "Every set counts the same in the mean." + (" Its WERR compares the mean WERs." if suite.werr else "")
    return [method, *(f"{name}: {note}" for name, report in suite.reports.items() for note in report.notes)]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _percent(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.1f} %"


def _range(interval: Interval | None, form: str) -> str:
    return f"{interval[0]:{form}} to {interval[1]:{form}}" if interval else BLANK


def _p_value(value: float | None) -> str:
    if value is None:
        return BLANK
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def _escaped(text: str) -> str:
    """File names and ids appear in cells and notes, and must not be read as mark-up."""
    return re.sub(r"[\\`*_\[\]|&~]|<(?! )", r"\\\g<0>", text)
