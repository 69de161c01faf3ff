"""YAML files of settings."""

import pytest

import wl
from wl.schema.config import load_config


def loaded(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    return load_config(tmp_path / "config.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  seed: 1\nllm: {}\ntrain:\n  epochs: 2", "line 4: train is given twice, first at line 1"),
        ("train:\n  seed: 1\n  'seed': 2", "line 3: train.seed is given twice"),
        ("train.seed: 1\ntrain: {seed: 2}", "line 2: train.seed is given twice"),
    ],
)
def test_a_key_or_section_given_twice_is_an_error(tmp_path, text, message):
    with pytest.raises(wl.WlError, match=message):
        loaded(tmp_path, text)


def test_a_merge_may_be_overruled_and_a_section_may_have_dotted_keys_too(tmp_path):
    config = loaded(tmp_path, "train: &both {epochs: 2, patience: 7}\ndecoder: {<<: *both, epochs: 5}\ntrain.seed: 3")
    assert (config.decoder.epochs, config.decoder.patience, config.train.epochs, config.train.seed) == (5, 7, 2, 3)
