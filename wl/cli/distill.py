from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo


def distill(
    teacher: Annotated[str, Option(metavar="MODEL", help="The Whisper whose encoder gave the data's features.")],
    data: Annotated[list[Path], Option("--train", help="An n-best dataset; references are optional. Repeat to mix.")],
    out: Annotated[Path, Option("--out", "-o", help="The student's folder. A rerun continues in it.")],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="decoder.* and train.* keys, as for `wl train`.")
    ] = None,
    dev: Annotated[Path | None, Option(help="Validation data. By default, split off the first --train.")] = None,
    layers: Annotated[int, Option(help="The student's decoder layers.")] = 2,
    vocabulary: Annotated[
        int | None, Option(min=1, metavar="N", help="Keep about N text tokens, those the language needs. Try 20000.")
    ] = None,
    half: Annotated[bool, Option("--half", help="Store 16-bit weights.")] = False,
) -> None:
    """Make a smaller, faster Whisper for your domain.

    \b
    Example:
      wl distill --teacher openai/whisper-base --train data/train --dev data/dev -o student
    """
    import wl
    from wl.schema.settings import parse_overrides

    changes = parse_overrides(overrides or [])
    results = wl.distill(
        teacher, data, out, dev=dev, layers=layers, vocabulary=vocabulary, half=half, overrides=changes
    )
    for name, wers in results.items():
        echo(f"{name}: dev WER {wers['normalised']:.2f} normalised, {wers['orthographic']:.2f} orthographic")
