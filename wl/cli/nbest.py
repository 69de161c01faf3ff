from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Search(StrEnum):
    beam = "beam"
    sample = "sample"


def nbest(
    source: Annotated[
        str, Argument(metavar="INPUT", help="A manifest, Kaldi folder, folder of audio, or hub or Parquet dataset.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The dataset folder. A rerun continues in it.")],
    overrides: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Other settings, such as guards.no_speech=null.")
    ] = None,
    asr: Annotated[str, Option(help="The Whisper that proposes hypotheses.")] = "openai/whisper-tiny",
    encoder: Annotated[str, Option(help="The Whisper that gives audio features, or none.")] = "openai/whisper-base",
    n: Annotated[int, Option("-n", help="The most hypotheses a clip.")] = 15,
    language: Annotated[str, Option(help="A language code, or auto to detect it for each clip.")] = "en",
    search: Annotated[Search, Option(help="sample is the paper's way: 200 samples, cut to n.")] = Search.beam,
    spell_numbers: Annotated[
        bool, Option("--spell-numbers", help="Forbid digits, for references that spell their numbers.")
    ] = False,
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
    """Make an n-best dataset from audio.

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

    settings = {
        "asr": asr,
        "encoder": None if encoder.lower() == "none" else encoder,
        "n": n,
        "language": None if language.lower() == "auto" else language.lower(),
        "search": search.value,
        "spell_numbers": spell_numbers,
        "remove_reference": remove_reference,
    }
    if export:
        check_output(export, HYPORADISE_EXPORT, taken=(source, lists, out))
    generation.nbest(source, out, split=split, lists=lists, **settings | parse_overrides(overrides or []))
    if export and ranks.rank() == 0:
        check_output(export, HYPORADISE_EXPORT)  # by now it could be one of the dataset's own files
        write_hyporadise(export, iter_rows(out))
