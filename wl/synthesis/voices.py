"""Piper text-to-speech voices, from the hub or from disk."""

import hashlib
import json
import os
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from wl.runtime.hub import cap_hub_timeout
from wl.schema.errors import WlError
from wl.synthesis.spelling import pronounceable

VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<speaker>\w+)-(?P<quality>\w+)")
# One woman and one man, both from public-domain recordings. "high" voices take about seven times as long.
DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")


class Voice:
    def __init__(self, name: str) -> None:
        """`name` is a voice on the hub, such as en_US-john-medium, or an .onnx file with its .onnx.json beside it."""
        try:
            import onnxruntime
            from piper import PiperConfig, PiperVoice
        except ImportError as error:
            raise WlError("speech synthesis needs piper-tts (GPL-3.0): install the synth extra") from error

        model, config_file = _voice_files(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)  # 0 is one thread a core
        try:
            config = json.loads(config_file.read_bytes())
            session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            self._piper = PiperVoice(session, PiperConfig.from_dict(config))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise WlError(f"{name}: not a Piper voice ({' '.join(str(error).split())})") from error
        self.name = model.stem
        self.fingerprint = hashlib.sha256(model.read_bytes()).hexdigest()[:16]
        self.sample_rate: int = self._piper.config.sample_rate
        self._english = self._piper.config.espeak_voice.startswith("en")
        self._american = self.name.startswith("en_US")

    def phonemes(self, sentence: str, pause_between_letters: bool = False) -> list[str]:
        sentence = re.sub(r"[\[\]]", " ", sentence)  # Piper reads [[…]] as raw phonemes
        if self._english:
            sentence = pronounceable(sentence, american=self._american, pause_between_letters=pause_between_letters)
        if sentence[-1:].isalnum():
            sentence += "."  # without a stop, the voices clip the last word
        return [phoneme for part in self._piper.phonemize(sentence) for phoneme in (*part, " ")][:-1]

    def speak(self, phonemes: list[str], stretch: float) -> np.ndarray:
        """Samples at `sample_rate`, lasting about `stretch` times as long as the voice's own pace would."""
        from piper import SynthesisConfig

        # Piper's sampling noise cannot be seeded clip by clip, so it is off: a clip depends on its input alone.
        config = SynthesisConfig(length_scale=stretch, noise_scale=0.0, noise_w_scale=0.0)
        return np.asarray(self._piper.phoneme_ids_to_audio(self._piper.phonemes_to_ids(phonemes), config))


def _voice_files(name: str) -> tuple[Path, Path]:
    if name.endswith(".onnx"):
        return Path(name), Path(f"{name}.json")
    parts = VOICE_NAME.fullmatch(name)
    if not parts:
        raise WlError(f"{name}: a voice is a Piper name, such as {DEFAULT_VOICES[0]}, or an .onnx file")
    remote = "{language}/{locale}/{speaker}/{quality}/".format(**parts.groupdict()) + f"{name}.onnx"
    cap_hub_timeout()
    try:
        model, config = (Path(hf_hub_download(VOICE_REPOSITORY, file)) for file in (remote, f"{remote}.json"))
    except (EntryNotFoundError, HfHubHTTPError) as error:
        raise WlError(f"{name}: cannot be fetched from {VOICE_REPOSITORY}; check the name and the network") from error
    return model, config
