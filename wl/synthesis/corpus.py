"""Sentences in, a manifest of synthetic speech out."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np

from wl.data.audio import SAMPLE_RATE
from wl.data.jsonl import write_rows
from wl.data.readers import read_sentences
from wl.runtime.progress import progress
from wl.schema.errors import WlError
from wl.schema.limits import MAX_CLIP_SECONDS
from wl.schema.rows import Row
from wl.storage.files import claimed, replacing
from wl.synthesis.channel import Conditions, degrade, encode, resample
from wl.synthesis.voices import DEFAULT_VOICES, Voice

MANIFEST_NAME = "manifest.jsonl"
MAX_PHONEMES = 450  # about 70 English words: what a voice says in one clip at its own pace
PAUSED_SPELLING_SHARE = 0.5  # people spell both in one breath and letter by letter


def synth(
    sentences: Path | str | Sequence[str],
    out: Path | str,
    *,
    voices: Sequence[str] = DEFAULT_VOICES,
    copies: int = 1,
    seed: int = 0,
    conditions: Conditions | None = None,
) -> Path:
    """Speak each sentence `copies` times, the voices taking turns, and return the manifest's path.

    `sentences` is a text file with one on each line, or a list. A rerun continues a stopped one to the same bytes.
    """
    if copies < 1 or seed < 0 or not voices:
        raise WlError("synthesis needs a voice, at least one copy and a seed that is not negative")
    if isinstance(sentences, Path | str):
        source, texts = str(sentences), read_sentences(Path(sentences))
    else:
        source, texts = "the list", list(sentences)
    out, conditions = Path(out).absolute(), conditions or Conditions()
    speakers = [Voice(name) for name in voices]
    _check_speakable(texts, speakers[0], source)

    settings = {
        "sentences_sha256": hashlib.sha256(json.dumps(texts).encode()).hexdigest(),
        "voices": [f"{voice.name} {voice.fingerprint}" for voice in speakers],
        "copies": copies,
        "seed": seed,
        "conditions": asdict(conditions),
    }
    rows = []
    with claimed(out, "synth.json", settings), progress("Speaking", len(texts) * copies, "clips") as advance:
        for (index, text), copy in product(enumerate(texts), range(copies)):
            random = np.random.default_rng([seed, index, copy])  # its own stream, whatever was made before it
            voice = speakers[(index + copy) % len(speakers)]
            codec = conditions.codecs[random.integers(len(conditions.codecs))]
            clip_id = f"synth{seed}-{index + 1:06d}-{copy + 1}"
            audio = out / "audio" / f"{clip_id}.{codec.suffix}"
            if not audio.exists():
                clip = degrade(_perform(text, voice, conditions, random), conditions, random)
                with replacing(audio) as partial:
                    partial.write_bytes(encode(clip, codec))
            rows.append(Row(clip_id, audio, speaker=voice.name, text=text))
            advance(1)
        write_rows(out / MANIFEST_NAME, rows)
    return out / MANIFEST_NAME


def _check_speakable(texts: Sequence[str], voice: Voice, source: str) -> None:
    """Refuse now what would otherwise stop the job hours in."""
    if not texts:
        raise WlError(f"{source} holds no sentences")
    for number, text in enumerate(texts, 1):
        where = f"{source}, sentence {number} ({text[:30]!r})"
        phonemes = voice.phonemes(text)
        if len(phonemes) > MAX_PHONEMES:
            raise WlError(f"{where}: too long to say in {MAX_CLIP_SECONDS:.0f} s; split it")
        if not any(phoneme.isalpha() for phoneme in phonemes):
            raise WlError(f"{where}: there is nothing to say")


def _perform(text: str, voice: Voice, conditions: Conditions, random: np.random.Generator) -> np.ndarray:
    """16 kHz speech at a random pace and pitch, hurried if it would overrun a clip."""
    phonemes = voice.phonemes(text, pause_between_letters=random.random() < PAUSED_SPELLING_SHARE)
    pitch = 2 ** (random.uniform(*conditions.semitones) / 12)
    stretch = pitch / random.uniform(*conditions.speed)  # raising the pitch shortens the clip; this undoes that
    rate = voice.sample_rate * pitch
    room = MAX_CLIP_SECONDS - 2 * conditions.silence_seconds[1] - 0.5  # codecs pad a little
    speech = voice.speak(phonemes, stretch)
    if (overrun := len(speech) / rate / room) > 1:
        speech = voice.speak(phonemes, stretch / overrun**2)  # pauses shrink less than asked
    return resample(speech, max(rate, len(speech) / room), SAMPLE_RATE)
