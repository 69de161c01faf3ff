from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


def export(
    run: Annotated[str, Argument(metavar="RUN", help="A folder made by `wl train`, or a hub id.")],
    form: Annotated[
        Literal["transformers", "ctranslate2", "peft"],
        Option("--format", help="The tuned Whisper for transformers or faster-whisper, or LoRA adapters for peft."),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="A new or empty folder, or an earlier export.")],
    encoder: Annotated[str | None, Option(help="Where the run's encoder is, if it has moved.")] = None,
) -> None:
    """Write a run's tuned Whisper for another library, without the second pass.

    \b
    Example:
      wl export run --format ctranslate2 -o whisper-ct2
    """
    from wl.exporting import job

    job.export(run, out, format=form, encoder=encoder)
