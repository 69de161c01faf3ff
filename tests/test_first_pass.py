from collections import Counter
from importlib.resources import files
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import write_whisper
from transformers import WhisperFeatureExtractor

from wl.asr.checkpoint import Whisper
from wl.asr.decoder import Decoding
from wl.asr.encoder import encode
from wl.asr.first_pass import FirstPass
from wl.asr.lists import Candidate, NbestDecoder
from wl.asr.search import Finished, Search, top_tokens
from wl.asr.settings import NbestSettings
from wl.asr.strategies import Beams, Samples
from wl.asr.token_rules import TokenRules
from wl.asr.tuned import TunedWhisper
from wl.data.audio import load_clips
from wl.data.dataset import Utterance
from wl.data.readers import read_rows
from wl.schema.errors import WlError
from wl.schema.rows import Row
from wl.scoring.errors import corpus_wer
from wl.scoring.normalize import basic

TINY = "openai/whisper-tiny"
CPU = torch.device("cpu")


def noise(seconds, seed=0):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, int(16000 * seconds)).astype(np.float32)


def library_features(whisper, clip):
    extractor = WhisperFeatureExtractor(feature_size=whisper.model.config.num_mel_bins)
    return extractor(clip, sampling_rate=16000, return_tensors="pt").input_features


def teacher_forced(whisper, clip, tokens):
    """[tokens + 1, vocabulary], by the library's own model."""
    prompt = whisper.prompt("en")
    logits = whisper.model(library_features(whisper, clip), decoder_input_ids=torch.tensor([prompt + tokens])).logits
    return logits[0, len(prompt) - 1 :].log_softmax(-1)


def run_search(whisper, clips, strategy, limit, wanted):
    decoding = Decoding(whisper.model, encode(whisper.model, clips, None))
    prompts = torch.tensor([whisper.prompt("en")] * len(clips))
    rules = TokenRules.of(whisper, False)
    return Search(whisper, decoding, strategy, prompts, [limit] * len(clips), rules, wanted).run()


@pytest.fixture(scope="module")
def whisper(tiny_whisper):
    return Whisper.load(tiny_whisper, CPU, torch.float32)


