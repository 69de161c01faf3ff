"""python -m benchmarks.run --help"""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks import first_pass, second_pass, students, tuning
from benchmarks.commands import time_commands
from benchmarks.timing import Work, checksum, compare
from benchmarks.transcribing import compare_transcribing
from wl.runtime.hardware import device_name

SCORING_ROWS = 100_000


def main(
    clips: Annotated[
        list[Path] | None, typer.Option(help="A manifest, for the first pass. Repeat for several.")
    ] = None,
    all_peers: Annotated[
        bool, typer.Option("--all-peers", help="With --clips, also time transformers and the paper's sampling.")
    ] = False,
    recording: Annotated[Path | None, typer.Option(help="A manifest of English clips to join and transcribe.")] = None,
    minutes: Annotated[float, typer.Option(help="The length of that recording.")] = 30,
    tune: Annotated[Path | None, typer.Option(help="A manifest of English clips, to time tuning Whisper.")] = None,
    asr: Annotated[str, typer.Option(help="The Whisper for --clips, --recording and --tune.")] = "openai/whisper-small",
    data: Annotated[Path | None, typer.Option(help="An n-best dataset with features, to time training.")] = None,
    lists: Annotated[Path | None, typer.Option(help="An n-best file, for --text-run to correct.")] = None,
    text_run: Annotated[Path | None, typer.Option(help="A run on text alone, to time correction.")] = None,
    run: Annotated[Path | None, typer.Option(help="A run, to time whole commands on the first --clips.")] = None,
    size: Annotated[list[int] | None, typer.Option(help="Clips for whole commands. [default: 1, 100, 2000]")] = None,
    whisper: Annotated[
        list[str] | None,
        typer.Option(help="A checkpoint. Repeat it to compare them on --clips, in place of the peers."),
    ] = None,
    scoring: Annotated[bool, typer.Option("--scoring", help="Time `wl evaluate` beside jiwer.")] = False,
    count: Annotated[int, typer.Option(help="Clips for each contender; the slowest get fewer.")] = 32,
    repeats: int = 3,
) -> None:
    """Time each stage whose input is given, on the best device, and print Markdown tables."""
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    print(device_name())
    table = partial(compare, repeats=repeats)

    for manifest in clips or []:
        if whisper:
            models = {name: partial(students.transcribing, name, manifest, count) for name in whisper}
            table(f"{students.BEAMS} beams, {manifest}", "clips", models)
            continue
        few = max(2, count // 8)
        beams = {"wl": first_pass.with_wl, "CTranslate2": first_pass.with_ctranslate2}
        if all_peers:
            beams["wl, whole window"] = partial(first_pass.with_wl, full_window=True)
        table(f"15 beams, {manifest}", "clips", {name: partial(f, asr, manifest, count) for name, f in beams.items()})
        if not all_peers:
            continue
        generic = {"wl": first_pass.with_wl, "transformers": first_pass.with_transformers}
        table(f"15 beams, {manifest}", "clips", {name: partial(f, asr, manifest, few) for name, f in generic.items()})
        samples = {
            "wl": partial(first_pass.with_wl, asr, manifest, few, search="sample"),
            "CTranslate2": partial(first_pass.with_ctranslate2, asr, manifest, few, sample=True),
        }
        table(f"200 samples cut to 15, {manifest}", "clips", samples)
    if recording:
        compare_transcribing(asr, recording, minutes, repeats)
    if tune:
        tuners = {"wl": tuning.with_wl, "peft": tuning.with_peft}
        table(f"Tuning {asr}", "clips", {name: partial(f, asr, tune, count) for name, f in tuners.items()})
    if data:
        trainers = {"wl, audio branch on": second_pass.train_with_wl, "peft LoRA": second_pass.train_with_peft}
        table("LLM training", "rows", {name: partial(f, data, count) for name, f in trainers.items()})
    if lists and text_run:
        for precision in ("auto", "fp32"):
            write = partial(second_pass.correct, text_run, lists, 2 * count, precision)
            table(
                f"LLM correction, {precision}", "rows", {"wl": partial(write, False), "generate": partial(write, True)}
            )
    if scoring:
        from benchmarks.scoring import write_rows

        with TemporaryDirectory() as scratch:
            write_rows(rows := Path(scratch, "rows.jsonl"), SCORING_ROWS)
            table("Scoring", "rows", {name: partial(score, rows, name) for name in ("wl", "jiwer")})
    if clips and run:
        time_commands(clips[0], run, size or [1, 100, 2_000])


def score(rows: Path, scorer: str) -> Work:
    from benchmarks import scoring  # only this stage needs jiwer

    figures = scoring.with_wl if scorer == "wl" else scoring.with_jiwer
    return Work(lambda: checksum(figures(rows)), SCORING_ROWS, warm_up=lambda: None)


if __name__ == "__main__":
    typer.run(main)
