from pathlib import Path
from typing import Annotated

import typer

from wl.cli.options import HotwordsFile
from wl.schema.errors import WlError
from wl.transcription.transcript import Channels, Format


def transcribe(
    audio: Annotated[list[Path], typer.Argument(help="Audio or video files, of any length.")],
    model: Annotated[
        str | None, typer.Option(metavar="RUN", help="A run from `wl train`. Without it, Whisper works alone.")
    ] = None,
    formats: Annotated[
        list[Format] | None, typer.Option("--format", "-f", help="Repeat it for several. [default: txt]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Folder for the transcripts. [default: standard output]")
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="A code such as en or de, or auto. [default: the run's, or auto]")
    ] = None,
    asr: Annotated[
        str | None,
        typer.Option(help="The first pass's Whisper. [default: the run's, or large-v3-turbo; small on a CPU]"),
    ] = None,
    hotwords: HotwordsFile = None,
    channels: Annotated[
        Channels, typer.Option(help="Mix the channels, or split them and label each as one speaker.")
    ] = Channels.MIX,
    track: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Which audio track, from 0. [default: a player's choice]")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace transcripts already in the folder.")] = False,
) -> None:
    """Turn recordings into text or subtitles.

    \b
    Examples:
      wl transcribe interview.mp3
      wl transcribe calls/*.wav --model runs/mine --format srt -o subtitles
      wl transcribe call.wav --channels split
    """
    from wl.runtime.progress import notify
    from wl.storage.files import write_text
    from wl.transcription.formats import render
    from wl.transcription.outputs import output_stems
    from wl.transcription.transcriber import Transcriber

    formats = list(dict.fromkeys(formats or [Format.TXT]))
    stems = output_stems(audio)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    elif len(formats) > 1 or (len(stems) > 1 and formats[0] in (Format.SRT, Format.VTT)):
        raise WlError("that makes several files; name a folder for them with -o")

    transcriber = Transcriber(model, language, asr, hotwords=hotwords)
    failures = 0
    for recording, stem in stems.items():
        targets = {form: out / f"{stem}.{form}" for form in formats} if out else {}
        try:
            if not overwrite and (existing := next(filter(Path.exists, targets.values()), None)):
                raise WlError(f"{recording}: {existing} exists; pass --overwrite to replace it")
            timed = formats != [Format.TXT]
            transcript = transcriber.transcribe(recording, word_times=timed, channels=channels, track=track)
        except WlError as error:
            notify(f"wl: {error}")
            failures += 1
            continue
        if not transcript.text:
            notify(f"{recording}: no speech found")
        for form, target in targets.items():
            write_text(target, render(transcript, form))
            notify(f"{recording} -> {target}")
        if not out:
            heading = f"==> {recording} <==\n" if len(stems) > 1 and formats == [Format.TXT] else ""
            typer.echo(heading + render(transcript, formats[0]), nl=False)
    if failures:
        raise typer.Exit(1)
