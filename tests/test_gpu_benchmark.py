"""The GPU benchmark's contenders at toy sizes, so that they are known to run when a GPU is at hand."""

import pytest

from benchmarks import random_turbo, seven_billion


def test_turbos_contenders_run_and_ours_writes_as_many_tokens_as_the_peer(tmp_path):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    shape = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    random_turbo.write_checkpoint(tmp_path, d_model=8, **shape)
    for contender, clips in (
        ("nbest_with_wl", 1),
        ("nbest_with_transformers", 1),
        ("tune_with_wl", 2),
        ("tune_with_peft", 16),
    ):
        assert getattr(random_turbo, contender)(str(tmp_path), clips).run()
    settings = random_turbo.NbestSettings(asr=str(tmp_path), encoder=None).updated({"guards.voice": None})
    (result,) = random_turbo.FirstPass(settings).recognise(random_turbo._noise(1))
    assert {len(text.split()) for text, _ in result.hypotheses} == {random_turbo.TOKENS}


@pytest.fixture
def small_llama(monkeypatch):
    llm = {"num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 8, "num_attention_heads": 2}
    for key, size in (llm | {"num_key_value_heads": 2, "head_dim": 32}).items():
        monkeypatch.setattr(seven_billion.LLM, key, size)
    for key, size in {"decoder_layers": 1, "d_model": 40, "decoder_ffn_dim": 8}.items():
        monkeypatch.setattr(seven_billion.WHISPER, key, size)


@pytest.mark.usefixtures("small_llama")
def test_the_7b_contenders_run_and_correct_alike():
    assert "TFLOP" in seven_billion.train_with_wl(2, audio=True).run()
    assert seven_billion.train_with_peft(2).run()
    truth = [list(range(seven_billion.END - seven_billion.WORDS, seven_billion.END + 1))] * 3
    ours, theirs = seven_billion.correct_with_wl(3, audio=True), seven_billion.correct_with_generate(3)
    assert ours.run() == theirs.run() == seven_billion.checksum(truth)
