from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wl.cli.options import HotwordsFile


class Search(StrEnum):
    beam = "beam"
    sample = "sample"


def nbest(
    source: Annotated[
        str, Argument(metavar="INPUT", help="A manifest, Kaldi folder, folder of audio, or hub or Parquet dataset.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The dataset folder. A rerun recognises only new audio.")],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Other settings, such as guards.no_speech=null.")
    ] = None,
    asr: Annotated[
        str | None, Option(help="The Whisper that proposes hypotheses. [default: large-v3-turbo; small on a CPU]")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(help="The Whisper that gives audio features and is tuned, or none. [default: that default too]"),
    ] = None,
    n: Annotated[int, Option("-n", help="The most hypotheses a clip.")] = 15,
    language: Annotated[
        str | None, Option(help="The language of rows that name none, such as de. [default: auto]")
    ] = None,
    search: Annotated[
        Search, Option(help="sample is the paper's way: 200 samples of whisper-tiny, cut to n.")
    ] = Search.beam,
    spell_numbers: Annotated[
        bool | None,
        Option(
            "--spell-numbers/--no-spell-numbers",
            help="Forbid digits. [default: if the references have none]",
            show_default=False,
        ),
    ] = None,
    hotwords: HotwordsFile = None,
    remove_reference: Annotated[
        bool, Option("--remove-reference", help="Drop the reference from each list, as the paper does.")
    ] = False,
    split: Annotated[str | None, Option(help="The split of a hub or Parquet dataset.")] = None,
    lists: Annotated[
        Path | None,
        Option(help="Another recogniser's n-best file: keep its hypotheses, joined by id, and add features."),
    ] = None,
    export: Annotated[Path | None, Option(help="Also write the lists to this file, in HyPoradise's format.")] = None,
) -> None:
    """Make an n-best dataset from audio. Long recordings with transcripts are cut into clips.

    \b
    Example:
      wl nbest train.jsonl -o data/train
    """
    from wl.asr import generation
    from wl.data.hyporadise import write_hyporadise
    from wl.data.readers import iter_rows
    from wl.runtime import ranks
    from wl.schema.settings import parse_overrides
    from wl.storage.guard import HYPORADISE_EXPORT, check_output

    given: dict[str, Any] = {
        "asr": asr,
        "encoder": encoder,
        "language": language and language.lower(),
        "spell_numbers": spell_numbers,
    }
    given["hotwords"] = hotwords
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    settings |= {"n": n, "search": search.value, "remove_reference": remove_reference}
    for key, word in (("encoder", "none"), ("language", "auto")):
        if str(settings.get(key)).lower() == word and key in settings:
            settings[key] = None
    if export:
        check_output(export, HYPORADISE_EXPORT, taken=(source, lists, hotwords, out))
    generation.nbest(source, out, split=split, lists=lists, **settings | parse_overrides(overrides or []))
    if export and ranks.rank() == 0:
        check_output(export, HYPORADISE_EXPORT)  # by now it could be one of the dataset's own files
        write_hyporadise(export, iter_rows(out))
