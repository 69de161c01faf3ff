"""The estimates from which a GPU's micro-batches are sized, against what autograd really keeps."""

import numpy as np
import pytest
import torch

from benchmarks.random_text import random_sentence
from benchmarks.random_turbo import write_checkpoint
from wl.asr.tuned import TunedWhisper
from wl.data.dataset import Utterance
from wl.schema.config import Config
from wl.schema.rows import Row
from wl.training.memory import training_bytes_a_frame
from wl.training.tasks import WhisperTask

WIDTH = 128


@pytest.mark.parametrize(("encoder_layers", "decoder_layers"), [(16, 2), (6, 6)], ids=["like turbo", "like base"])
def test_whispers_estimate_is_close_to_what_is_kept(tmp_path, encoder_layers, decoder_layers):
    sizes = {"attention_heads": 2, "ffn_dim": 4 * WIDTH}
    shape = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    write_checkpoint(tmp_path, d_model=WIDTH, encoder_layers=encoder_layers, decoder_layers=decoder_layers, **shape)
    decoder = {"tune_encoder": True, "padding_frames": 384, "lora_rank": 4, "augment": False}
    config = Config().updated({"audio.encoder": str(tmp_path), "decoder": decoder, "train.precision": "fp32"})
    utterance = Utterance(Row(""), frames=300, samples=np.zeros(6 * 16_000, np.float32).view)
    task = WhisperTask(TunedWhisper.load(config), [utterance], [random_sentence(1, 16)], config)

    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        task.loss([task.load(0)])
    for weight in task.module.parameters():
        kept.pop(weight.untyped_storage().data_ptr(), None)
    estimate = task.sizes[0] * training_bytes_a_frame(task.tuned.whisper.model.config, config, torch.float32)
    assert estimate == pytest.approx(sum(kept.values()), rel=0.3)
