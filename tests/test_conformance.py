"""Real Whispers: the first pass is never worse than Whisper itself. benchmarks/conformance.py is the long version."""

import shutil
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer

from benchmarks.conformance import with_transformers
from wl.asr.checkpoint import Whisper
from wl.asr.first_pass import FirstPass
from wl.asr.lists import Candidate, NbestDecoder
from wl.asr.search import Finished
from wl.asr.settings import NbestSettings
from wl.data.audio import load_clip
from wl.data.readers import read_rows
from wl.models.pretrained import fetch
from wl.scoring.errors import corpus_wer
from wl.scoring.normalize import basic

pytestmark = pytest.mark.pretrained

TINY, BASE, TURBO = (f"openai/whisper-{size}" for size in ("tiny", "base", "large-v3-turbo"))
ROWS = read_rows(Path(str(files("wl"))) / "demo_corpus/dev.jsonl")
PAUSE = np.zeros(8000, np.float32)
SENTENCES = {
    "hi": "आज सुबह हम बाज़ार गए और वहाँ से हमने सब्ज़ियाँ खरीदीं, फिर हम घर आए और हमने सब के लिए खाना बनाया। "
    "शाम को हम सब बाज़ार गए और वहाँ से हमने सब के लिए कपड़े खरीदे, फिर हम घर आए और हमने सब के साथ खाना खाया।",
    "zh": "今天天气很好，我们去公园散步。",
    "th": "วันนี้อากาศดีมาก",
    "bn": "আজ আবহাওয়া খুব ভালো",
}


@cache
def first_pass(name, **settings):
    return FirstPass(NbestSettings(asr=name, encoder=None, language="en", **settings))


def best(name, clips, **settings):
    return [result.hypotheses[0].text for result in first_pass(name, **settings).recognise(clips)]


def joined(rows):
    """Pauses between sentences tempt Whisper to stop."""
    samples = np.concatenate([part for row in rows for part in (load_clip(row), PAUSE)])
    return " ".join(row.text for row in rows), samples


@pytest.mark.parametrize("name", [TINY, BASE])
def test_the_first_hypothesis_is_as_good_as_the_librarys(name):
    groups = [ROWS[index : index + 1] for index in range(6)] + [ROWS[6:10], ROWS[10:14]]
    references, clips = zip(*map(joined, groups), strict=True)
    greedy, beams = zip(*(with_transformers(name, clip, "en") for clip in clips), strict=True)
    theirs = min(corpus_wer(references, greedy), corpus_wer(references, beams))
    assert corpus_wer(references, best(name, clips)) <= theirs + 3  # so few words tell only a gross fault


def test_turbo_finishes_short_clips_and_writes_nothing_on_noise():
    rows, time = ROWS[:2], np.arange(5 * 16000) / 16000
    hiss = np.random.default_rng(0).normal(0, 0.1, len(time))
    chord = sum(np.sin(2 * np.pi * pitch * time) for pitch in (220, 277, 330)) / 6
    texts = best(TURBO, [*map(load_clip, rows), hiss.astype(np.float32), chord.astype(np.float32)], n=5)
    assert corpus_wer([row.text for row in rows], texts[:2]) < 20
    assert texts[2:] == ["", ""]
    first_pass.cache_clear()


def test_speech_that_repeats_is_kept():
    (once,), (repeated,) = (best(TINY, [joined([ROWS[0]] * times)[1]]) for times in (1, 4))
    assert len(basic(repeated).split()) == pytest.approx(4 * len(basic(once).split()), abs=3)


def test_spelling_numbers_loses_no_words():
    rows = [row for row in ROWS if {"twenty", "thirty", "fifteen"} & {*basic(row.text).split()}][:4]
    assert rows
    for row, text in zip(rows, best(TINY, list(map(load_clip, rows)), spell_numbers=True), strict=True):
        assert not any(map(str.isdigit, text))
        assert len(basic(text).split()) >= len(row.text.split()) - 1


def test_a_long_sentence_in_a_script_of_three_bytes_is_no_loop():
    whisper, text = first_pass(TINY).asr, SENTENCES["hi"]
    decoder = NbestDecoder(whisper, NbestSettings())
    scored = [(text[:20], -8, -4.0), (text, -0.2 * len(text), -0.05)]  # the first stops early
    pool = [Candidate(each, Finished(whisper.tokens(each)[:-1], logprob, end), False) for each, logprob, end in scored]
    assert not decoder._may_loop(text)
    assert [each for each, _ in decoder._ranked(pool)] == [text]


@pytest.mark.parametrize("text", SENTENCES.values(), ids=SENTENCES)
def test_a_target_in_any_script_is_one_that_the_search_can_write(text):
    whisper = first_pass(TINY).asr
    tokens = whisper.tokens(text)
    assert tokens[0] not in whisper.model.generation_config.begin_suppress_tokens
    assert whisper.text(tokens[:-1]) == text
    assert whisper.characters[tokens].sum() in (len(text), len(text) + 1)


def test_only_the_very_weights_that_were_measured_are_thinned():
    whisper = Whisper.load(TINY, torch.device("cpu"), torch.float32)
    tuned = Whisper.load(TINY, torch.device("cpu"), torch.float32)
    tuned.model.model.decoder.layers[0].fc1.weight.mul_(1.01)
    assert (whisper.padding_frames, tuned.padding_frames) == (384, None)


def test_padding_left_on_in_a_tokenizer_file_is_ignored(tmp_path):
    folder = shutil.copytree(fetch(TINY), tmp_path / "model")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(length=128)
    tokenizer.save(str(folder / "tokenizer.json"))
    assert len(Whisper.load(str(folder), torch.device("cpu"), torch.float32).tokens("two words")) == 3
