"""Normalisers and alignment."""

import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from wl.schema.errors import WlError
from wl.schema.rows import Hypothesis, Row
from wl.schema.style import Style
from wl.scoring import normalize
from wl.scoring.alignments import alignment, mistakes
from wl.scoring.confusions import Confusions
from wl.scoring.errors import error_kinds, word_errors
from wl.scoring.normalize import basic, gigaspeech, none, normalizer_named, paper, whisper
from wl.scoring.units import units
from wl.scoring.utterance import score_row

seeded = settings(derandomize=True, deadline=None, max_examples=300)
texts = st.text() | st.text("aBß'’.,-<> \t\u00a0\u00ad\u0301İﬁ字か゛ำ")
words = st.lists(st.sampled_from(["a", "b", "ab", "ba", "é", "字"]), max_size=12)


def plain_edit_distance(reference, hypothesis):
    """The textbook recurrence: a second scorer that shares nothing with ours."""
    previous = list(range(len(hypothesis) + 1))
    for row, said in enumerate(reference, 1):
        current = [row]
        for column, written in enumerate(hypothesis):
            current.append(min(previous[column] + (said != written), previous[column + 1] + 1, current[-1] + 1))
        previous = current
    return previous[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Hello,\tWORLD.\n", "hello world"),
        ("john's flight", "john's flight"),
        ("John’s ‘red’ T-shirt", "john's red t shirt"),
        ("'tis the dogs' o'clock", "tis the dogs o'clock"),
        ("Ｆｕｌｌ\u00a0ﬁne Straße", "full fine strasse"),
        ("cafe\u0301 ¿Qué?", "café qué"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("你好，世界。", "你好世界"),
        ("\ufeffco\u00adoperate\u200bnow", "cooperate now"),
        ("$12 + 3", "$12 + 3"),
    ],
)
def test_basic_folds_form_and_keeps_content(text, expected):
    assert basic(text) == expected


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("-5", "5"),
        ("50%", "50"),
        ("1.5", "1-5"),
        ("1.5", "15"),
        ("(.5)", "5"),
        ("-$5", "$5"),
        ("1,5", "15"),
        ("%50", "50"),
        ("1/2", "1:2"),
        ("0,500", "0500"),
        ("气温-5度", "气温5度"),
    ],
)
def test_a_mark_that_changes_a_number_is_one_error(said, written):
    assert word_errors(basic(f"It is {said}."), basic(f"it is {written}")) == 1


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("$1,000", "$1000"),
        ("1,234,567.50", "1234567.50"),
        ("1,00,000", "100000"),
        ("−5", "(-5)"),
        ("1–5", "1-5"),
        ("50\u00a0%", "50%"),
        (".5", "0.5"),
        ("covid-19", "covid 19"),
        ("कक्षा-5", "कक्षा 5"),
        ("wait--5, 6...7", "wait 5 6 7"),
        ("5 - 3", "5 3"),
        ("好。5个", "好.5个"),
    ],
)
def test_other_ways_to_write_the_same_number_are_no_error(said, written):
    assert basic(said) == basic(written)


@settings(seeded, max_examples=1000)
@given(st.text("a15 '-–.,:%$(é字"))
def test_numbers_survive_a_second_normalising_and_restyling(text):
    assert basic(basic(text)) == basic(text) == basic(Style(punctuated=False).candidate(text))


def test_paper_deletes_its_five_marks_and_no_others():
    assert paper("John's T-shirt, red. - Really? Yes!") == "johns tshirt red really yes!"


def test_gigaspeech_drops_fillers_and_tags_as_whole_words_only():
    assert gigaspeech("Um, <unk> the umbrella's <SIL> dogs'.") == "THE UMBRELLA'S DOGS'"


@pytest.mark.pretrained
def test_whisper_rules_include_the_spellings():
    assert whisper("Um, John's colour [noise] is twenty-one.") == "john is color is 21"


def test_whisper_without_its_spellings_says_what_to_do(monkeypatch):
    def unreachable(*_):
        raise FileNotFoundError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    normalize._whisper_rules.cache_clear()
    with pytest.raises(WlError, match="once with a connection"):
        whisper("never seen before")


def test_an_unknown_normalizer_lists_the_choices():
    with pytest.raises(WlError, match="none, basic, paper, whisper, gigaspeech"):
        normalizer_named("english")


@pytest.mark.parametrize("normalizer", [none, basic, paper, gigaspeech])
@seeded
@given(text=texts)
@example(text="0:\u0300゛")  # two stray marks, which normalising puts in the other order
def test_normalising_twice_changes_nothing_and_leaves_single_spaces(normalizer, text):
    once = normalizer(text)
    assert normalizer(once) == once == " ".join(once.split())


@seeded
@given(texts, st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_basic_ignores_the_unicode_form(text, form):
    assert basic(unicodedata.normalize(form, text)) == basic(text)


@seeded
@given(st.text(st.characters(codec="ascii")))
def test_basic_treats_ascii_the_same_beside_other_text(text):
    assert basic(f"{text} é") == f"{basic(text)} é".lstrip()


@seeded
@given(words, words)
def test_error_counts_match_the_textbook_recurrence(reference, hypothesis):
    substitutions, deletions, insertions = error_kinds(reference, hypothesis)
    expected = plain_edit_distance(reference, hypothesis)
    assert word_errors(" ".join(reference), "\t".join(hypothesis)) == substitutions + deletions + insertions == expected
    assert len(reference) - deletions + insertions == len(hypothesis)


@seeded
@given(words, words)
def test_an_alignment_uses_every_word_and_marks_exactly_the_errors(reference, hypothesis):
    steps = alignment(reference, hypothesis)
    said, written = iter(reference), iter(hypothesis)
    for step in steps:
        pair = (None if step == "I" else next(said)), (None if step == "D" else next(written))
        assert (pair[0] == pair[1]) == (step == "C")
    assert [*said, *written] == []
    assert tuple(map(steps.count, "SDI")) == error_kinds(reference, hypothesis)


@seeded
@given(words, words)
def test_making_every_mistake_turns_the_reference_into_the_hypothesis(reference, hypothesis):
    rebuilt = list(reference)
    for mistake in reversed(list(mistakes(reference, hypothesis))):
        assert rebuilt[mistake.start : mistake.end] == units(mistake.said)
        rebuilt[mistake.start : mistake.end] = units(mistake.written)
    assert rebuilt == hypothesis


@pytest.mark.parametrize(
    ("fewer", "more", "difference"),
    [
        ("to new yolk now", "to knew yolk now", [("new", "knew")]),
        ("to new yolk now", "to knew yoke no", [("new", "knew"), ("now", "no")]),
        ("to new yolk now", "to yolk now", [("new", "")]),
        ("to new yolk now", "to new yolk", [("now", "")]),
        ("to new yolk now", "to new yolk um now", [("", "um")]),
        ("to new yolk now", "to new um yolk now", [("", "um")]),
        ("to uh new york now", "to uh knew york now", [("new", "knew")]),
        ("to uh new york now", "to um new york now", []),
        ("to new yolk now", "to new yoke now", []),
    ],
)
def test_an_error_beside_another_is_introduced_or_fixed_by_itself(fewer, more, difference):
    for before, after, kind, other in [(fewer, more, "introduced", "fixed"), (more, fewer, "fixed", "introduced")]:
        confusions = Confusions(compare=True)
        confusions.add(
            score_row(Row("u", text="to new york now", hypotheses=(Hypothesis(before),), corrected=after), basic), 0
        )
        found = confusions.commonest()
        assert ([confusion[:2] for confusion in found[kind]], found[other]) == (difference, [])
