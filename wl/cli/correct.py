from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wl.cli.options import HotwordsFile


class Control(StrEnum):
    features = "features"
    audio = "audio"


def correct(
    data: Annotated[Path, Argument(metavar="DATA", help="A manifest of clips, an n-best dataset, or any n-best file.")],
    out: Annotated[
        str,  # a Path would drop the slash that shows that a folder was meant
        Option("--out", "-o", metavar="FILE", help="The corrected rows: JSON Lines, .csv or .tsv. A rerun continues."),
    ],
    model: Annotated[
        str | None, Option(metavar="RUN", help="A folder made by `wl train`, or a hub id. --hotwords needs none.")
    ] = None,
    hotwords: HotwordsFile = None,
    to_transcribe: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a manifest of the rows most worth transcribing next.")
    ] = None,
    how_many: Annotated[int, Option(min=1, help="The rows for --to-transcribe.")] = 100,
    all_parts: Annotated[
        bool, Option("--all-parts", help="Also run parts that earned no weight, so that `wl evaluate` shows them.")
    ] = False,
    control: Annotated[
        Control | None,
        Option(help="Give each row another's features; audio swaps the encoder's hypotheses too."),
    ] = None,
    llm: Annotated[str | None, Option(help="Where the run's base LLM is, if it has moved.")] = None,
    encoder: Annotated[str | None, Option(help="Where the run's encoder is, if it has moved.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace output made from other input.")] = False,
) -> None:
    """Correct clips or n-best lists with a trained run, a list of hotwords, or both.

    \b
    Example:
      wl correct test.jsonl --model run -o corrected.jsonl
    """
    from wl.correction import job

    job.correct(
        data,
        model,
        out,
        llm=llm,
        encoder=encoder,
        all_parts=all_parts,
        hotwords=hotwords,
        control=control.value if control else None,
        to_transcribe=to_transcribe,
        how_many=how_many,
        overwrite=overwrite,
    )
