"""Where the speech is in a stream of audio, according to Silero's voice-activity model."""

from collections.abc import Iterable, Iterator
from importlib.metadata import distribution

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

FRAME_SAMPLES = 512  # 32 ms; the model gives one probability a frame
CONTEXT_SAMPLES = 64  # it hears this much of the frame before
STATE_SHAPE = (1, 1, 128)
FRAMES_A_CALL = 256


class VoiceActivity:
    def __init__(self) -> None:
        # Only the package's model file is used: importing silero_vad would cut torch down to one thread.
        model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the model is too small to gain from more
        self._session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])

    def rate(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the audio again, a few seconds at a time, with each frame's probability of being speech."""
        context = np.zeros(CONTEXT_SAMPLES, np.float32)
        hidden = cell = np.zeros(STATE_SHAPE, np.float32)
        for samples in _regrouped(blocks, FRAMES_A_CALL * FRAME_SAMPLES):
            heard = np.concatenate([context, np.pad(samples, (0, -len(samples) % FRAME_SAMPLES))])
            frames = sliding_window_view(heard, CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
            inputs = {"input": frames.copy(), "h": hidden, "c": cell}
            probabilities, hidden, cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
            context = heard[-CONTEXT_SAMPLES:]
            yield samples, probabilities.ravel()


def _regrouped(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same samples in blocks of `size`; the last may be shorter."""
    group, filled = np.empty(size, np.float32), 0
    for block in blocks:
        while len(block):
            taken, block = block[: size - filled], block[size - filled :]
            group[filled : filled + len(taken)] = taken
            filled += len(taken)
            if filled == size:
                yield group
                group, filled = np.empty(size, np.float32), 0
    if filled:
        yield group[:filled]
