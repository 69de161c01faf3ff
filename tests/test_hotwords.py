"""Hotwords: the list, the search, the second pass and the errors."""

from itertools import islice, pairwise
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_first_pass import CPU, noise, run_search, teacher_forced

import wl
from wl.asr.biasing import REFUND_A_TOKEN, REFUND_SHARE, Trie
from wl.asr.checkpoint import Whisper
from wl.asr.first_pass import FirstPass
from wl.asr.settings import NbestSettings
from wl.asr.strategies import Beams
from wl.data.audio import load_clips
from wl.data.word_lists import read_hotwords
from wl.scoring.hotword_errors import hotword_errors
from wl.scoring.hotwords import Hotwords
from wl.scoring.normalize import basic
from wl.scoring.tables import markdown

NAMES = ["OpenAI", "Ann", "Don", "New York", "C++", ".NET", "ibuprofen", "Maybe", "Žofie", "北京大学", "vitamin B12"]


@pytest.mark.parametrize(
    ("written", "respelled"),
    [
        ("open ai and Open-AI and openai.", "OpenAI and OpenAI and OpenAI."),
        ("ann's aunt anna, don't", "Ann's aunt anna, don't"),
        ("NEW YORK is new. York is old", "New York is new. York is old"),
        ("c++ or c, .net or net", "C++ or c, .NET or .NET"),
        ("Ibuprofen helps. Take IBUPROFEN", "Ibuprofen helps. Take ibuprofen"),
        ("it may be žofie", "it may be Žofie"),
        ("我在北京 大学读书", "我在北京大学读书"),
        ("Vitamin B-12", "vitamin B12"),
    ],
)
def test_mentions_take_the_lists_spelling_and_nothing_else_changes(written, respelled):
    assert Hotwords(NAMES).respelled(written) == respelled


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*NAMES, "open", "ai", "new", ",", ".", "'s", "大", " ", " "])).map("".join))
def test_respelling_twice_is_respelling_once(text):
    once = Hotwords(NAMES).respelled(text)
    assert Hotwords(NAMES).respelled(once) == once


def test_a_list_saved_by_a_spreadsheet_reads_as_a_clean_one(tmp_path):
    (tmp_path / "names.csv").write_bytes(
        '\ufeffZ\u030cofie,,\r\n,,\r\n\r\n"Smith, Jr."\r\n New  York \r\nŽofie'.encode()
    )
    assert read_hotwords(tmp_path / "names.csv") == ("Žofie", "Smith, Jr.", "New York")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("Ann, Don, Bo", "line 1: give one word or phrase a line"),
        ("Ann\nDon\t2.5", "line 2: give one"),
        ("Ann\n---", "line 2.*no letter"),
        ("x" * 101, "limit of 100 characters"),
        ("\n".join(map(str, range(10_001))), "limit of 10,000"),
        ("\n", "no words"),
    ],
    ids=["commas", "weights", "rule", "long", "many", "empty"],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, content, complaint):
    (tmp_path / "names.txt").write_text(content)
    with pytest.raises(wl.WlError, match=complaint):
        read_hotwords(tmp_path / "names.txt")


def test_errors_are_split_between_listed_and_other_words():
    references, outputs = ["fly ann to new york", "the end"], ["fly an to new york now", "the don end"]
    report = wl.evaluate(outputs, reference=references, hotwords=NAMES)
    rates = report.hotwords["first_pass"]
    assert [(rate.errors, rate.words) for rate in rates.values()] == [(2, 3), (1, 4)]
    assert "| first pass | 66.67 (2 of 3) | 25.00 (1 of 4) |" in markdown(report)


def test_a_search_refunds_whole_hotwords_and_nothing_else(tiny_whisper):
    whisper, clip = Whisper.load(tiny_whisper, CPU, torch.float32), noise(1)
    plain = run_search(whisper, [clip], Beams(whisper, 1, 8), 12, 8)[0]
    heard = [word for each in plain for word in whisper.text(each.tokens).split() if word.isalpha()]
    listed = {heard[0], heard[-1], heard[1] + "q"}
    trie, refunded = Trie.of(whisper, listed), 0
    for tokens, logprob, _ in run_search(whisper, [clip], Beams(whisper, 1, 8, trie), 12, 8)[0]:
        costs = -teacher_forced(whisper, clip, tokens)[range(len(tokens) + 1), [*tokens, whisper.end]]
        starts = [index for index, token in enumerate([*tokens, whisper.end]) if trie.is_break[token]]
        refund = sum(
            min(REFUND_A_TOKEN * (end - start), REFUND_SHARE * costs[start:end].sum().item())
            for start, end in pairwise(starts)
            if whisper.text(tokens[start:end]).lower() in map(str.lower, listed)
        )
        refunded += bool(refund)
        assert logprob == pytest.approx(refund - costs.sum().item(), abs=0.02)
    assert refunded


def test_hotwords_mend_another_recognisers_lists_with_no_run():
    corrector = wl.load(hotwords=["Kayleigh", "Ibuprofen", "Marten"])
    lists = [
        ["call kelly", "call kayleigh"],
        ["take ibuprofin", "take i be profin"],
        ["the martens ran", "the martens run"],
    ]
    assert corrector.correct_lists(lists) == ["call Kayleigh", "take Ibuprofen", "the martens ran"]


def test_a_run_favours_hotwords_too(tiny_dataset, tmp_path):
    schedule = {"epochs": 12, "patience": 12, "batch_size": 4, "learning_rate": 0.01, "beams": 4}
    overrides = {"llm.enabled": False, "train.precision": "fp32", "decoder": schedule}
    run = wl.train(tiny_dataset, tmp_path / "run", dev=tiny_dataset, overrides=overrides).folder
    plain = wl.read_rows(wl.correct(tiny_dataset, run, tmp_path / "plain.jsonl"))
    rivals = {word for row in plain for word in row.text.split()}  # it was tuned on these, so they are within reach
    rivals -= {word for row in plain for word in row.corrected.lower().split()}
    rows = wl.read_rows(wl.correct(tiny_dataset, run, tmp_path / "listed.jsonl", hotwords=sorted(rivals)))
    assert any(rivals.intersection(row.corrected.lower().split()) for row in rows)
    with pytest.raises(wl.WlError, match="other input or settings"):
        wl.correct(tiny_dataset, run, tmp_path / "listed.jsonl", hotwords=["other"])


@pytest.mark.pretrained
def test_real_speech_gets_more_of_the_listed_names_right():
    rows = list(islice(wl.read_rows(Path(wl.__path__[0], "demo_corpus/dev.jsonl")), 12))
    listed = sorted({word for row in rows for word in row.text.split() if len(word) > 6})

    def errors(hotwords):
        first_pass = FirstPass(
            NbestSettings(asr="openai/whisper-tiny", encoder=None, language="en", n=5, hotwords=hotwords)
        )
        texts = [result.hypotheses[0].text for result in first_pass.recognise(list(load_clips(rows)))]
        return hotword_errors(Hotwords(listed), [basic(row.text) for row in rows], map(basic, texts)).values()

    (missed, other), (missed_before, other_before) = errors(listed), errors(None)
    assert missed.errors < missed_before.errors / 2
    assert other.errors <= other_before.errors
