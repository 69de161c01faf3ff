import numpy as np
import pytest
import torch

from wl.asr.augmentation import at_random_speed, with_masks
from wl.data.dataset import Utterance
from wl.models.prefix_tree import Branches
from wl.schema.rows import Row
from wl.training.joining import sometimes_joined
from wl.training.loop import Example

END = 0


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_speed_changes_pitch_and_length_together_and_stays_inside_the_window():
    tone = np.sin(2 * np.pi * 440 * np.arange(16_000) / 16_000).astype(np.float32)
    versions = [at_random_speed(tone, 17_000) for _ in range(30)]
    assert 14_500 < min(map(len, versions)) < 15_000
    assert max(map(len, versions)) == 17_000
    assert {int(np.abs(np.fft.rfft(version)).argmax()) for version in versions} == {440}, "as many cycles in each"


def test_masks_hide_part_of_the_speech_and_none_of_the_padding():
    mel = torch.rand(50, 80, 300)
    hidden = with_masks(mel, torch.full((50,), 200)) != mel
    assert not hidden[..., 200:].any()
    assert 0.1 < hidden[..., :200].float().mean() < 0.3
    assert hidden[..., :200].all(1).any(), "whole moments"
    assert hidden[..., :200].all(2).any(), "whole bands"


def test_joined_clips_keep_their_words_in_order_their_language_and_the_limits():
    def example(number, language, seconds):
        samples = np.full(seconds * 16_000, number, np.float32)
        return Example(Branches([language], [[number, number, END]]), Utterance(Row(""), samples=samples.view))

    batch = [example(number, 20 + (number > 6), 20 if number in (3, 4) else 1) for number in range(1, 11)]
    draws = [sometimes_joined(batch, max_tokens=7) for _ in range(40)]
    assert min(map(len, draws)) < max(map(len, draws)) == len(batch)
    for joined in draws:
        assert [token for each in joined for token in each.tokens.continuations[0][:-1:2]] == list(range(1, 11))
        for ((language,), (tokens,)), utterance in joined:
            samples = utterance.load_samples()
            assert list(dict.fromkeys(samples[samples > 0][::8_000])) == tokens[:-1:2]
            assert {20 + (token > 6) for token in tokens[:-1]} == {language}
            assert len(tokens) <= 7
            assert len(samples) <= 30 * 16_000
