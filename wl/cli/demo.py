from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

# Sized to finish in a few minutes on a laptop's processor.
RECIPE = {"llm.name": "HuggingFaceTB/SmolLM2-135M-Instruct", "train.epochs": 1, "decoder.epochs": 2, "decoder.beams": 4}
FIRST_PASS: dict[str, Any] = {"asr": "openai/whisper-tiny", "encoder": "openai/whisper-base", "language": "en", "n": 8}
CORPUS = Path(str(files("wl") / "demo_corpus"))
EXAMPLES = 4


def demo(out: Annotated[Path, Option("--out", "-o", help="Where to keep what it makes.")] = Path("wl-demo")) -> None:
    """Run all four stages on a small corpus of synthetic flight queries.

    \b
    Example:
      wl demo
    """
    import wl
    from wl.runtime.progress import notify
    from wl.scoring.normalize import basic
    from wl.scoring.tables import print_report

    notify("1/4 Listening: whisper-tiny proposes hypotheses, and whisper-base encodes the audio")
    train, dev, test = (
        wl.nbest(CORPUS / f"{split}.jsonl", out / split, **FIRST_PASS) for split in ("train", "dev", "test")
    )
    notify("2/4 Training the second pass")
    run = wl.train(train, out / "run", dev=dev, overrides=RECIPE)
    notify("3/4 Correcting sentences that it has never seen")
    rows = wl.read_rows(wl.correct(test, run.folder, out / "corrected.jsonl", all_parts=True))
    notify("4/4 Scoring (the speech is synthetic)")
    print_report(wl.evaluate(rows))
    for row in [row for row in rows if basic(row.first_pass) != basic(row.corrected or "")][:EXAMPLES]:
        echo(f"\nsaid    {row.text}\nbefore  {row.first_pass}\nafter   {row.corrected}")
