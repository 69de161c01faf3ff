"""Two-pass speech recognition: Whisper proposes; a tuned Whisper and a LLaMA correct.

Each command is a function here. They load on first use, so that `import wl` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wl.schema.errors import WlError
from wl.schema.rows import Hypothesis, Row

if TYPE_CHECKING:
    from wl.alignment.job import align as align
    from wl.asr.generation import nbest as nbest
    from wl.correction.corrector import Corrector as Corrector
    from wl.correction.corrector import load as load
    from wl.correction.job import correct as correct
    from wl.data.corpora import prepare as prepare
    from wl.data.readers import read_rows as read_rows
    from wl.exporting.job import export as export
    from wl.scoring.report import evaluate as evaluate
    from wl.synthesis.corpus import synth as synth
    from wl.training.distillation import distill as distill
    from wl.training.recipe import train as train
    from wl.transcription.transcriber import Transcriber as Transcriber
    from wl.transcription.transcriber import transcribe as transcribe

_HOMES = {
    "Corrector": "correction.corrector",
    "Transcriber": "transcription.transcriber",
    "align": "alignment.job",
    "correct": "correction.job",
    "distill": "training.distillation",
    "evaluate": "scoring.report",
    "export": "exporting.job",
    "load": "correction.corrector",
    "nbest": "asr.generation",
    "prepare": "data.corpora",
    "read_rows": "data.readers",
    "synth": "synthesis.corpus",
    "train": "training.recipe",
    "transcribe": "transcription.transcriber",
}
__all__ = ["Hypothesis", "Row", "WlError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wl' has no attribute {name!r}")
    return getattr(import_module(f"wl.{_HOMES[name]}"), name)