@pytest.mark.parametrize("seconds", [1.3, 30])
@pytest.mark.parametrize("mels", [80, 128])
def test_the_full_window_is_the_librarys_encoder(tmp_path, mels, seconds):
    whisper, clip = Whisper.load(write_whisper(tmp_path, mels=mels), CPU, torch.float32), noise(seconds)
    expected = whisper.model.model.encoder(library_features(whisper, clip)).last_hidden_state
    torch.testing.assert_close(encode(whisper.model, [clip], None).states, expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("kind", ["beams", "samples"])
def test_every_score_is_the_teacher_forced_sum(whisper, kind):
    clips = [noise(1), noise(2, seed=1)]
    generators = [torch.Generator().manual_seed(seed) for seed in (0, 1)]
    strategy = Beams(whisper, 2, 4) if kind == "beams" else Samples(whisper, torch.full((2, 4), 0.8), generators, 20)
    for clip, transcripts in zip(clips, run_search(whisper, clips, strategy, 20, 4), strict=True):
        assert len({tuple(each.tokens) for each in transcripts}) == len(transcripts) >= 4
        for tokens, logprob, _ in transcripts:
            steps = teacher_forced(whisper, clip, tokens)[range(len(tokens) + 1), [*tokens, whisper.end]]
            assert logprob == pytest.approx(steps.sum().item(), abs=0.02)


def test_samples_follow_the_tempered_distribution(whisper):
    logprobs = teacher_forced(whisper, noise(1), [])[0].index_fill(0, TokenRules.of(whisper, False).banned, -torch.inf)
    strategy = Samples(whisper, torch.full((1, 20_000), 0.7), [torch.Generator().manual_seed(0)], 1)
    step = strategy.extend(torch.zeros(1, 1), logprobs[None, None])
    counts = Counter(step.tokens[0, strategy.prefix_of[0]].tolist())
    expected = (logprobs / 0.7).softmax(-1)
    assert step.tokens.shape[1] == len(counts), "each distinct prefix runs once"
    assert max(abs(count / 20_000 - expected[token]) for token, count in counts.items()) < 0.01


@pytest.mark.parametrize("kind", ["beam", "sample"])
def test_clips_alone_and_batched_give_the_same_lists(tiny_nbest, kind):
    first_pass = FirstPass(NbestSettings(**tiny_nbest, search=kind, samples=20))
    clips = [noise(1), noise(8, seed=1)]
    for clip, batched in zip(clips, first_pass.recognise(clips), strict=True):
        (alone,) = first_pass.recognise([clip])
        assert [text for text, _ in alone.hypotheses] == [text for text, _ in batched.hypotheses]
        assert [s for _, s in alone.hypotheses] == pytest.approx([s for _, s in batched.hypotheses], abs=1e-3)
        assert batched.features.shape == (len(clip) // 320, 32)
        torch.testing.assert_close(alone.features, batched.features, atol=5e-3, rtol=0)


def test_english_only_checkpoints_get_a_short_prompt_and_refuse_other_languages(tmp_path, whisper):
    name = write_whisper(tmp_path, multilingual=False)
    first_pass = FirstPass(NbestSettings(asr=name, encoder=None, language=None, n=2))
    assert (len(first_pass.asr.prompt("en")), len(whisper.prompt("de"))) == (2, 4)
    assert first_pass.recognise([noise(1)])[0].language == "en"
    with pytest.raises(WlError, match="knows no language 'de'"):
        FirstPass(NbestSettings(asr=name, encoder=None, language="de"))


def test_spellings_of_the_same_words_are_one_entry(whisper):
    scored = [("hi there", -2), ("Hi there.", -1), ("high there", -3)]
    pool = [Candidate(text, Finished(whisper.tokens(text)[:-1], logprob, -0.1), False) for text, logprob in scored]
    assert [text for text, _ in NbestDecoder(whisper, NbestSettings())._ranked(pool)] == ["Hi there.", "high there"]


def test_a_hypothesis_that_whisper_would_not_end_calls_for_more_candidates(whisper):
    decoder = NbestDecoder(whisper, NbestSettings())
    ended, cut_off = (Candidate("to to to", Finished([1, 1, 1], -2, end), False) for end in (-0.1, -5))
    assert (decoder._is_suspect(ended), decoder._is_suspect(cut_off)) == (False, True)


def test_a_tuned_whisper_gets_out_of_a_loop_that_fills_its_beams(whisper, monkeypatch):
    loop = Candidate("to " * 40, Finished([1] * 40, -6, -5), False)
    speech = Candidate("a sentence", Finished(list(range(20)), -8, -0.01), False)
    monkeypatch.setattr(NbestDecoder, "_search", lambda _, __, way, *___: [[loop if type(way) is Beams else speech]])
    utterance = Utterance(Row("a"), lambda: torch.zeros(9, whisper.model.config.d_model), frames=9)
    assert TunedWhisper(whisper).propose([utterance], beams=2) == [(("a sentence", -8),)]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(size=st.integers(1, 3000), count=st.integers(1, 40), seed=st.integers(0, 99))
def test_top_tokens_is_topk(size, count, seed):
    values = torch.randn(2, 3, size, generator=torch.Generator().manual_seed(seed))
    best, tokens = top_tokens(values, count)
    assert torch.equal(best, values.topk(min(size, count)).values)
    assert torch.equal(values.gather(-1, tokens), best)


@pytest.fixture(scope="module")
def speech():
    rows = list(islice(read_rows(Path(str(files("wl"))) / "demo_corpus/dev.jsonl"), 8))
    return [row.text for row in rows], list(load_clips(rows))


@pytest.mark.pretrained
def test_real_speech_gives_distinct_hypotheses_best_first(speech):
    references, clips = speech
    results = FirstPass(NbestSettings(asr=TINY, encoder=None, spell_numbers=True, language=None)).recognise(clips)
    for result in results:
        texts, scores = zip(*result.hypotheses, strict=True)
        assert len({basic(text) for text in texts}) == len(texts) >= 5
        assert list(scores) == sorted(scores, reverse=True)
        assert not any(character.isdigit() for text in texts for character in text)
    assert Counter(result.language for result in results).most_common(1)[0][0] == "en"
    assert corpus_wer(references, [result.hypotheses[0].text for result in results]) < 60


@pytest.mark.pretrained
def test_real_scores_are_the_librarys_and_silence_gives_no_text(speech):
    first_pass, clip = (
        FirstPass(NbestSettings(asr=TINY, encoder=None, language="en", full_window=True, precision="fp32")),
        speech[1][0],
    )
    spoken, silent = first_pass.recognise([clip, np.zeros(16000, np.float32)])
    tokens = first_pass.asr.tokens(spoken.hypotheses[0].text)
    expected = teacher_forced(first_pass.asr, clip, tokens[:-1])[range(len(tokens)), tokens].sum().item()
    assert spoken.hypotheses[0].logprob == pytest.approx(expected, abs=0.01)
    assert [text for text, _ in silent.hypotheses] == [""]
