"""Scripts without spaces are scored by character."""

import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from wl.schema.rows import Hypothesis, Row
from wl.scoring.errors import corpus_wer, word_errors
from wl.scoring.normalize import basic
from wl.scoring.report import evaluate
from wl.scoring.suite import Suite
from wl.scoring.tables import markdown
from wl.scoring.trn import write_trn
from wl.scoring.units import joined, units


def row(text, *hypotheses, **fields):
    return Row(id="u", text=text, hypotheses=tuple(map(Hypothesis, hypotheses)), **fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我用iPhone 15打𠮷", "我 用 iPhone 15 打 𠮷"),
        ("コーヒーを時々", "コ ー ヒ ー を 時 々"),
        ("か\u3099く", "か\u3099 く"),
        ("น้ำที่นี่", "น้ำ ที่ นี่"),
        ("ສະບາຍດີ", "ສ ະ ບ າ ຍ ດີ"),
        ("ភាសា", "ភា សា"),
        ("မိုးမ", "မို း မ"),
        ("བོད་", "བོ ད ་"),
        ("안녕 하세요", "안녕 하세요"),
        ("नमस्ते\u00a0दुनिया", "नमस्ते दुनिया"),
    ],
)
def test_units_are_words_or_whole_characters(text, expected):
    assert units(text) == expected.split(" ")


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["a", "ab", "é", "字", "ที่", "ー", "5"])))
def test_joining_units_loses_none(pieces):
    assert units(joined(pieces)) == pieces


def test_training_and_selection_count_characters():
    assert word_errors("今天天气很好", "今天天汽很") == 2
    assert corpus_wer(["我用 iPhone 打电话。"], ["我用iphone打电画"]) == pytest.approx(100 / 6)


@pytest.mark.parametrize(
    "written", ["他说你好我用app", "他 说 你 好 我 用 APP", "他说‘你好’我用 App!", "他说：「你好」、\u3000我用ａｐｐ……"]
)
def test_punctuation_and_spacing_are_no_errors_in_chinese(written):
    reference = "他说：“你好”，我用 app。"
    score = evaluate([row(reference, written)]).systems["first_pass"]
    assert (basic(written), score.wer, score.cer) == (basic(reference), 0, 0)


@pytest.mark.parametrize(
    "text",
    [
        "मैं हिंदी में ज़्यादा बोलूँगा।",
        "நான் தமிழ் பேசுகிறேன், கொஞ்சம்.",
        "น้ำ ที่นี่ ทำให้ สดชื่นๆ",
        "আমি বাংলায় কথা বলি, দুঃখিত।",
        "أَهْلًا، كَيْفَ حَالُكَ؟",
        "příliš žluťoučký kůň úpěl ďábelské ódy.",
    ],
)
def test_basic_keeps_every_letter_and_mark(text):
    assert list(basic(text).replace(" ", "")) == regex.findall(r"[\p{L}\p{M}]", unicodedata.normalize("NFC", text))


def test_the_oracle_the_interval_and_the_paired_test_count_characters():
    said = "一二三四五六七八九十"
    rows = [row(said, "错" * n + said[n:], "错" * 2 + said[2:], corrected="错" + said[1:]) for n in (3, 5) * 5]
    report = evaluate(rows)
    first, corrected = report.systems["first_pass"], report.systems["corrected"]
    assert (report.words, first.wer, first.raw_wer, corrected.wer, report.oracle_by_length) == (
        100,
        40,
        40,
        10,
        [40, 20],
    )
    assert 30 <= first.interval[0] < 40 < first.interval[1] <= 50
    assert corrected.vs_first_pass.p_value < 0.01


@pytest.mark.parametrize(
    ("text", "unit", "size", "rate"),
    [
        ("今天天气很好", "character", "6 characters", "CER"),
        ("打开 the door", "mixed", "4 units", "MER"),
        ("word " * 40 + "京", "word", "41 words", "WER"),
    ],
)
def test_a_report_names_its_unit(text, unit, size, rate):
    report = evaluate([row(text, "x", corrected=text)])
    assert report.to_dict()["unit"] == unit
    for words in (size, f"| system | {rate} |", f"{rate} change", "scored by character"):
        assert words in markdown(report)


def test_sets_in_different_units_say_so():
    suite = Suite({"en": evaluate([row("a", "a")]), "zh": evaluate([row("好", "好")])})
    assert markdown(suite).startswith("WER or CER %")
    assert "zh: Scripts without spaces" in markdown(suite)


def test_trn_files_part_the_characters_for_sclite(tmp_path):
    rows = [row("我用 app。", "我有app")]
    write_trn(tmp_path, rows, evaluate(rows))
    assert (tmp_path / "first_pass.trn").read_text(encoding="utf-8") == "我 有 app (unknown-u)\n"
