"""Where the speech is in a stream of audio, according to Silero's voice-activity model."""

from collections.abc import Iterable, Iterator
from importlib.metadata import distribution

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from wl.data.levels import FRAME_SAMPLES, INAUDIBLE_PEAK, USUAL_PEAK, with_envelope

CONTEXT_SAMPLES = 64  # the model gives one probability a frame, and hears this much of the frame before
STATE_SHAPE = (1, 1, 128)
GAIN_REACH = 16  # frames; the gain follows the loudest sound within half a second


class VoiceActivity:
    def __init__(self) -> None:
        # Only the package's model file is used: importing silero_vad would cut torch down to one thread.
        model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the model is too small to gain from more
        self._session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])

    def rate(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the audio again, a few seconds at a time, with each frame's probability of being speech.

        The model misses quiet speech, so it hears the audio through an automatic gain control.
        """
        context = np.zeros(CONTEXT_SAMPLES, np.float32)
        hidden = cell = np.zeros(STATE_SHAPE, np.float32)
        for samples, envelope in with_envelope((np.asarray(block, np.float32) for block in blocks), GAIN_REACH):
            heard = np.concatenate([context, np.pad(samples, (0, -len(samples) % FRAME_SAMPLES))])
            frames = sliding_window_view(heard, CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
            gains = USUAL_PEAK / np.maximum(envelope, INAUDIBLE_PEAK)
            inputs = {"input": frames * gains[:, None], "h": hidden, "c": cell}
            probabilities, hidden, cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
            context = heard[-CONTEXT_SAMPLES:]
            yield samples, probabilities.ravel()
