"""Everything that decides what an n-best list holds. It is stored with each dataset and run."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from wl.schema.limits import MAX_HYPOTHESES
from wl.schema.settings import Precision, Settings

AUTO = "auto"
USUAL_BEAMS = 5  # Whisper's own number, for when no second pass was trained on a longer list


class Guards(Settings):
    """Whisper's defences against loops and invented text. None turns one off."""

    compression_ratio: PositiveFloat | None = 2.4  # with more characters than this to a zlib byte, text may be a loop
    mean_logprob: float | None = -1.0  # text whose tokens are less likely than this on average is doubtful
    no_speech: float | None = Field(default=0.6, ge=0, le=1)  # above this, Whisper says that nobody speaks
    voice: float | None = Field(default=0.9, ge=0, le=1)  # below this, the voice-activity model doubts it
    temperatures: tuple[PositiveFloat, ...] = (0.2, 0.4, 0.6, 0.8, 1.0)  # tried when no hypothesis passes
    best_of: PositiveInt = 5


class NbestSettings(Settings):
    asr: str = AUTO  # the default Whisper for the hardware, as for the next
    encoder: str | None = AUTO
    n: int = Field(default=15, ge=1, le=MAX_HYPOTHESES)
    language: str | None = None  # of rows that name none; None detects it
    search: Literal["beam", "sample"] = "beam"
    samples: PositiveInt = 200
    encoder_n: int = Field(default=5, ge=0, le=MAX_HYPOTHESES)  # hypotheses from the encoder's own decoder
    spell_numbers: bool | None = None  # None follows the references
    hotwords: tuple[str, ...] | None = None  # that the search favours
    remove_reference: bool = False
    given_lists: bool = False  # set by --lists: the hypotheses are another recogniser's
    full_window: bool = False  # encode all of Whisper's 30 s window, even where thinning its silence costs nothing
    precision: Precision = "auto"
    seed: int = 0
    guards: Guards = Guards()
