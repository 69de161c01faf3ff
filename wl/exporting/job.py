"""`wl export`: a run in, a folder that another library loads out."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal, get_args

from wl.correction.run import Run
from wl.exporting.adapters import write_adapters
from wl.exporting.card import card, remarks
from wl.exporting.ct2 import write_ctranslate2
from wl.exporting.whisper import write_transformers
from wl.runtime.progress import notify
from wl.schema.errors import WlError
from wl.storage.guard import replacing_folder

Format = Literal["transformers", "ctranslate2", "peft"]

RECORD_NAME = ".wl-export.json"
WRITERS = {"transformers": write_transformers, "ctranslate2": write_ctranslate2, "peft": write_adapters}


def export(run: Path | str, out: Path | str, *, format: Format, encoder: str | None = None) -> Path:
    """Write the run's tuned Whisper, or its LoRA adapters, into `out`, and say what stays behind.

    `encoder` says where the base Whisper is, if it has moved.
    """
    if format not in WRITERS:
        raise WlError(f"no format is called {format!r}; choose from {', '.join(get_args(Format))}")
    if format == "ctranslate2" and find_spec("ctranslate2") is None:
        raise WlError('--format ctranslate2 needs CTranslate2: install the "ctranslate2" extra')
    opened, out = Run.open(run), Path(out)
    config = opened.plan.config.updated({"audio.encoder": encoder} if encoder else {})
    with replacing_folder(out, RECORD_NAME, taken=(run, config.audio.encoder)) as folder:
        exported = WRITERS[format](opened, config, folder)
        notes = remarks(opened, exported)
        (folder / "README.md").write_text(card(exported, notes), encoding="utf-8")
    for note in notes:
        notify(note)
    return out
