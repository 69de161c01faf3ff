"""The tuned Whisper for CTranslate2, set up for what faster-whisper does when it is told nothing."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenizers import Regex, Tokenizer, normalizers

from wl.asr.checkpoint import MULTILINGUAL_VOCABULARY, Whisper
from wl.correction.run import Run
from wl.exporting.card import Exported
from wl.exporting.whisper import restored, write_merged
from wl.schema.config import Config

USAGE = """\
import wave

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.vad import get_speech_timestamps

model = WhisperModel(FOLDER)
with wave.open("speech.wav") as file:  # 16 kHz, 16 bits, one channel
    audio = np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / 32768
for span in get_speech_timestamps(audio, min_silence_duration_ms=1000):  # a single clip needs no cutting
    segments, _ = model.transcribe(audio[span["start"] : span["end"]])
    print("".join(segment.text for segment in segments))"""
TIMESTAMPS = "It was tuned without timestamps, so do not rely on its segment times."
SMALL_VOCABULARY = (
    "Its vocabulary is cut down, so faster-whisper can take it for an English-only model and prompt it wrongly: "
    "call CTranslate2 with the whole prompt, or use --format transformers."
)


def write_ctranslate2(run: Run, config: Config, folder: Path) -> Exported:
    from ctranslate2.converters import TransformersConverter  # an optional extra

    whisper, taught, languages = restored(run, config)
    with TemporaryDirectory(dir=folder.parent, prefix=".merged") as merged:
        write_merged(whisper, config, Path(merged))
        converter = TransformersConverter(merged, copy_files=["preprocessor_config.json"])
        converter.convert(str(folder), quantization="float16", force=True)
    _tokenizer_that_spares(taught, whisper).save(str(folder / "tokenizer.json"))
    caveats = [TIMESTAMPS]
    if whisper.languages:
        # Detection chooses among these. Tuning has dulled it, and a short clip misleads it anyway.
        settings = json.loads((folder / "config.json").read_bytes())
        settings["lang_ids"] = [whisper.languages[language] for language in languages]
        (folder / "config.json").write_text(json.dumps(settings, indent=2), encoding="utf-8")
        caveats += [SMALL_VOCABULARY] if whisper.vocabulary_size < MULTILINGUAL_VOCABULARY else []
    return Exported("ctranslate2", "decoder", whisper.name, USAGE, caveats)


def _tokenizer_that_spares(taught: list[int], whisper: Whisper) -> Tokenizer:
    """faster-whisper ignores the model's list of suppressed tokens, and makes its own by encoding lone symbols.

    So a text that is nothing but a taught symbol encodes as one that stays suppressed. No other text is touched.
    """
    tokenizer = Tokenizer.from_str(whisper.tokenizer.to_str())
    if taught:
        symbols = "|".join(re.escape(tokenizer.decode([token])) for token in taught)
        suppressed = (tokenizer.decode([token]) for token in whisper.model.generation_config.suppress_tokens)
        stand_in = next((text for text in suppressed if text.isascii() and text.strip()), "♪")
        swap = normalizers.Replace(Regex(rf"\A(?:{symbols})\z"), stand_in)
        tokenizer.normalizer = normalizers.Sequence([swap, *filter(None, [tokenizer.normalizer])])
    return tokenizer
