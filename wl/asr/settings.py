"""Everything that decides what an n-best list holds. It is stored with each dataset and run."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from wl.schema.limits import MAX_HYPOTHESES
from wl.schema.settings import Precision, Settings


class Guards(Settings):
    """Whisper's defences against loops and invented text. None turns one off."""

    compression_ratio: PositiveFloat | None = 2.4  # text that zlib shrinks more than this is a loop
    mean_logprob: float | None = -1.0  # text less likely than this, a token, is doubtful
    no_speech: float | None = Field(
        default=0.6, ge=0, le=1
    )  # doubtful text above this no-speech probability is silence
    temperatures: tuple[PositiveFloat, ...] = (0.2, 0.4, 0.6, 0.8, 1.0)  # tried when no hypothesis passes
    best_of: PositiveInt = 5


class NbestSettings(Settings):
    asr: str = "openai/whisper-tiny"
    encoder: str | None = "openai/whisper-base"
    n: int = Field(default=15, ge=1, le=MAX_HYPOTHESES)
    language: str | None = "en"  # None detects it for each clip
    search: Literal["beam", "sample"] = "beam"
    samples: PositiveInt = 200
    encoder_n: int = Field(default=5, ge=0, le=MAX_HYPOTHESES)  # hypotheses from the encoder's own decoder
    spell_numbers: bool = False
    remove_reference: bool = False
    given_lists: bool = False  # set by --lists: the hypotheses are another recogniser's
    full_window: bool = False  # encode all of Whisper's 30 s window, not a thinned stand-in for its silence
    precision: Precision = "auto"
    seed: int = 0
    guards: Guards = Guards()
