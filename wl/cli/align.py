from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def align(
    recordings: Annotated[
        list[Path],
        Argument(
            metavar="RECORDING...", help="Audio or video files, or folders. Each has a .txt, .srt or .vtt beside it."
        ),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="CLIPS.jsonl", help="The manifest. A rerun continues.")],
    asr: Annotated[
        str | None, Option(help="The Whisper that listens. [default: large-v3-turbo; small on a CPU]")
    ] = None,
    language: Annotated[str | None, Option(help="A code such as en or de. [default: auto]")] = None,
) -> None:
    """Cut long recordings into clips that match their transcripts.

    \b
    Example:
      wl align lectures -o clips.jsonl
    """
    from wl.alignment import job

    job.align(recordings, out, asr=asr, language=language)
