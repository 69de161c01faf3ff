from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, echo


def train(
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="[PRESET|FILE.yaml] [KEY=VALUE]...", help="With no preset, a recipe that suits the data."),
    ] = None,
    data: Annotated[
        list[Path] | None, Option("--train", help="Clips or n-best lists, with references. Repeat it to mix sets.")
    ] = None,
    dev: Annotated[Path | None, Option(help="Validation data. By default, split off the first --train.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="The run folder. A rerun continues in it.")] = None,
    from_run: Annotated[
        str | None, Option("--from", metavar="RUN", help="Start from this run, and learn only the rows new to it.")
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(help="Audio with no transcripts, of any length, to learn from a teacher's.")
    ] = None,
    teacher: Annotated[
        str | None, Option(help="The Whisper or run that transcribes --unlabelled. By default, a larger Whisper.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the config, parameter counts and memory, and load no weights.")
    ] = False,
) -> None:
    """Tune Whisper and train the second pass.

    \b
    Examples:
      wl train --train clips.jsonl -o run
      wl train --train data/train --dev data/dev -o run
      wl train --unlabelled recordings -o run
      wl train --from run --train more-clips.jsonl -o run-2
      wl train wl-m --train data/train -o run train.learning_rate=5e-4
    """
    presets = [argument for argument in arguments or [] if "=" not in argument]
    if len(presets) > 1:
        raise BadParameter(f"expected one preset and then key=value pairs, not {' '.join(presets)}")
    if dry_run and from_run:
        raise BadParameter(f"--dry-run does not take --from; that run's settings are in {from_run}/config.yaml")
    if not dry_run and not (out and (data or unlabelled)):
        raise BadParameter("--train and --out are required; --unlabelled can take the place of --train")

    from wl.schema.settings import parse_overrides
    from wl.training import planning, recipe

    preset = presets[0] if presets else None
    overrides = parse_overrides(argument for argument in arguments or [] if "=" in argument)
    if dry_run:
        echo(planning.dry_run(data or [], dev=dev, preset=preset, overrides=overrides))
    elif out:
        run = recipe.train(
            data,
            out,
            dev=dev,
            preset=preset,
            overrides=overrides,
            from_run=from_run,
            unlabelled=unlabelled,
            teacher=teacher,
        )
        echo(f"{out}: {run.outcome.summary}")
