"""What `wl train` trains, and how. docs/config.md explains every key."""

from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from wl.schema.errors import WlError
from wl.schema.settings import Precision, Settings
from wl.schema.yaml_files import read_yaml

BATCH_SIZE = 16  # unless there are few rows
GUIDED_GATE = 0.3  # open from the first step, since a guided branch already listens in the right place


class LlmConfig(Settings):
    enabled: bool = True
    name: str | None = None  # None picks one for the hardware
    four_bit: bool = False
    prompt: Literal["compact", "alpaca", "conversation"] | None = (
        "compact"  # None is the paper's, as the model knows it
    )
    hypotheses: NonNegativeInt | None = 5  # the distinct ones from each list that the prompt shows; None is all
    lora_rank: NonNegativeInt = 16
    prompt_rows: NonNegativeInt = 0  # the paper's learned prompt
    key_norm: bool | None = None  # its keys pass through the layer's own norm; None does if there is one
    first_layer: NonNegativeInt = 2  # the layers before it get neither of the paper's adapters
    loss_on_prompt: bool = False
    reads_tuned_list: bool | None = None  # in place of the untuned Whisper's, once trained; None does if there is one


class AudioConfig(Settings):
    enabled: bool | None = None  # None does unless a tuned Whisper listens for it
    encoder: str | None = None  # for --dry-run without data; a dataset names its own
    every: PositiveInt = 3  # layers
    reduction: PositiveInt = 16
    shared: bool = True  # one bottleneck for keys and values
    start: Literal["guided", "identity", "random", "residual"] | None = None  # None is guided
    gate: float | None = None  # None suits the start
    learning_rate: PositiveFloat | None = None  # None follows that of the LLM's other adapters
    random_features: bool = False

    @property
    def guided(self) -> bool:
        return self.start in ("guided", None)

    @property
    def first_gate(self) -> float:
        return GUIDED_GATE * self.guided if self.gate is None else self.gate


class Schedule(Settings):
    epochs: PositiveInt | None = None  # None suits the data
    learning_rate: PositiveFloat = 1e-3
    warmup: float = Field(
        default=0.05, ge=0, lt=1
    )  # the share of the steps over which the rate rises; then it falls to 0
    weight_decay: NonNegativeFloat = 0.01
    batch_size: PositiveInt | None = None  # rows a step, over all ranks and micro-batches; None suits the data
    patience: PositiveInt = 3  # epochs without a better dev WER before stopping


class DecoderConfig(Schedule):
    enabled: bool = True
    tune_encoder: bool | None = None  # None does if the audio is at hand
    padding_frames: PositiveInt | None = None  # that a tuned encoder is trained through; None suits its size
    learning_rate: PositiveFloat = 6e-4
    lora_rank: NonNegativeInt = 32  # 0 tunes the layers in full
    beams: PositiveInt = 10
    ctc_weight: NonNegativeFloat | None = None  # of a CTC head's loss, and 0 is no head; None suits the encoder
    augment: bool = True  # vary a tuned encoder's clips: their speed, masks on their spectrogram, and joining them
    # These do that job for stored features. None suits the encoder, as beside augmentation they only do harm.
    masking: float | None = Field(default=None, ge=0, lt=1)  # the share of frames hidden in training
    dropout: float | None = Field(default=None, ge=0, lt=1)


class TrainConfig(Schedule):
    """The LLM's schedule, and what holds for every stage."""

    max_steps: PositiveInt | None = None
    batch_tokens: PositiveInt | None = None  # in one micro-batch; None fits the memory
    checkpointing: bool = False
    strategy: Literal["ddp", "fsdp"] = "ddp"
    precision: Precision = "auto"
    seed: NonNegativeInt = 0


class PoolConfig(Settings):
    shortlist: PositiveInt = 8  # the tuned Whisper's favourites, which go on to the dearer LLM
    leaders: PositiveInt = 2  # and these from each component
    word_cost: PositiveFloat = 2.0  # in log-probability, for each word by which a candidate differs from a list's entry


class Config(Settings):
    llm: LlmConfig = LlmConfig()
    audio: AudioConfig = AudioConfig()
    decoder: DecoderConfig = DecoderConfig()
    pool: PoolConfig = PoolConfig()
    train: TrainConfig = TrainConfig()
    selection: bool = True
    vet_references: bool = True

    @property
    def listens(self) -> bool:
        """Otherwise the run uses nothing from the encoder, and suits any recogniser's lists."""
        return self.audio.enabled is not False or self.decoder.enabled


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("wl.configs"))).glob("*.yaml"))}


def load_config(preset: str | Path | None, _descendants: tuple[Path, ...] = ()) -> Config:
    """A preset's or YAML file's keys, over those of the one that it `extends`, or over the defaults."""
    if preset is None:
        return Config()
    folder = _descendants[-1].parent if _descendants else Path()
    path = presets().get(str(preset), folder / str(preset)).resolve()
    if not path.is_file():
        raise WlError(f"{preset} is neither a file nor a preset; the presets are {', '.join(presets())}")
    if path in _descendants:
        raise WlError(f"{path} extends itself")
    values = read_yaml(path)
    return load_config(values.pop("extends", None), (*_descendants, path)).updated(values, path)
